"""Decimal odds, with wealth that may be held back.

Affordable prices have r <= P_odds and Σ r <= 1. Without a margin that leaves r = P_odds, and cash
adds nothing. With one, r is *filled* up to P_odds in order of falling Q until it sums to one. The
filled outcomes are the ones to back, and cash pays e^Q of the first that is not.

That has a kink wherever two outcomes tie at the threshold. With the smoothing ε the prices are
r = P_odds min(1, λ e^(Q/ε)) instead, with λ set so that they sum to one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.books.book import Bets, Reply, within_budget
from kelly_cvx.books.odds import FAIR, Odds
from kelly_cvx.flow.flow import mean_over_x
from kelly_cvx.numerics.arrays import TINY, Array, log
from kelly_cvx.numerics.hessians import gram
from kelly_cvx.numerics.softmax import log_softmax, softmax

_TIE = 3e-10  # an edge in log payout below this is rounding, and gets no stake
_SHARP = 1e-15  # stands for no smoothing: it blends only exact ties
_LOWEST = -1e30  # stands for a Q of minus infinity, so that differences stay numbers
_LEAST_EXPONENT = -690  # e to this is still a normal number


@dataclass(slots=True, eq=False)
class _FilledReply(Reply):
    unfilled: Array
    smoothing: Array

    def curvature(self, mass: Array, advantage: Array) -> Array:
        # Among the unfilled outcomes, only the smoothing resists a shift of probability.
        rest = self.law * self.unfilled
        mean = mean_over_x(rest / np.maximum(rest.sum(axis=0), TINY), advantage)
        response = 1 / np.maximum(self.smoothing * self.temperature, _SHARP)
        return Reply.curvature(self, mass, advantage) + gram(
            mass * response * rest, advantage - mean
        )


class OddsWithCash(Odds):
    """Odds, and one more asset that always returns its stake."""

    holds_cash = True

    @cached_property
    def free_prices(self) -> Array:
        return np.asarray(np.exp(self.log_p_odds).sum(axis=0) > 1 + FAIR)

    def backup(self, Q: Array, smoothing: float) -> tuple[Array, Reply]:
        if not self.kinked:
            return super().backup(Q, smoothing)
        threshold, log_share = self._threshold(Q, smoothing)
        log_filled = np.minimum((Q - threshold) / (smoothing or _SHARP) + log_share, 0.0)
        log_filled *= self.free_prices  # log(r / P_odds)
        epsilon = smoothing * self.free_prices
        temperature = 1 + epsilon
        V, law = softmax(self.log_p_odds + (Q + log_filled) / temperature)
        log_prices = self.log_p_odds + log_filled
        return temperature * V, _FilledReply(law, log_prices, temperature, log_filled < 0, epsilon)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        if not self.kinked:
            return super().bets(Q, reply)
        log_payouts = Q()
        return self._paying(log_payouts, self._threshold(log_payouts, 0.0)[0])

    def kelly(self, law: Array) -> Bets:
        """Give Kelly's closed form: each payout is the greater of p / P_odds and the cash."""
        if not self.kinked:
            return super().kelly(law)
        log_payouts = log(law) - np.where(self.log_p_odds > -np.inf, self.log_p_odds, 0.0)
        # Kelly's prices min(P_odds, p / cash) are those of a smoothing of one.
        threshold, log_share = self._threshold(log_payouts, 1.0)
        return self._paying(log_payouts, threshold - log_share)

    def neutral(self) -> Bets:
        log_stakes = np.where(self.free_prices, -np.inf, super().neutral().log_stakes)
        return Bets(log_stakes, self.free_prices.astype(float))

    def log_payouts(self, bets: Bets) -> Array:
        won = super().log_payouts(bets)
        return np.asarray(np.logaddexp(won, log(bets.cash))) if bets.cash.any() else won

    def affordable(self, log_prices: Array) -> Array:
        log_prices = super().affordable(log_prices)
        return within_budget(log_prices, np.exp(log_prices).sum(axis=0))

    def _threshold(self, Q: Array, smoothing: float) -> tuple[Array, Array]:
        """Fill the prices. Give Q and log(r / P_odds) of the first outcome that is not filled."""
        nodes = Q.shape[1]
        ranked = np.where(self.log_p_odds > -np.inf, np.maximum(Q, _LOWEST), 2 * _LOWEST)
        order = np.argsort(-ranked, axis=0) * nodes + np.arange(nodes)
        ranked, p_odds = ranked.take(order), np.exp(self.log_p_odds).take(order)
        falls = np.diff(ranked, axis=0) / (smoothing or _SHARP)
        decay = np.exp(np.maximum(falls, _LEAST_EXPONENT))

        # If a rank were the threshold: the room that those above leave, and what the rest want.
        room, wanted = np.ones(p_odds.shape), p_odds.copy()
        for rank in range(1, len(p_odds)):
            room[rank] = room[rank - 1] - p_odds[rank - 1]
            wanted[-1 - rank] += decay[-rank] * wanted[-rank]
        filled = np.minimum((wanted < room).sum(axis=0), (p_odds > 0).sum(axis=0) - 1)
        first = filled * nodes + np.arange(nodes)
        return ranked.take(first), np.log(np.maximum(room.take(first), TINY) / wanted.take(first))

    def _paying(self, log_payouts: Array, log_cash: Array) -> Bets:
        """Give the bets that pay in proportion to the greater of some payouts and the cash."""
        log_cash = np.where(self.free_prices, log_cash, -np.inf)
        edge = np.maximum(log_payouts, _LOWEST) - log_cash
        beyond_cash = np.where(edge > _TIE, -np.expm1(-np.maximum(edge, 0)), 0.0)
        log_stakes = self.log_p_odds + log_payouts + log(beyond_cash)
        log_shares = log_softmax(np.vstack([log_stakes, log_cash]))
        # However little cash there is, it is all that an unbacked outcome pays, so it must stay.
        cash = np.exp(np.maximum(log_shares[-1], _LEAST_EXPONENT))
        return Bets(log_shares[:-1], np.where(log_shares[-1] > _LOWEST / 2, cash, 0.0))
