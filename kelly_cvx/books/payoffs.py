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
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.numerics.softmax import softmax

_NO_EDGE = 1e-13  # an expected return within this of one is rounding
_CERTIFIED = 1e-8  # the most growth that a bet under a known law may give up


@dataclass(slots=True, eq=False)
class _PortfolioReply(Reply):
    portfolios: Portfolios

    def curvature(self, mass: Array, advantage: Array) -> Array:
        # The prices move too, with what each outcome's price is worth.
        solved = self.portfolios
        weights = mass / self.temperature**2 / (solved.marginal * solved.prices).sum(axis=1)
        change = solved.marginal[..., None] * advantage.transpose(1, 0, 2)
        return Reply.curvature(self, mass, advantage) + solved.response(weights, change)


class Payoffs(Book):
    """Everything is staked on the assets. ``matrices`` is (outcomes, nodes, assets)."""

    argument = "payoffs"
    role = PAYOFFS
    stakes_role = HOLDINGS
    closed_form = False

    def __init__(self, log_p_odds: Array, matrices: Array) -> None:
        super().__init__(log_p_odds)
        self._stated = matrices

    @cached_property
    def matrices(self) -> Array:
        """The payoffs as (nodes, outcomes, assets), with any cash as the last asset."""
        outcomes, nodes, _ = self._stated.shape
        cash = np.ones((nodes, outcomes, int(self.holds_cash)))
        return np.concatenate([self._stated.transpose(1, 0, 2), cash], axis=2)

    def backup(self, Q: Array, smoothing: float) -> tuple[Array, Reply]:
        # Smoothed, V = log max Σ (r e^Q P_odds^ε)^power / power.
        power, possible = 1 / (1 + smoothing), self.log_p_odds > -np.inf
        prior = np.where(possible, self.log_p_odds, 0.0)
        log_weights = np.where(possible, power * Q + (1 - power) * prior, -np.inf)
        solved = optimise(self.matrices, log_weights.T, power)
        log_prices = solved.log_prices.T
        V, law = softmax(log_weights + power * log_prices)
        return V / power, _PortfolioReply(law, log_prices, 1 + smoothing, solved)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        assert isinstance(reply, _PortfolioReply)
        return self._split(reply.portfolios.holdings(self.log_p_odds.T > -np.inf, self.holds_cash))

    def kelly(self, law: Array) -> Bets:
        chances = law.T
        holdings = optimise(self.matrices, log(chances), 0.0).holdings(chances > 0, self.holds_cash)
        if self.holds_cash:
            no_edge = self._worth(chances) <= 1 + _NO_EDGE
            holdings[no_edge] = np.eye(holdings.shape[1])[-1]
        # No holding grows faster than this one by more than the log of its best asset's return.
        paid = (self.matrices @ holdings[..., None])[..., 0]
        prices = np.divide(chances, paid, out=np.zeros(paid.shape), where=chances > 0)
        gap = self._worth(prices).max() - 1
        if not gap <= _CERTIFIED:
            raise ConvergenceError(f"the best stakes could be certified only to {gap:.1e}")
        return self._split(holdings)

    def _split(self, holdings: Array) -> Bets:
        assets = self._stated.shape[2]
        return Bets(log(holdings[:, :assets].T), holdings[:, assets:].sum(axis=1))

    def _worth(self, prices: Array) -> Array:
        """Give the greatest worth of any asset, at prices of shape (nodes, outcomes)."""
        return np.asarray(np.einsum("sx,sxa->sa", prices, self.matrices).max(axis=1))

    def neutral(self) -> Bets:
        raise ModelError("a payoff matrix without cash has no neutral bet to scale towards")

    def log_payouts(self, bets: Bets) -> Array:
        return log(np.einsum("xsa,as->xs", self._stated, np.exp(bets.log_stakes)) + bets.cash)

    def affordable(self, log_prices: Array) -> Array:
        return within_budget(log_prices, self._worth(np.exp(log_prices).T))

    @cached_property
    def free_prices(self) -> Array:
        return np.ones(self.log_p_odds.shape[1], dtype=bool)

    def at(self, nodes: Array) -> Book:
        return type(self)(self.log_p_odds[:, nodes], self._stated[:, nodes])

    def as_payoffs(self) -> Book:
        return self

    @classmethod
    def read(cls, values: Values, axes: Axes) -> tuple[Values, tuple[Values, ...]]:
        rule = "a payoff is the finite multiple of the stake that comes back, so 0 is a total loss"
        values.require(lambda paid: np.isfinite(paid) & (paid >= 0), axes, "payoffs", rule)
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
        _, nodes, assets = self._stated.shape
        return Bets(np.full((assets, nodes), -np.inf), np.ones(nodes))
