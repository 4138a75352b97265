"""Refuse records whose edge comes from how the file was made.

Each test is far beyond chance under the odds, and beyond any edge that a real book could have.
"""

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events.source import Source
from kelly_cvx.numerics.arrays import Array

_BEYOND_CHANCE = 6  # standard deviations


def _far_too_often(happened: Array, chances: Array, share: float) -> bool:
    """Tell whether things happened beyond chance, and that share of the way to always."""
    excess, spread = (happened - chances).sum(), np.sqrt((chances * (1 - chances)).sum())
    return bool(excess > max(_BEYOND_CHANCE * spread, share * (1 - chances).sum()))


def refuse_repeats(source: Source, rows: Array, result: int, odds: Array, won: Array) -> None:
    """Refuse rows that are given twice. Rows that are alike by chance differ in their results."""
    import pandas as pd

    implied = 1 / (odds * (1 / odds).sum(axis=1, keepdims=True))
    others = (source.each(c, repr, rows) for c in range(source.frame.shape[1]) if c != result)
    # A column may name each row's file, so the prices are also tried alone.
    for columns in (odds.T, others):
        alike = np.zeros(len(rows), dtype=int)
        for column in columns:
            alike, _ = pd.factorize(alike * len(rows) + pd.factorize(column)[0])
            if alike.max() == len(rows) - 1:
                break
        _, first, sizes = np.unique(alike, return_index=True, return_counts=True)
        agree = np.bincount(alike, won != won[first][alike]) == 0
        chances = (implied[first] ** sizes[:, None]).sum(axis=1)
        if _far_too_often(agree[sizes > 1], chances[sizes > 1], share=0.7):
            raise ModelError(
                f"{(sizes - 1)[agree].sum():,} rows repeat the prices and the result of another, "
                "which would count their evidence twice. Is a file given twice? See "
                "DataFrame.drop_duplicates"
            )


def refuse_winners_column(outcomes: tuple[object, ...], implied: Array, won: Array) -> None:
    """Refuse an outcome that all but always wins."""
    for place, outcome in enumerate(outcomes):
        if _far_too_often(won == place, implied[:, place], share=0.98):
            raise ModelError(
                f"{outcome!r} wins {(won == place).sum():,} of the {len(won):,} events, so its "
                "column seems to hold the winner's price, as in tennis files. That is not known "
                "before the bet: arrange each row by something that is, such as the players' names"
            )


def refuse_sorted_results(won: Array) -> None:
    """Refuse a walk in which each result repeats the last."""
    repeat_by_chance = (np.bincount(won) / len(won))[won[:-1]]
    if _far_too_often(won[1:] == won[:-1], repeat_by_chance, share=0.5):
        raise ModelError(
            "the rows seem to be sorted by their results, so the past would give the future away. "
            "Sort them by time, or give group= a column of dates"
        )
