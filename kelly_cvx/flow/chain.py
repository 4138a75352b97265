"""The flow over Markov states: the signal, and the previous outcome if anything reads it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field, Repeated
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.transition import Transition, over_nodes
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import dense, fastest

_SMALL_MATRIX = 200  # entries: slicing a sparse matrix for each round would cost more than it saves


class Chain(Flow):
    """One layer a round. A node is numbered ``x_prev * signals + y``."""

    def __init__(self, process: Process, previous: bool, layers: int) -> None:
        super().__init__(process)
        self.depends = Dependence(timed=True, previous=previous)
        signals = len(process.axes.signals)
        self.shape = (self.outcomes, self.outcomes if previous else 1, signals)
        """The lengths of (x, x_prev, y) in a layer."""
        self.sizes = Repeated([self.shape[1] * signals] * layers)
        self.initial = np.zeros(self.sizes[0])
        first = (process.axes.previous or 0) * signals if previous else 0
        self.initial[first : first + signals] = process.initial
        self.weights = [1.0] * layers
        if self.discount < 1:
            self.weights = [self.discount ** self.round_of(layer) for layer in range(layers)]
        self.transitions = self._transitions(layers - 1)

    def _transitions(self, count: int) -> list[Transition]:
        if not count:
            return []
        dynamics = self.process.markov_dynamics
        outcomes, previous, signals = self.shape
        matrix = dynamics.matrix
        if previous > 1:
            # The outcome becomes part of the next node, so it selects a block of columns.
            dynamics = dynamics.broadcast((dynamics.shape[0], outcomes, *dynamics.shape[2:]))
            edges = sparse.coo_array(dynamics.matrix)
            x = np.unravel_index(edges.row, dynamics.shape)[1]
            matrix = sparse.csr_array(
                (edges.data, (edges.row, x * signals + edges.col)),
                shape=(edges.shape[0], previous * signals),
            )
        rounds, stored = dynamics.shape[0], dynamics.shape[1:]
        if rounds == 1:
            return [Transition(fastest(matrix), stored, self.shape)] * count
        points = matrix.shape[0] // rounds
        if points * matrix.shape[1] <= _SMALL_MATRIX:
            matrix = dense(matrix)
        return [
            Transition(matrix[t * points : (t + 1) * points], stored, self.shape)
            for t in range(count)
        ]

    def spread(self, values: Values, numbers: Array, at: int | None = None) -> Field:
        by_round = over_nodes(numbers, values.shape, self.shape)
        if at is not None:
            field = [np.zeros((1, 1, *numbers.shape[1:]))] * len(self)
            field[self.layer_of(at)] = by_round[at % len(by_round)]
            return field
        if len(by_round) == 1:
            return Repeated([by_round[0]] * len(self))
        return list(by_round[: len(self)])

    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        ignored = tuple(axis for axis in (1, 2, 3) if values.shape[axis] < self.shape[axis - 1])

        def reduced(cells: Any) -> Array:
            return np.asarray(cells.reshape(-1, *self.shape).sum(axis=ignored, keepdims=True))

        if at is not None:
            layer = self.layer_of(at)
            by_round = np.zeros(values.shape)
            by_round[at % len(by_round)] = self.weights[layer] * reduced(mass.cells(layer))[0]
            return by_round.ravel()
        if values.shape[0] == 1:
            return reduced(mass.pooled).ravel()
        cells = np.array(mass.law)
        cells *= (np.array(mass.nodes) * np.array(self.weights)[:, None])[:, None]
        return reduced(cells).ravel()

    def states(self, layer: int) -> tuple[Array, Array]:
        return np.divmod(np.arange(self.sizes[0]), self.shape[2])

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        previous, signal = divmod(node, self.shape[2])
        where: dict[str, Any] = {"t": self.round_of(layer)}
        if self.shape[1] > 1:
            where["x_prev"] = self.process.axes.outcomes.names[previous]
        if self.shape[2] > 1:
            where["y"] = self.process.axes.signals.names[signal]
        return where

    def locate(self, other: Flow) -> Iterator[tuple[int, Array | slice]]:
        for layer in range(len(other)):
            nodes: Array | slice = slice(None)
            if not (isinstance(other, Chain) and other.shape == self.shape):
                previous, signal = other.states(layer)
                nodes = previous % self.shape[1] * self.shape[2] + signal
            yield self.layer_of(other.round_of(layer)), nodes

    def node_axes(self, layer: int) -> tuple[tuple[int, ...], Array]:
        return self.shape[1 if self.depends.previous else 2 :], np.arange(self.sizes[0])
