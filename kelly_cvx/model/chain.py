"""Flows over Markov states: the signal, and the previous outcome if anything reads it.

A long horizon on which nothing depends on the round can be *folded*. Only the first and the last
``depth`` rounds get layers of their own, and one middle layer stands for all the others. That is
exact once the process has forgotten its start and cannot yet see its end.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Flow, Mass, Repeated, rounds_weight
from kelly_cvx.model.step import Step, over_nodes
from kelly_cvx.model.values import Needs, Values, fastest

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market

SETTLED = 1e-12


class Chain(Flow):
    """One layer a round, or a fold of the given depth. Node = x_prev * signals + y."""

    def __init__(self, market: "Market", previous: bool, rounds: int, depth: int = 0) -> None:
        self.market = market
        self.needs = Needs(timed=not depth, previous=previous, depth=depth)
        outcomes, signals = len(market.outcomes), len(market.signals)
        self.shape = (outcomes, outcomes if previous else 1, signals)
        layers = 2 * depth + 1 if depth else rounds
        self.middle, self._skipped = depth or None, rounds - layers
        self.sizes = Repeated([self.shape[1] * signals] * layers)

        self.initial = np.zeros(self.sizes[0])
        first = (market._axes.previous or 0) * signals if previous else 0
        self.initial[first : first + signals] = market._initial
        self.weights = [market.discount ** self.round_of(i) for i in range(layers)]
        if depth:
            self.weights[depth] *= rounds_weight(market.discount, self._skipped + 1)
        self.steps = self._steps(layers - 1)

    def _steps(self, count: int) -> list[Step]:
        dynamics = self.market._dynamics
        outcomes, previous, signals = self.shape
        matrix = dynamics.matrix
        if previous > 1:
            # The outcome becomes part of the next node, so it selects a block of columns.
            dynamics = dynamics.broadcast((dynamics.shape[0], outcomes, *dynamics.shape[2:]))
            entries = sparse.coo_array(dynamics.matrix)
            x = np.unravel_index(entries.row, dynamics.shape)[1]
            matrix = sparse.csr_array(
                (entries.data, (entries.row, x * signals + entries.col)),
                shape=(entries.shape[0], previous * signals),
            )
        rounds, stored = dynamics.shape[0], dynamics.shape[1:]
        if rounds == 1:
            return [Step(fastest(matrix), stored, self.shape)] * count
        rows = matrix.shape[0] // rounds
        if sparse.issparse(matrix) and rows * matrix.shape[1] <= 200:
            matrix = matrix.toarray()
        return [Step(matrix[t * rows : (t + 1) * rows], stored, self.shape) for t in range(count)]

    def layer_of(self, t: int) -> int:
        return t if self.middle is None or t <= self.middle else max(t - self._skipped, self.middle)

    def round_of(self, layer: int) -> int:
        return layer if self.middle is None or layer <= self.middle else layer + self._skipped

    def spread(self, values: Values, rows: Array, at: int | None = None) -> Field:
        arrays = over_nodes(rows, values.shape, self.shape)
        if at is not None:
            field = [np.zeros((1, 1, *rows.shape[1:]))] * len(self)
            field[self.layer_of(at)] = arrays[at % len(arrays)]
            return field
        return Repeated([arrays[0]] * len(self)) if len(arrays) == 1 else list(arrays[: len(self)])

    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        ignored = tuple(axis for axis in (1, 2, 3) if values.shape[axis] < self.shape[axis - 1])

        def reduced(cells: Any) -> Array:
            return np.asarray(cells.reshape(-1, *self.shape).sum(axis=ignored, keepdims=True))

        if at is not None:
            layer, rows = self.layer_of(at), np.zeros(values.shape)
            rows[at % len(rows)] = self.weights[layer] * reduced(mass.cells(layer))[0]
            return rows.ravel()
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
            where["x_prev"] = self.market.outcomes[previous]
        if self.shape[2] > 1:
            where["y"] = self.market.signals[signal]
        return where

    def locate(self, other: Flow) -> Iterator[tuple[int, Array | slice]]:
        for i in range(len(other)):
            nodes: Array | slice = slice(None)
            if not (isinstance(other, Chain) and other.shape == self.shape):
                previous, signal = other.states(i)
                nodes = previous % self.shape[1] * self.shape[2] + signal
            yield self.layer_of(other.round_of(i)), nodes

    def node_axes(self, layer: int) -> tuple[tuple[int, ...], Array]:
        return self.shape[1 if self.needs.previous else 2 :], np.arange(self.sizes[0])

    def settled(self, law: Field) -> bool:
        middle = self.middle
        if middle is None or sum(self.weights[middle:]) < 1e-17 * sum(self.weights):
            return True
        # A leak too slow to see in one round still adds up, so the chain must forget a generic
        # function of where it started, and the mass must also be at rest node by node.
        probe, steps = np.sin(np.arange(1.0, self.sizes[0] + 1) ** 2), middle + 8
        for count in range(1, steps + 1):
            probe = (law[middle] * self.steps[middle].pull(probe)).sum(axis=0)
            if count == 6 and np.ptp(probe[self.reachable[middle]]) > 30 * SETTLED ** (6 / steps):
                return False  # far too slow for this depth
        nodes = self.forward(law).nodes
        allowed = SETTLED * (nodes[middle] + 1 / (self._skipped + 1))
        at_rest = (np.abs(nodes[middle + 1] - nodes[middle]) <= allowed).all()
        return bool(at_rest and np.ptp(probe[nodes[middle] > 0]) <= 100 * SETTLED)
