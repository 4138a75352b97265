"""Refuse records whose edge comes from how the file was made.

Each test is far beyond chance under the odds, and beyond any edge that a real book could have.
"""

from collections.abc import Mapping

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events.odds import in_proportion
from kelly_cvx.events.source import Source
from kelly_cvx.numerics.arrays import Array

_BEYOND_CHANCE = 6  # standard deviations
_RUN = 20  # events, which is longer than a streak of weather or of form
_MOST_EXPLAINED = 0.25  # of the variance of results, by an edge that comes and goes


def _far_too_often(happened: Array, chances: Array, share: float) -> bool:
    """Tell whether things happened beyond chance, and that share of the way to always."""
    excess, spread = (happened - chances).sum(), np.sqrt((chances * (1 - chances)).sum())
    return bool(excess > max(_BEYOND_CHANCE * spread, share * (1 - chances).sum()))


def refuse_repeats(source: Source, rows: Array, result: int, odds: Array, won: Array) -> None:
    """Refuse rows that are given twice. Rows that are alike by chance differ in their results."""
    import pandas as pd

    implied = in_proportion(odds)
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


def refuse_sorted_results(measures: Mapping[str, Array], implied: Array, won: Array) -> None:
    """Refuse a walk in which neighbouring winners are alike, by any measure of the outcomes.

    A winner's rank has mean zero under the odds, so sorting by what was known before is harmless.
    """
    explained = {}
    for name, measure in measures.items():
        of_winner = measure[np.arange(len(won)), won][:, None]
        ranks = (implied * np.sign(of_winner - measure)).sum(axis=1)
        explained[name] = _explained_by_runs(ranks[ranks != 0])
    name = max(explained, key=explained.__getitem__)
    if explained[name] > _MOST_EXPLAINED:
        raise ModelError(
            f"the rows seem to be sorted by their results (by the winner's {name}), so the past "
            "would give the future away. Sort them by time, or give group= a column of dates"
        )


def _explained_by_runs(numbers: Array) -> float:
    """Give the share of the variance that lies between runs, or zero if it could be chance."""
    from scipy.special import chdtri, ndtr  # slow to import, and most programs never need it

    runs = len(numbers) // _RUN
    by_run = numbers[: runs * _RUN].reshape(runs, _RUN)
    if runs < 2 or not np.ptp(by_run):
        return 0.0
    share = float(by_run.mean(axis=1).var() / by_run.var())
    chi_squared = share * by_run.size
    return share if chi_squared > chdtri(runs - 1, ndtr(-_BEYOND_CHANCE)) else 0.0
