"""A payoff matrix R: one unit staked on an asset returns R[x, asset] under the outcome x.

Affordable prices have rᵀR <= 1, so the backup is a linear program, and its dual is the cheapest
holding that pays at least e^Q. No odds are implied, so P_odds is uniform: it only shapes the
smoothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kelly_cvx.books.book import Bets, Book, Reply, within_budget
from kelly_cvx.books.portfolio import Portfolios, optimise
from kelly_cvx.display import listing
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.roles import HOLDINGS, PAYOFFS
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics.arrays import Array, finite_log, log
from kelly_cvx.numerics.hessians import GramSum
from kelly_cvx.numerics.softmax import softmax

NO_EDGE = 1e-13
"""An expected return within this of one is rounding."""
CERTIFIED = 1e-8
"""The most growth that a bet under a known law may give up."""


@dataclass(slots=True, eq=False)
class _PortfolioReply(Reply):
    portfolios: Portfolios

    def add_curvature(self, hessian: GramSum, mass: Array, advantage: Array) -> None:
        # The prices move too, with what each outcome's price is worth.
        solved = self.portfolios
        weights = mass / self.temperature**2 / (solved.marginal * solved.prices).sum(axis=1)
        change = np.zeros((*solved.marginal.shape, advantage.shape[2]))
        change[:, : len(advantage)] = advantage.transpose(1, 0, 2)
        change *= solved.marginal[..., None]
        Reply.add_curvature(self, hessian, mass, advantage)
        solved.add_response(hessian, weights, change)


class Payoffs(Book):
    """Everything is staked on the assets."""

    argument = "payoffs"
    role = PAYOFFS
    stakes_role = HOLDINGS
    closed_form = False

    def __init__(self, log_p_odds: Array, returns: Array) -> None:
        super().__init__(log_p_odds)
        self._returns = returns

    @property
    def returns(self) -> Array:
        return self._returns

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        # At the charge ε, V = log max Σ (r e^Q P_odds^ε)^power / power.
        temperature, possible = 1 + smoothing + penalty, self.log_p_odds > -np.inf
        power, prior = 1 / temperature, np.where(possible, self.log_p_odds, 0.0)
        log_weights = np.where(possible, power * Q + (1 - power) * prior, -np.inf)
        solved = optimise(self.matrices, log_weights.T, power)
        log_prices = solved.log_prices.T[: len(Q)]
        V, law = softmax(log_weights + power * log_prices)
        return V / power, _PortfolioReply(law, log_prices, temperature, solved)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        assert isinstance(reply, _PortfolioReply)
        bets = self.placed(reply.portfolios, self.log_p_odds > -np.inf)
        if not self.may_abstain:
            return bets
        return _abstaining(bets, reply.portfolios.cash_suffices(len(self.log_p_odds)))

    @property
    def may_abstain(self) -> bool:
        """Whether nothing need be staked."""
        return self.holds_cash

    def kelly(self, law: Array) -> Bets:
        solved, happens = optimise(self.matrices, log(law).T, 0.0), law > 0
        bets, log_prices = self.placed(solved, happens), solved.log_prices.T[: len(law)]
        if self.may_abstain:
            bets = _abstaining(bets, self.worth(law) <= 1 + NO_EDGE)
        # No bets grow faster than KL(law‖prices), for any affordable prices.
        log_paid = np.where(happens, self.log_payouts(bets), 0.0)
        given_up = finite_log(law) - self.affordable(log_prices) - log_paid
        gap = np.abs((law * given_up).sum(axis=0)).max()
        if not gap <= CERTIFIED:
            raise ConvergenceError(f"the best stakes could be certified only to {gap:.1e}")
        return bets

    def prices(self, law: Array) -> Array:
        # An outcome without mass has a price too, where its payout would else be negative.
        return optimise(self.matrices, log(law).T, 0.0).log_prices.T[: len(law)]

    def placed(self, solved: Portfolios, usable: Array) -> Bets:
        """Turn solved portfolios into bets. Only the payouts of usable cells matter."""
        holdings, assets = solved.holdings(usable.T), self.returns.shape[2]
        return Bets(log(holdings[:, :assets].T), holdings[:, assets:].sum(axis=1))

    def worth(self, prices: Array) -> Array:
        """Give the greatest worth of any payout."""
        return np.asarray(np.einsum("xs,sxa->sa", prices, self.matrices).max(axis=1))

    def payouts(self, bets: Bets) -> Array:
        """Give the multiple of wealth held after each outcome."""
        return np.asarray(np.einsum("xsa,as->xs", self.returns, bets.stakes) + bets.cash)

    def neutral(self) -> Bets:
        raise ModelError("a payoff matrix without cash has no neutral bet to scale towards")

    def safest(self) -> Bets:
        if self.holds_cash:
            return self.neutral()
        surest = self.returns.min(axis=0).argmax(axis=1)
        return self.from_stakes(1.0 * (np.arange(self.returns.shape[2])[:, None] == surest))

    def log_payouts(self, bets: Bets) -> Array:
        return log(self.payouts(bets))

    def affordable(self, log_prices: Array) -> Array:
        return within_budget(log_prices, self.worth(np.exp(log_prices)))

    @cached_property
    def free_prices(self) -> Array:
        return np.ones(self.log_p_odds.shape[1], dtype=bool)

    def at(self, nodes: Array) -> Book:
        return type(self)(self.log_p_odds[:, nodes], self.returns[:, nodes])

    def as_payoffs(self) -> "Payoffs":
        return self

    @classmethod
    def read(cls, values: Values, axes: Axes) -> tuple[Values, tuple[Values, ...]]:
        rule = "a payoff is the finite multiple of the stake that comes back, so 0 is a total loss"
        values.require(np.isfinite, axes, "payoffs", rule)
        advice = "If these are net returns or profits, add one to each"
        values.require(lambda paid: paid >= 0, axes, "payoffs", f"{rule}. {advice}")
        if not cls.holds_cash:
            best = replace(values, matrix=values.array.max(axis=1, keepdims=True), last=None)
            rule = "every asset loses everything there, which without cash is certain ruin"
            best.require(lambda paid: paid > 0, axes, "the best of the payoffs", rule)
        matrix = np.broadcast_to(values.array, (len(values.array), len(axes.labels("asset"))))
        uniform = Values(np.full((1, 1), 1 / len(axes.outcomes)), (1, 1, 1, 1))
        return uniform, (values.having(matrix),)

    @classmethod
    def _terms(cls, process: Process) -> tuple[str, str]:
        return "assets", listing(process.axes.labels("asset").names)


class PayoffsWithCash(Payoffs):
    """A payoff matrix, and one more asset that always returns its stake."""

    holds_cash = True

    def neutral(self) -> Bets:
        _, nodes, assets = self.returns.shape
        return Bets(np.full((assets, nodes), -np.inf), np.ones(nodes))


def _abstaining(bets: Bets, nodes: Array) -> Bets:
    """Stake nothing in some nodes."""
    return Bets.of(np.where(nodes, 0.0, bets.stakes), np.where(nodes, 1.0, bets.cash))
