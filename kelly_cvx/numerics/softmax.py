"""The softmax along the first axis."""

import numpy as np

from kelly_cvx.numerics.arrays import Array


def softmax(scores: Array) -> tuple[Array, Array]:
    """Give log Σ e^scores, and the law proportional to e^scores, which overwrites them."""
    top = np.maximum.reduce(scores)
    scores -= top
    law = np.exp(scores, out=scores)
    total = np.add.reduce(law)
    law /= total
    return np.log(total) + top, law


def log_softmax(scores: Array) -> Array:
    """Give the logarithm of that law, exact however small the law is."""
    scores = scores - scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))


def evenly(marked: Array) -> Array:
    """Spread probability evenly over the marked entries, as a hard maximum does over its ties."""
    return np.asarray(marked / marked.sum(axis=0))
