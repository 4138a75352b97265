"""Test the assumption that each round is a fresh draw, given its signal."""

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.numerics.arrays import TINY, Array

_FALSE_ALARM = 5e-4  # about the chance that independent rounds are refused
_WINDOWS = (1, 30)  # of earlier rounds: one shows streaks, and many show slow changes of regime


def refuse_persistence(
    features: list[tuple[str, Array, Array]], counts: Array, rounds: dict[str, tuple[Array, int]]
) -> None:
    """Refuse a record in which a feature tends to be above its mean when it lately has been.

    Each feature has its name, its values and its condition, as (outcomes, signals, components).
    """
    from scipy.special import ndtri  # slow to import, and most programs never need it

    x, y, t = (rounds[axis][0] for axis in ("x", "y", "t"))
    tests = len(_WINDOWS) * sum(values.shape[2] for _, values, _ in features)
    plainly, later = ndtri(_FALSE_ALARM / tests) ** 2, np.flatnonzero(t > 0)
    for name, values, given in features:
        weights = counts[..., None] * given
        means = (weights * values).sum(axis=0) / np.maximum(weights.sum(axis=0), TINY)
        for surprises in np.moveaxis((values - means) * given, 2, 0):
            by_round = surprises[x, y]
            so_far, is_high = np.append(0, by_round.cumsum()), by_round[later] > 0
            were_high = (so_far[later] > so_far[later - t[later].clip(max=w)] for w in _WINDOWS)
            if any(_deviance(is_high, was_high, y[later]) > plainly for was_high in were_high):
                raise ModelError(
                    f"in this record, feature {name} plainly depends on the rounds before, so "
                    "intervals that take each round as a fresh draw would be too narrow. Give the "
                    "market previous=, the outcome before its first round. If the rounds are "
                    "independent and only listed out of order, say so with state='y'"
                )


def _deviance(first: Array, second: Array, strata: Array) -> float:
    """Measure how much more often two things coincide than by chance, within each stratum.

    This is Mantel and Haenszel's χ², one-sided, with Bennett's tail in place of the normal one,
    which would be far too thin for rare events.
    """
    sizes = np.maximum(np.bincount(strata), 1)
    p, q = (np.bincount(strata, marks) / sizes for marks in (first, second))
    excess = max(float(np.count_nonzero(first & second) - sizes @ (p * q)), 0.0)
    variance = sizes @ (p * (1 - p) * q * (1 - q))
    if not variance:
        return 0.0
    return float(2 * ((variance + excess) * np.log1p(excess / variance) - excess))
