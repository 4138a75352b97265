"""Confidence intervals for the mean of values in [0, 1], honest at every count.

Both rest on one fact: for any such value with mean p, and any other p', the Bernoulli likelihood
ratio (p'/p)^x ((1-p')/(1-p))^(1-x) has expectation at most one, because it is convex in x.
"""

import numpy as np

from kelly_cvx.model.base import Array


def fixed_count(total: Array, count: Array, risk: float) -> tuple[Array, Array]:
    """Bound the average mean of independent values, by Chernoff's inequality on each side."""
    return _within(total, count, np.log(2 / risk))


def any_count(total: Array, count: Array, risk: float) -> tuple[Array, Array]:
    """Bound a common mean when the number of observations depends on what was observed.

    Mixed over p' with Jeffreys' prior the ratio is a supermartingale, so by Ville's inequality it
    ever exceeds 1 / risk with probability at most risk.
    """
    from scipy.special import betaln  # slow to import, and most programs never need it

    mean = total / np.maximum(count, 1)
    best = count * _divergence(mean, np.ones_like(mean), np.ones_like(mean))
    mixed = betaln(total + 0.5, count - total + 0.5) - betaln(0.5, 0.5)
    return _within(total, count, np.log(1 / risk) + best - mixed)


def _within(total: Array, count: Array, budget: Array | float) -> tuple[Array, Array]:
    """Find the ends of {p: count * KL(mean‖p) <= budget} by bisection, rounding outwards."""
    mean = np.clip(total / np.maximum(count, 1), 0, 1)
    inner, outer = np.array([mean, mean]), np.array([np.zeros_like(mean), np.ones_like(mean)])
    for _ in range(44):
        middle = (inner + outer) / 2
        inside = count * _divergence(mean, middle, 1 - middle) <= budget
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    return outer[0], outer[1]


def _divergence(mean: Array, p: Array, not_p: Array) -> Array:
    def term(a: Array, b: Array) -> Array:
        return np.asarray(a * np.log(np.maximum(a, 1e-300) / np.maximum(b, 1e-300)))

    return term(mean, p) + term(1 - mean, not_p)
