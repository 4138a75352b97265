"""One round with a payoff matrix R, solved for many nodes at once.

    maximise Σ_x a_x r_x^α / α   over prices r >= 0 with rᵀR <= 1

The multipliers w of those rows are the stakes. With α = 1 this is a linear program: the cheapest
holding that pays at least a. As α falls to 0 it becomes Σ a log r, and w is Kelly's bet under the
law a. A primal-dual interior-point method serves every α.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import gram

_BARRIER = 1e-15
_NEGLIGIBLE = 3e-10


class Portfolios(NamedTuple):
    """The solution in each node. Arrays are (nodes, outcomes) or (nodes, assets)."""

    log_prices: Array
    payoffs: Array
    """This and what follows is in units of each outcome's best payoff."""
    prices: Array
    stakes: Array
    marginal: Array
    """a r^(α-1): what a unit of price is worth in each outcome."""
    give: Array
    """How far a price moves for a change in its worth, if no asset's row binds."""
    stiffness: Array
    """How far an asset's row slackens for a fall in its stake."""

    def response(self, weights: Array, change: Array) -> Array:
        """Sum vᵀ dr over the nodes, for changes v in worth, as (nodes, outcomes, directions)."""
        moved = _solve(self.payoffs, self.give, self.stiffness, self.give[..., None] * change, 0.0)
        left = change - self.payoffs @ moved
        return gram(weights[:, None] * self.give, left) + gram(
            weights[:, None] * self.stiffness, moved
        )

    def holdings(self, possible: Array, cash: bool) -> Array:
        """Give the stakes as fractions, without the barrier's dust. Cash is the last asset."""
        stakes = self.stakes / self.stakes.sum(axis=1, keepdims=True)
        paid = self.payoffs * stakes[:, None]
        share = paid / paid.sum(axis=2, keepdims=True) * possible[..., None]
        stakes = np.where(share.max(axis=1) > _NEGLIGIBLE, stakes, 0.0)
        if cash:
            # Where cash alone covers every outcome's worth, it is optimal, and nothing is staked.
            needed = (self.marginal / self.payoffs[..., -1]).max(axis=1)
            idle = needed <= self.stakes.sum(axis=1) * (1 + _NEGLIGIBLE)
            stakes[idle] = np.eye(stakes.shape[1])[-1]
        return np.asarray(stakes / stakes.sum(axis=1, keepdims=True))


def with_cash(payoffs: Array, cash: bool) -> Array:
    """Add cash, if it is allowed, as a last asset that always returns its stake."""
    return np.concatenate([payoffs, np.ones((*payoffs.shape[:2], int(cash)))], axis=2)


def optimise(payoffs: Array, log_worth: Array, power: float) -> Portfolios:
    """Solve each node's problem. ``payoffs`` is (nodes, outcomes, assets); a is e^log_worth."""
    nodes, outcomes, assets = payoffs.shape
    unit = payoffs.max(axis=2)
    payoffs, log_worth = payoffs / unit[..., None], log_worth - power * np.log(unit)
    worth = np.exp(log_worth - log_worth.max(axis=1, keepdims=True))
    r, z = np.full((nodes, outcomes), 0.5 / outcomes), np.ones((nodes, outcomes))
    w, u = np.ones((nodes, assets)), np.ones((nodes, assets))
    centring, finishing = np.full((nodes, 1), 0.2), 0
    for _ in range(80):
        marginal = worth * r ** (power - 1)
        give, stiffness = 1 / (((1 - power) * marginal + z) / r), u / w
        if finishing == 2:
            break
        mean = ((r * z).sum(axis=1) + (w * u).sum(axis=1))[:, None] / (outcomes + assets)
        unpaid = marginal - (payoffs @ w[..., None])[..., 0]
        unspent = 1 - (r[:, None] @ payoffs)[:, 0]
        error = np.abs(r * (unpaid + z)).max(axis=1, keepdims=True)
        # The barrier must not fall far below the error. All the pairs share that floor, or with
        # many assets their total gap would exceed the error and feed it.
        floor = error / (outcomes + assets)
        barrier = np.maximum(centring * np.maximum(mean, floor), _BARRIER)
        finishing += bool((barrier == _BARRIER).all() and mean.max() < 3 * _BARRIER)
        push = give * (unpaid + barrier / r)
        dw = _solve(payoffs, give, stiffness, push[..., None], (barrier / w - unspent)[..., None])
        dr, dw = push - give * (payoffs @ dw)[..., 0], dw[..., 0]
        dz, du = barrier / r - z - z / r * dr, barrier / w - u - stiffness * dw
        shrink = np.hstack([dr / r, dz / z, dw / w, du / u]).min(axis=1, keepdims=True)
        length = 0.995 / np.maximum(-shrink, 0.995)
        r, z, w, u = r + length * dr, z + length * dz, w + length * dw, u + length * du
        centring = np.clip((1 - length) ** 2, 0.02, 0.5)
    return Portfolios(np.log(r / unit), payoffs, r, w, marginal, give, stiffness)


def _solve(
    payoffs: Array, give: Array, stiffness: Array, push: Array, extra: Array | float
) -> Array:
    transposed = payoffs.transpose(0, 2, 1)
    system = transposed @ (give[..., None] * payoffs)
    diagonal = np.einsum("nii->ni", system)
    diagonal += stiffness + 1e-15 * diagonal  # redundant assets would make it singular
    return np.asarray(np.linalg.solve(system, transposed @ push + extra))
