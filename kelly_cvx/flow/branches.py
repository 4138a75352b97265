"""Grow the histories that can occur, level by level."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kelly_cvx.flow.transition import Transition
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.histories import Histories
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array

AtLevel: TypeAlias = Callable[[Histories], Values]


class Branches(NamedTuple):
    """The levels of a tree, and the law of the next history given each cell."""

    levels: list[Histories]
    transitions: list[Transition]


def grow(axes: Axes, initial: Array, p_odds_at: AtLevel, dynamics_at: AtLevel) -> Branches:
    """Ask for each level's values as it is reached, so that no impossible history is evaluated."""
    outcomes = len(axes.outcomes)
    signal = np.flatnonzero(initial)
    previous = np.full_like(signal, axes.previous or 0)
    level = Histories(axes, 0, 0, None, np.zeros_like(signal), previous, signal, initial[signal])
    tree = Branches([level], [])
    for t in range(1, int(axes.horizon)):
        shape = (outcomes, len(level))
        p_odds, dynamics = p_odds_at(level), dynamics_at(level)
        possible = np.broadcast_to(p_odds.array[p_odds.points_at(level), 0] > 0, shape)
        cells = np.flatnonzero(possible)
        points = np.broadcast_to(dynamics.points_at(level), shape).ravel()[cells]

        # One new history for each possible cell and each signal that can follow it.
        edges = sparse.coo_array(sparse.csr_array(dynamics.matrix)[points])
        cell, signal, chance = cells[edges.row], edges.col.astype(int), edges.data
        matrix = sparse.csr_array(
            (chance, (cell, np.arange(len(cell)))), shape=(possible.size, len(cell))
        )
        cell_shape = (outcomes, 1, len(level))
        tree.transitions.append(Transition(matrix, cell_shape, cell_shape))
        previous, parent = np.divmod(cell, len(level))
        p_signals = level.p_signals[parent] * chance
        level = Histories(
            axes, t, level.first + len(level), level, parent, previous, signal, p_signals
        )
        tree.levels.append(level)
    return tree
