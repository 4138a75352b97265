"""Bets that are placed already, so that only the adversary has a choice.

V = max over laws p of  E_p[Q - log payout] - ε KL(p‖P_odds)
  = ε log Σ P_odds e^((Q - log payout) / ε)
"""

import numpy as np

from kelly_cvx.books.book import Growth, Reply
from kelly_cvx.numerics.arrays import Array, finite_log
from kelly_cvx.numerics.softmax import evenly, softmax


class Placed:
    """A layer's backup against fixed payouts."""

    def __init__(self, log_p_odds: Array, log_payouts: Array | float = 0.0) -> None:
        self.log_p_odds, self._log_payouts = log_p_odds, log_payouts

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        """Take the softmax at the temperature ε = smoothing + penalty, or at zero the maximum."""
        temperature = smoothing + penalty
        Q = np.where(self.log_p_odds > -np.inf, Q - self._log_payouts, -np.inf)
        top = Q.max(axis=0)
        if not temperature:
            return top, Reply(evenly(Q == top), self.log_p_odds, temperature)
        V, law = softmax((Q - top) / temperature + self.log_p_odds)
        return top + temperature * V, Reply(law, self.log_p_odds, temperature)

    def growth(self) -> Growth:
        """Say that the growth is linear in the law."""
        nowhere = np.zeros(self.log_p_odds.shape[1], dtype=bool)
        return Growth(self._log_payouts, 0.0, nowhere, np.zeros((0, 0, 0)))

    def prices(self, law: Array) -> Array:
        """Give log(law / payout), which bounds these bets' growth under the law exactly."""
        return np.asarray(finite_log(law) - self._log_payouts)
