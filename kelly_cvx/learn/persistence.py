"""Test the assumption that each round is a fresh draw, given its signal."""

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.numerics.arrays import TINY, Array

_FALSE_ALARM = 5e-4  # the chance that independent rounds are refused as persistent


def refuse_persistence(
    features: list[tuple[str, Array, Array]], counts: Array, rounds: dict[str, tuple[Array, int]]
) -> None:
    """Refuse a record in which a feature's surprise tends to repeat that of the round before.

    If rounds are independent given their signals, the products of successive surprises have mean
    zero, and their sum over the root of their sum of squares is about standard normal. Each feature
    has its name, its values and its condition, as (outcomes, signals, components).
    """
    from scipy.special import ndtri  # slow to import, and most programs never need it

    x, y, follows = rounds["x"][0], rounds["y"][0], rounds["t"][0][1:] > 0
    plainly = -ndtri(_FALSE_ALARM / sum(values.shape[2] for _, values, _ in features))
    for name, values, given in features:
        weights = counts[..., None] * given
        means = (weights * values).sum(axis=0) / np.maximum(weights.sum(axis=0), TINY)
        # A mean is rounded, which must not give a feature that never varied the same surprise.
        least = values.min(axis=0, where=weights > 0, initial=np.inf)
        varied = ((values > least) & (weights > 0)).any(axis=0)
        for surprises in np.moveaxis((values - means) * given * varied, 2, 0):
            by_round = surprises[x, y]
            products = (by_round[1:] * by_round[:-1])[follows]
            if products.sum() > plainly * np.linalg.norm(products):
                raise ModelError(
                    f"in this record, feature {name} plainly depends on the round before, so "
                    "intervals that take each round as a fresh draw would be too narrow. Give the "
                    "market previous=, the outcome before its first round. If the rounds are "
                    "independent and only listed out of order, say so with state='y'"
                )
