"""One round with a payoff matrix R, solved for many nodes at once.

    maximise Σ_x a_x r_x^α / α   over prices r >= 0 with rᵀR <= 1

The multipliers of those limits are the stakes. With α = 1 this is a linear program: the cheapest
holding that pays at least a. As α falls to 0 it becomes Σ a log r, and the stakes are Kelly's bet
under the law a. A primal-dual interior-point method serves every α. Its two complementary pairs
are each price with its outcome's *surplus* payout, and each stake with its asset's *slack*.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import GramSum
from kelly_cvx.numerics.interior import FIRST_CENTRING, barrier_for, sharpened, step_for

_MAX_STEPS = 100
_FINISHING_STEPS = 2  # at the last barrier, where Newton's method doubles its digits
_SAME_DIGITS = 15  # decimals: weights that agree to these differ by rounding
# Redundant assets would make the Newton system singular. This is above the rounding of one
# outcome's term, and that of their sum grows as the root of their number.
_RIDGE = 1e-15
DUST = 3e-10
"""A share of every payout below this comes from the barrier alone."""


class Portfolios(NamedTuple):
    """The solution in each node. Arrays are (nodes, outcomes) or (nodes, assets)."""

    log_prices: Array
    payoffs: Array
    """This and what follows is in units of each outcome's best payoff."""
    prices: Array
    stakes: Array
    marginal: Array
    """a r^(α-1): what a unit of price is worth in each outcome."""
    system: "_System"

    def add_response(self, hessian: GramSum, weights: Array, change: Array) -> None:
        """Add vᵀ dr over the nodes, for changes v in ``marginal`` along a last axis."""
        system, weights = self.system, weights[:, None]
        d_stakes, d_prices = system.solve(system.compliance[..., None] * change, 0.0)
        hessian.add(weights / system.compliance, d_prices)
        hessian.add(weights * system.stiffness, d_stakes)

    def at(self, nodes: Array) -> "Portfolios":
        """Give the solutions of some nodes."""
        payoffs, system = self.payoffs[nodes], self.system
        system = _System(
            payoffs, system.compliance[nodes], system.stiffness[nodes], system.outcomes
        )
        prices, stakes, marginal = self.prices[nodes], self.stakes[nodes], self.marginal[nodes]
        return Portfolios(self.log_prices[nodes], payoffs, prices, stakes, marginal, system)

    def cash_suffices(self, outcomes: int) -> Array:
        """Mark the nodes in which the last asset alone covers every outcome, at no more cost."""
        needed = (self.marginal[:, :outcomes] / self.payoffs[:, :outcomes, -1]).max(axis=1)
        return np.asarray(needed <= self.stakes.sum(axis=1) * (1 + DUST))

    def holdings(self, possible: Array) -> Array:
        """Give the stakes as fractions, without the barrier's dust."""
        stakes = self.stakes / self.stakes.sum(axis=1, keepdims=True)
        paid = self.payoffs * stakes[:, None]
        share = paid / paid.sum(axis=2, keepdims=True) * possible[..., None]
        stakes = np.where(share.max(axis=1) > DUST, stakes, 0.0)
        return np.asarray(stakes / stakes.sum(axis=1, keepdims=True))


def optimise(payoffs: Array, log_weights: Array, power: Array | float) -> Portfolios:
    """Solve each node's problem. ``payoffs`` is (nodes, outcomes, assets); a is e^log_weights.

    Rows beyond the weights are limits: they have none, but their payouts may not be negative.
    """
    if len(payoffs) == 1:
        return _follow_central_path(payoffs, log_weights, power)
    # Many nodes are alike, as the histories that end in one state are. Each kind is solved once.
    log_weights = log_weights - log_weights.max(axis=1, keepdims=True)
    numbers = np.hstack([payoffs.reshape(len(payoffs), -1), log_weights.round(_SAME_DIGITS) + 0.0])
    whole_rows = np.ascontiguousarray(numbers).view(f"V{numbers[0].nbytes}").ravel()
    _, first, kind = np.unique(whole_rows, return_index=True, return_inverse=True)
    return _follow_central_path(payoffs[first], log_weights[first], power).at(kind)


