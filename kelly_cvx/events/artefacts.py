"""Refuse tables whose edge, or whose stakes, would come from how the file was made.

Each test of a record is far beyond chance under the odds, and beyond any real book's edge.
"""

from collections.abc import Iterable

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events.odds import in_proportion
from kelly_cvx.events.source import Source
from kelly_cvx.numerics.arrays import Array

_BEYOND_CHANCE = 6  # standard deviations


def refuse_winners_column(outcomes: tuple[object, ...], odds: Array, won: Array) -> None:
    """Refuse an outcome that all but always wins."""
    for place, (outcome, implied) in enumerate(zip(outcomes, in_proportion(odds).T)):
        if _far_too_often(won == place, implied, share=0.98):
            raise ModelError(
                f"{outcome!r} wins {(won == place).sum():,} of the {len(won):,} events, so its "
                "column seems to hold the winner's price, as in tennis files. That is not known "
                "before the bet: arrange each row by something that is, such as the players' names"
            )


def refuse_repeats(
    source: Source, rows: Array, result: int, groups: Array, odds: Array, won: Array
) -> None:
    """Refuse past events that are listed twice. Those alike by chance differ in their results."""
    implied, columns = in_proportion(odds), set(range(source.frame.shape[1])) - {result}
    whole_rows = _alike(source.each(column, repr, rows) for column in columns)
    # A column may name each row's file, so the prices are also tried alone. Events that share both
    # prices and group may well share their result, and are left out of that.
    prices = _alike(odds.T)
    in_group = _alike([groups, prices])
    lone = np.flatnonzero(np.bincount(in_group)[in_group] == 1)
    for events, kinds in ((np.arange(len(rows)), whole_rows), (lone, prices[lone])):
        _, first, kind, sizes = np.unique(kinds, True, True, True)
        agree = np.bincount(kind, won[events] != won[events[first]][kind]) == 0
        chances = (implied[events[first]] ** sizes[:, None]).sum(axis=1)
        if _far_too_often(agree[sizes > 1], chances[sizes > 1], share=0.7):
            raise ModelError(
                f"{(sizes - 1)[agree].sum():,} events repeat the prices and the result of another, "
                "which would count their evidence twice. Is a file given twice? If they are "
                "several bets on one match, give group= the match and a column that names the bet"
            )


def by_price(odds: Array, won: Array) -> tuple[Array, Array]:
    """Restate races with one outcome for each distinct price, whatever the runners' order."""
    ranked, merged = np.sort(odds, axis=1), np.zeros(odds.shape)
    is_new = ranked != np.roll(ranked, 1, axis=1)
    first = np.maximum.accumulate(is_new * np.arange(odds.shape[1]), axis=1)
    races = np.arange(len(odds))[:, None]
    np.add.at(merged, (races, first), 1 / ranked)
    with np.errstate(divide="ignore"):
        return 1 / merged, (ranked < odds[races, won[:, None]]).sum(axis=1)


def refuse_listed_twice(source: Source, rows: Array) -> None:
    """Refuse an upcoming event whose row is the same as another's, in every column."""
    kinds = _alike(source.each(column, repr, rows) for column in range(source.frame.shape[1]))
    for row in np.delete(rows, np.unique(kinds, return_index=True)[1])[:1]:
        cause = "this row repeats an earlier one in every column, so one event would be staked "
        raise source.error(row, 0, cause + "twice. If they differ, add a column that names them")


def _alike(columns: Iterable[Array]) -> Array:
    """Give rows the same number if they agree in every column."""
    import pandas as pd

    kinds = np.zeros(1, dtype=int)
    for column in columns:
        kinds, distinct = pd.factorize(kinds * len(column) + pd.factorize(column)[0])
        if len(distinct) == len(column):
            break
    return kinds


def _far_too_often(happened: Array, chances: Array, share: float) -> bool:
    """Tell whether things happened beyond chance, and that share of the way to always."""
    excess, spread = (happened - chances).sum(), np.sqrt((chances * (1 - chances)).sum())
    return bool(excess > max(_BEYOND_CHANCE * spread, share * (1 - chances).sum()))
