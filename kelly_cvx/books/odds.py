"""Decimal odds with everything staked: the book of the paper.

V = log Σ_x P_odds(x) e^Q(x)          the relative softmax
bet(x) = P_odds(x) e^(Q(x) - V)       which is also the adversary's law
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kelly_cvx.books.book import Bets, Book, Reply
from kelly_cvx.books.payoffs import Payoffs, PayoffsWithCash
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.roles import LAW, ODDS
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics.arrays import Array, check_entries, log
from kelly_cvx.numerics.softmax import log_softmax, softmax

FAIR = 1e-12
"""A book whose 1/odds sum to no more than 1 + FAIR has no margin."""
_UNDERFLOW = 1e-290  # a probability below this has lost digits of its logarithm


class Odds(Book):
    """A stake on an outcome returns its odds if it happens, and nothing otherwise."""

    argument = "odds"
    role = ODDS
    stakes_role = LAW
    closed_form = True

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        """Take the relative softmax: V = log Σ P_odds e^Q, and the law P_odds e^(Q - V)."""
        if penalty:  # the objective is that same divergence, so a penalty only scales it
            V, law = softmax(Q / (1 + penalty) + self.log_p_odds)
            return (1 + penalty) * V, Reply(law, self.log_p_odds, temperature=1 + penalty)
        Q += self.log_p_odds
        V, law = softmax(Q)
        return V, Reply(law, self.log_p_odds, temperature=1.0)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        if reply.law.min() > _UNDERFLOW:
            return self._staking(np.log(reply.law))
        return self._staking(log_softmax(Q() / reply.temperature + self.log_p_odds))

    def kelly(self, law: Array) -> Bets:
        return self._staking(log(law))  # Theorem 1: bet the law, whatever the odds

    def neutral(self) -> Bets:
        return self._staking(log_softmax(self.log_p_odds))

    def _staking(self, log_stakes: Array) -> Bets:
        return Bets(log_stakes, np.zeros(log_stakes.shape[1]))

    def log_payouts(self, bets: Bets) -> Array:
        log_p_odds = self.log_p_odds
        if self._all_possible:
            return np.asarray(bets.log_stakes - log_p_odds)
        won = np.full(log_p_odds.shape, -np.inf)  # for an outcome that cannot happen
        np.subtract(bets.log_stakes, log_p_odds, out=won, where=log_p_odds > -np.inf)
        return won

    @cached_property
    def _all_possible(self) -> bool:
        return bool(self.log_p_odds.min() > -np.inf)

    def affordable(self, log_prices: Array) -> Array:
        return np.asarray(np.minimum(log_prices, self.log_p_odds))

    @cached_property
    def free_prices(self) -> Array:
        return np.zeros(self.log_p_odds.shape[1], dtype=bool)

    @property
    def not_offered(self) -> Array:
        return np.asarray(self.log_p_odds == 0)  # odds of 1

    def at(self, nodes: Array) -> Book:
        return type(self)(self.log_p_odds[:, nodes])

    @property
    def returns(self) -> Array:
        odds = np.where(self.log_p_odds > -np.inf, np.exp(-self.log_p_odds), 0.0)
        check_entries(odds.size * len(odds), "the odds as payoff matrices")
        return np.asarray(odds[..., None] * np.eye(len(odds))[:, None])

    def as_payoffs(self) -> Payoffs:
        return (PayoffsWithCash if self.holds_cash else Payoffs)(self.log_p_odds, self.returns)

    @classmethod
    def read(cls, values: Values, axes: Axes) -> tuple[Values, tuple[Values, ...]]:
        values.require(lambda odds: odds >= 1, axes, "odds", "decimal odds are at least 1")
        return values.having(1 / values.array), ()

    @classmethod
    def _terms(cls, process: Process) -> tuple[str, str]:
        p_odds = process.p_odds.array.reshape(process.p_odds.shape)
        margin = p_odds.mean(axis=1).max() * len(process.axes.outcomes) - 1
        up_to = "up to " if p_odds.size > p_odds.shape[1] else ""
        span = f"{1 / p_odds.max():.6g} to {1 / p_odds[p_odds > 0].min():.6g}"
        book = f"margin {up_to}{100 * margin:.3g}%" if margin > FAIR else "no margin"
        return "odds", f"{span}, {book}"
