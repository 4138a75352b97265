"""Spend an amount where it gains most, when each place has only so much room.

    maximise gains·r   subject to   0 <= r <= room  and  Σ r = amount

Places are filled in order of falling gain. That has a kink wherever two tie at the threshold.
Charging ε Σ r log(r / room) smooths it, and gives r = room * min(1, λ e^(gains/ε)) for one λ.
Arrays are (places, problems).
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.hessians import GramSum

SHARP = 1e-15
"""Stands for no smoothing: it blends only exact ties."""
LOWEST = -1e30
"""Stands for a gain of minus infinity, so that differences stay numbers."""
LEAST_EXPONENT = -690
"""e to this is still a normal number."""


class Threshold(NamedTuple):
    """The gain and log(r / room) of the first place that an amount of one does not fill."""

    gain: Array
    log_share: Array
    smoothing: float

    @classmethod
    def of(cls, gains: Array, room: Array, smoothing: float) -> "Threshold":
        """Fill the places."""
        smoothing, problems = smoothing or SHARP, gains.shape[1]
        ranked = np.where(room > 0, np.maximum(gains, LOWEST), 2 * LOWEST)
        order = np.argsort(-ranked, axis=0) * problems + np.arange(problems)
        ranked, room = ranked.take(order), room.take(order)
        decay = np.exp(np.maximum(np.diff(ranked, axis=0) / smoothing, LEAST_EXPONENT))

        # If a rank were the threshold: the amount that those above leave, and what the rest want.
        left, wanted = np.ones(room.shape), room.copy()
        for rank in range(1, len(room)):
            left[rank] = left[rank - 1] - room[rank - 1]
            wanted[-1 - rank] += decay[-rank] * wanted[-rank]
        filled = np.minimum((wanted < left).sum(axis=0), (room > 0).sum(axis=0) - 1)
        first = filled * problems + np.arange(problems)
        share = np.maximum(left.take(first), TINY) / wanted.take(first)
        return cls(ranked.take(first), np.log(share), smoothing)

    def log_filled(self, gains: Array) -> Array:
        """Give log(r / room) in every place."""
        return np.asarray(np.minimum((gains - self.gain) / self.smoothing + self.log_share, 0.0))


def add_shifts(hessian: GramSum, unfilled: Array, weights: Array, directions: Array) -> None:
    """Add the weighted covariance of some directions of the gains, over the unfilled places.

    Among those only the smoothing resists a shift, so this is the curvature times ε.
    """
    shares = unfilled / np.maximum(unfilled.sum(axis=0), TINY)
    hessian.add(weights * unfilled, directions - np.einsum("xs,xsk->sk", shares, directions))


def marginal_gain(gains: Array, room: Array, amount: float) -> Array:
    """Give the gain of the last place that an amount reaches, where all problems have one room."""
    order = np.argsort(-gains, axis=0)
    last = np.minimum((room[order].cumsum(axis=0) < amount).sum(axis=0), len(room) - 1)
    problems = np.arange(gains.shape[1])
    return np.asarray(gains[order[last, problems], problems])
