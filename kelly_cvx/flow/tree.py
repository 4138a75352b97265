"""The flow over whole histories, for Equation 12 and for quantities that read the past."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.branches import Branches, grow
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.histories import Histories
from kelly_cvx.inputs.values import Dependence, Values, at
from kelly_cvx.numerics.arrays import Array, check_entries


class Tree(Flow):
    """One layer a round, whose nodes are the histories that can occur."""

    uniform = False

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.depends = Dependence(history=True)
        branches = process.dynamics
        if not isinstance(branches, Branches):
            p_odds, dynamics = process.p_odds, branches
            branches = grow(process.axes, process.initial, lambda _: p_odds, lambda _: dynamics)
        self.levels, self.transitions = branches
        self.initial = self.levels[0].p_signals
        self.sizes = [len(level) for level in self.levels]
        self.weights = [self.discount**t for t in range(len(self))]

    def spread(self, values: Values, numbers: Array, at: int | None = None) -> Field:
        nothing = np.zeros((1, 1, *numbers.shape[1:]))
        return [
            numbers[values.points_at(level)] if at in (None, level.t) else nothing
            for level in self.levels
        ]

    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        total = np.zeros(values.matrix.shape[0])
        for level in self.levels if at is None else [self.levels[at]]:
            cells = mass.cells(level.t)
            points = np.broadcast_to(values.points_at(level), cells.shape)
            total += self.weights[level.t] * np.bincount(points.ravel(), cells.ravel(), len(total))
        return total

    def states(self, layer: int) -> tuple[Array, Array]:
        return self.levels[layer].previous, self.levels[layer].signal

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        return self.levels[layer].describe(node)

    def locate(self, other: Flow) -> Iterator[tuple[int, Array | slice]]:
        assert isinstance(other, Tree)
        nodes = np.zeros(1, dtype=int)
        for mine, theirs in zip(self.levels, other.levels, strict=True):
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
    """Identify each history by its parent, its last outcome and its signal."""
    previous = level.previous if level.t else 0
    return np.asarray((parent * level.shape[1] + previous) * level.shape[0] + level.signal)
