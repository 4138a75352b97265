"""Decimal odds, with wealth that may be held back.

Affordable prices have r <= P_odds and Σ r <= 1. Without a margin that leaves r = P_odds, and cash
adds nothing. With one, r is *filled* up to P_odds in order of falling Q until it sums to one. The
filled outcomes are the ones to back, and cash pays e^Q of the first that is not.

Where the adversary is also charged ε KL(p‖P_odds), the filling is smooth: the prices are
r = P_odds min(1, λ e^(Q/ε)), with λ set so that they sum to one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.books.book import Bets, Reply, within_budget
from kelly_cvx.books.odds import FAIR, Odds
from kelly_cvx.numerics.arrays import EPSILON, TINY, Array, log
from kelly_cvx.numerics.filling import LEAST_EXPONENT, LOWEST, SHARP, Threshold, add_shifts
from kelly_cvx.numerics.hessians import GramSum
from kelly_cvx.numerics.softmax import log_softmax, softmax

_TIE = 3e-10  # an edge in log payout below this is rounding, and gets no stake


@dataclass(slots=True, eq=False)
class _FilledReply(Reply):
    unfilled: Array
    charge: float
    """The weight of KL(p‖P_odds) in the nodes whose prices are free."""

    def add_curvature(self, hessian: GramSum, mass: Array, advantage: Array) -> None:
        response = mass / max(self.charge * (1 + self.charge), SHARP)
        Reply.add_curvature(self, hessian, mass, advantage)
        add_shifts(hessian, self.law * self.unfilled, response, advantage)


class OddsWithCash(Odds):
    """Odds, and one more asset that always returns its stake."""

    holds_cash = True

    @cached_property
    def _p_odds(self) -> Array:
        return np.asarray(np.exp(self.log_p_odds))

    @cached_property
    def free_prices(self) -> Array:
        return np.asarray(self._p_odds.sum(axis=0) > 1 + FAIR)

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        if not self.kinked:
            return super().backup(Q, smoothing, penalty)
        charge = smoothing + penalty
        log_filled = Threshold.of(Q, self._p_odds, charge).log_filled(Q)
        log_filled *= self.free_prices  # log(r / P_odds)
        temperature = 1 + penalty + smoothing * self.free_prices
        V, law = softmax(self.log_p_odds + (Q + log_filled) / temperature)
        log_prices = self.log_p_odds + log_filled
        return temperature * V, _FilledReply(law, log_prices, temperature, log_filled < 0, charge)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        if not self.kinked:
            return super().bets(Q, reply)
        assert isinstance(reply, _FilledReply)
        log_payouts = Q() / (1 + reply.charge)
        return self._paying(log_payouts, reply.charge / (1 + reply.charge))

    def kelly(self, law: Array) -> Bets:
        """Give Kelly's closed form: each payout is the greater of p / P_odds and the cash."""
        if not self.kinked:
            return super().kelly(law)
        log_payouts = log(law) - np.where(self.log_p_odds > -np.inf, self.log_p_odds, 0.0)
        # Kelly's prices min(P_odds, p / cash) are those of a smoothing of one.
        return self._paying(log_payouts, 1.0)

    def neutral(self) -> Bets:
        return self._cash_in(self.free_prices)

    def safest(self) -> Bets:
        return self._cash_in(self._p_odds.sum(axis=0) > 1 + EPSILON)  # however small the margin

    def _cash_in(self, nodes: Array) -> Bets:
        return Bets(np.where(nodes, -np.inf, super().neutral().log_stakes), nodes.astype(float))

    def log_payouts(self, bets: Bets) -> Array:
        won = super().log_payouts(bets)
        return np.asarray(np.logaddexp(won, log(bets.cash))) if bets.cash.any() else won

    def affordable(self, log_prices: Array) -> Array:
        log_prices = super().affordable(log_prices)
        return within_budget(log_prices, np.exp(log_prices).sum(axis=0))

    def unhedged(self, stakes: Array, least: Array) -> Array:
        """Take out what is spread over all the outcomes at fair odds, which is cash."""
        p_odds = self._p_odds
        spread = np.where(p_odds > 0, (stakes - least) / np.maximum(p_odds, TINY), np.inf)
        fair = np.abs(p_odds.sum(axis=0) - 1) <= FAIR
        return np.asarray(stakes - p_odds * fair * np.maximum(spread.min(axis=0), 0))

    def _paying(self, log_payouts: Array, smoothing: float) -> Bets:
        """Pay in proportion to some payouts where the prices are filled, and cash elsewhere."""
        threshold = Threshold.of(log_payouts, self._p_odds, smoothing)
        log_cash = threshold.gain - smoothing * threshold.log_share
        log_cash = np.where(self.free_prices, log_cash, -np.inf)
        edge = np.maximum(log_payouts, LOWEST) - log_cash
        beyond_cash = np.where(edge > _TIE, -np.expm1(-np.maximum(edge, 0)), 0.0)
        log_stakes = self.log_p_odds + log_payouts + log(beyond_cash)
        log_shares = log_softmax(np.vstack([log_stakes, log_cash]))
        # However little cash there is, it is all that an unbacked outcome pays, so it must stay.
        cash = np.exp(np.maximum(log_shares[-1], LEAST_EXPONENT))
        return Bets(log_shares[:-1], np.where(log_shares[-1] > LOWEST / 2, cash, 0.0))