def _follow_central_path(payoffs: Array, log_weights: Array, power: Array | float) -> Portfolios:
    (nodes, rows, assets), outcomes = payoffs.shape, log_weights.shape[1]
    unit = np.abs(payoffs).max(axis=2)
    unit[unit == 0] = 1
    payoffs = payoffs / unit[..., None]
    weightless = np.full((nodes, rows - outcomes), -np.inf)
    log_weights = np.hstack([log_weights, weightless])
    log_weights = log_weights - power * np.log(unit)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    is_limit = (weights == 0) & (payoffs.min(axis=2) < 0)

    prices, surplus = np.full((nodes, rows), 0.5 / rows), np.ones((nodes, rows))
    stakes, slack = np.ones((nodes, assets)), np.ones((nodes, assets))
    centring, finishing = np.full((nodes, 1), FIRST_CENTRING), 0
    for _ in range(_MAX_STEPS):
        marginal = weights * prices ** (power - 1)
        compliance = 1 / (((1 - power) * marginal + surplus) / prices)
        stiffness = slack / stakes
        system = _System(payoffs, compliance, stiffness, outcomes)
        own_barriers = None
        if finishing >= _FINISHING_STEPS:
            bounds = np.hstack([surplus[:, outcomes:], stakes])
            own_barriers = sharpened(bounds, np.hstack([prices[:, outcomes:], slack]))
            if own_barriers is None:
                break
        unpaid = marginal - (payoffs @ stakes[..., None])[..., 0]
        unspent = 1 - (prices[:, None] @ payoffs)[:, 0]

        gap = ((prices * surplus).sum(axis=1) + (stakes * slack).sum(axis=1))[:, None]
        error = np.abs(prices * (unpaid + surplus)).max(axis=1, keepdims=True)
        barrier, at_end = barrier_for(gap, error, rows + assets, centring)
        finishing += at_end

        # Limits may leave no room between them, so the barrier eases each by its own size.
        unpaid -= barrier * is_limit
        of_prices = of_stakes = barrier
        if own_barriers is not None:
            of_limits, of_stakes = np.hsplit(own_barriers, [rows - outcomes])
            of_prices = np.hstack([np.tile(barrier, outcomes), of_limits])
        free_move = compliance * (unpaid + of_prices / prices)
        wanted = of_stakes / stakes - unspent
        moved = system.solve(free_move[..., None], wanted[..., None])
        d_stakes, d_prices = (move[..., 0] for move in moved)
        d_surplus = of_prices / prices - surplus - surplus / prices * d_prices
        d_slack = of_stakes / stakes - slack - stiffness * d_stakes

        moves = ((prices, d_prices), (surplus, d_surplus), (stakes, d_stakes), (slack, d_slack))
        fall = -np.hstack([move / value for value, move in moves]).min(axis=1, keepdims=True)
        length, centring = step_for(fall)
        prices, surplus, stakes, slack = (value + length * move for value, move in moves)
    return Portfolios(np.log(prices / unit), payoffs, prices, stakes, marginal, system)


class _System(NamedTuple):
    """Newton's equations: each price moves freely, less its compliance times its payout's move."""

    payoffs: Array
    compliance: Array
    """How far a price moves for a change in its marginal worth, if no asset's limit binds."""
    stiffness: Array
    """How far an asset's limit slackens for a fall in its stake."""
    outcomes: int
    """The rows after these are limits."""

    def solve(self, free_move: Array, wanted: Array | float) -> tuple[Array, Array]:
        """Give the moves of the stakes and of the prices, for moves along a last axis."""
        (nodes, rows, assets), outcomes = self.payoffs.shape, self.outcomes
        payoffs, limits = self.payoffs[:, :outcomes], self.payoffs[:, outcomes:]
        compliance, of_limits = self.compliance[:, :outcomes, None], self.compliance[:, outcomes:]
        # The outcomes' prices are eliminated. A binding limit's compliance would swamp all theirs.
        system = np.zeros((nodes, *(assets + rows - outcomes,) * 2))
        system[:, :assets, :assets] = payoffs.mT @ (compliance * payoffs)
        system[:, :assets, assets:], system[:, assets:, :assets] = -limits.mT, limits
        diagonal = np.einsum("nii->ni", system)
        diagonal += np.hstack([self.stiffness, 1 / of_limits]) + _RIDGE * outcomes**0.5 * diagonal
        right = [
            payoffs.mT @ free_move[:, :outcomes] + wanted,
            free_move[:, outcomes:] / of_limits[..., None],
        ]
        moves = np.linalg.solve(system, np.hstack(right))
        d_stakes = moves[:, :assets]
        d_prices = free_move[:, :outcomes] - compliance * (payoffs @ d_stakes)
        return d_stakes, np.hstack([d_prices, moves[:, assets:]])
