"""Confidence bounds that hold at every count at once."""

from collections.abc import Callable

import numpy as np

from kelly_cvx.numerics.arrays import Array, finite_log

_EDGE = 1e-15  # the likelihood ratio is not evaluated nearer than this to 0 or 1
_BISECTIONS = 40
_FRACTIONS = 0.8 ** np.arange(24)  # λ. The best is about 2.5 / sqrt(Σ r²)
_STAKES_ON_A_MEAN = 0.99 * 0.6 ** np.arange(24)  # λ. The best is about 3.5 p / (σ sqrt(count))
_LOG_SHARES = np.log(0.25 * 0.75 ** np.arange(24))  # most on the large λ that a wide range needs
# The mixture's shares. A beta law's strength suits about ten times as many values.
_JEFFREYS_SHARE, _SHARE_BY_STRENGTH = 0.1, {20: 0.6, 500: 0.2, 10_000: 0.1}


def least_expected_total(returns: Array, risk: float) -> float:
    """Bound the sum of some returns' expectations from below, at every count at once.

    Each return is above -1, and may depend on those before. For any λ in (0, 1],
    Π (1 + λ r) e^(-λ E[r]) is a supermartingale, and so is a mixture over λ. By Ville's inequality
    that ever exceeds 1 / risk with probability at most risk.
    """
    from scipy.optimize import brentq  # slow to import, and most programs never need it

    shares = _FRACTIONS / _FRACTIONS.sum()  # as if λ were uniform
    log_wealth = np.log1p(np.outer(_FRACTIONS, returns[returns != 0])).sum(axis=1)
    spare = log_wealth + np.log(shares * risk)
    # One fraction alone proves the first total. Not even all together could prove the second.
    low, high = (spare / _FRACTIONS).max(), ((spare + np.log(2 * len(spare))) / _FRACTIONS).max()
    return float(
        brentq(lambda total: np.logaddexp.reduce(spare - _FRACTIONS * total), low - 1, high)
    )


def any_count(total: Array, count: Array, risk: float) -> tuple[Array, Array]:
    """Bound the common mean p of values in [0, 1].

    For any p', the Bernoulli likelihood ratio (p'/p)^x ((1-p')/(1-p))^(1-x) has expectation at most
    one, because it is convex in x. Mixed over p' it is a supermartingale, so by Ville's inequality
    it ever exceeds 1 / risk with probability at most risk. The mixture must not depend on the
    record, or even on its length. It is made of Jeffreys' prior and of a few beta laws around p.
    """
    from scipy.special import betaln  # slow to import, and most programs never need it

    def log_ratio(p: Array) -> Array:
        def mixed(share: float, a: Array | float, b: Array | float) -> Array:
            return np.asarray(np.log(share) + betaln(a + total, b + count - total) - betaln(a, b))

        mixture = mixed(_JEFFREYS_SHARE, 0.5, 0.5)
        for strength, share in _SHARE_BY_STRENGTH.items():
            mixture = np.logaddexp(mixture, mixed(share, strength * p, strength * (1 - p)))
        return np.asarray(mixture - _log_likelihood(total, count, p))

    return _within(total / np.maximum(count, 1), log_ratio, np.log(1 / risk))


def any_count_by_variance(values: Array, counts: Array, risk: float) -> tuple[Array, Array]:
    """Bound each row's mean p, from how often each of its values z in [0, 1] was seen.

    Staking the share λ of wealth on z, at the price p, turns one into Π (1 + λ (z / p - 1)). If p
    is the mean that is a martingale, and so is a mixture over λ. So a p at which it grows large
    is too low, and the less z varies, the sooner that shows. Staking on 1 - z gives the other end.
    """
    row, column = np.nonzero(counts)
    seen, times = np.array([values[row, column], 1 - values[row, column]]), counts[row, column]

    def log_wealth(p: Array) -> Array:
        returns = seen / np.array([p[0], 1 - p[1]])[:, row] - 1
        by_stake = [
            [np.bincount(row, times * np.log1p(stake * side), len(counts)) for side in returns]
            for stake in _STAKES_ON_A_MEAN
        ]
        return np.asarray(np.logaddexp.reduce(by_stake + _LOG_SHARES[:, None, None]))

    mean = (values * counts).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)
    return _within(mean, log_wealth, np.log(2 / risk))


def _within(mean: Array, log_ratio: Callable[[Array], Array], budget: float) -> tuple[Array, Array]:
    """Find the ends of the p with a log ratio within budget, by bisection, rounding outwards."""
    inner = np.clip([mean, mean], 10 * _EDGE, 1 - 10 * _EDGE)
    outer = np.array([np.zeros_like(mean), np.ones_like(mean)])
    for _ in range(_BISECTIONS):
        middle = np.clip((inner + outer) / 2, _EDGE, 1 - _EDGE)
        inside = log_ratio(middle) <= budget
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    return outer[0], outer[1]


def _log_likelihood(total: Array, count: Array, p: Array) -> Array:
    return np.asarray(total * finite_log(p) + (count - total) * finite_log(1 - p))
