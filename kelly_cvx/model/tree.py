"""The flow over whole histories, for the oracle and for quantities that read the past."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Flow, Mass
from kelly_cvx.model.histories import Histories
from kelly_cvx.model.step import Step
from kelly_cvx.model.values import Needs, Values, at, check_entries

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market

AtLevel: TypeAlias = Callable[[Histories], Values]


class Tree(Flow):
    """One layer a round, whose nodes are the histories that can occur.

    ``prices`` and ``dynamics`` give the market's values for a level as it is grown, so that a
    function is never asked about a history that cannot occur.
    """

    uniform = False

    def __init__(self, market: "Market", prices: AtLevel, dynamics: AtLevel) -> None:
        self.market, self.needs = market, Needs(history=True)
        axes, outcomes = market._axes, len(market.outcomes)
        signal = np.flatnonzero(market._initial)
        self.initial = market._initial[signal]
        previous = np.full_like(signal, axes.previous or 0)
        level = Histories(axes, 0, 0, None, np.zeros_like(signal), previous, signal, self.initial)
        self.levels, self.steps = [level], []
        for t in range(1, int(market.horizon)):
            shape = (outcomes, len(level))
            priced, moves = prices(level), dynamics(level)
            possible = np.broadcast_to(priced.matrix[priced.rows_at(level), 0] > 0, shape)
            cells = np.flatnonzero(possible)
            rows = np.broadcast_to(moves.rows_at(level), shape).ravel()[cells]
            branches = sparse.coo_array(sparse.csr_array(moves.matrix)[rows])
            cell, signal, chance = cells[branches.row], branches.col.astype(int), branches.data
            previous, parent = np.divmod(cell, len(level))
            matrix = sparse.csr_array(
                (chance, (cell, np.arange(len(cell)))), shape=(possible.size, len(cell))
            )
            self.steps.append(Step(matrix, (outcomes, 1, len(level)), (outcomes, 1, len(level))))
            weight, first = level.weight[parent] * chance, level.first + len(level)
            level = Histories(axes, t, first, level, parent, previous, signal, weight)
            self.levels.append(level)
        self.sizes = [len(level) for level in self.levels]
        self.weights = [market.discount**t for t in range(len(self))]

    def spread(self, values: Values, rows: Array, at: int | None = None) -> Field:
        nothing = np.zeros((1, 1, *rows.shape[1:]))
        return [rows[values.rows_at(v)] if at in (None, v.t) else nothing for v in self.levels]

    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        total = np.zeros(values.matrix.shape[0])
        for level in self.levels if at is None else [self.levels[at]]:
            cells = mass.cells(level.t)
            rows = np.broadcast_to(values.rows_at(level), cells.shape)
            total += self.weights[level.t] * np.bincount(rows.ravel(), cells.ravel(), len(total))
        return total

    def states(self, layer: int) -> tuple[Array, Array]:
        return self.levels[layer].previous, self.levels[layer].signal

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        return self.levels[layer].describe(node)

    def locate(self, other: Flow) -> Iterator[tuple[int, Array | slice]]:
        assert isinstance(other, Tree)
        nodes = np.zeros(1, dtype=int)
        for mine, theirs in zip(self.levels, other.levels, strict=True):
            if other is self:
                yield mine.t, slice(None)
                continue
            keys, wanted = _keys(mine, mine.parent), _keys(theirs, nodes[theirs.parent])
            order = np.argsort(keys)
            nodes = order[np.searchsorted(keys, wanted, sorter=order) % len(keys)]
            if (absent := keys[nodes] != wanted).any():
                where = at(theirs.describe(int(np.argmax(absent))))
                raise ModelError(f"nothing is defined{where}, which its own market rules out")
            yield mine.t, nodes

    def node_axes(self, layer: int) -> tuple[tuple[int, ...], Array]:
        level = self.levels[layer]
        check_entries(math.prod(level.shape), f"the full table of round {layer}")
        return level.shape[:-1], np.ravel_multi_index(tuple(level.paths), level.shape[:-1])


def _keys(level: Histories, parent: Array) -> Array:
    previous = level.previous if level.t else 0
    return np.asarray((parent * level.shape[1] + previous) * level.shape[0] + level.signal)
