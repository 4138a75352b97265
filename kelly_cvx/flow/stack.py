"""A flow written out whole: the nodes of all layers in one vector, linked by sparse matrices."""

from functools import cached_property

import numpy as np

from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.steering import SignalBounds, Steered, Steering
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Sparse, picking


class Stack:
    """Cells are numbered ``x * nodes + node``.

    Attributes
    ----------
    owner : sparse matrix, shape (nodes, cells)
        Sums each node's cells.
    initial : numpy.ndarray, shape (nodes,)
        The law of the first node.
    """

    def __init__(self, flow: Flow) -> None:
        self.flow, self.outcomes = flow, flow.outcomes
        self.starts = np.concatenate([[0], np.cumsum(flow.sizes)])
        self.nodes = int(self.starts[-1])
        self.initial = np.pad(flow.initial, (0, self.nodes - flow.sizes[0]))
        self.node_of = np.tile(np.arange(self.nodes), self.outcomes)
        self.owner = picking(self.node_of, self.nodes).T.tocsr()

    @cached_property
    def ahead(self) -> Sparse:
        """The law of the next node, as a sparse matrix of shape (cells, nodes)."""
        cells, nodes, chances = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        edges_of = {moves: moves.explicit.tocoo() for moves in set(self.flow.transitions)}
        for layer, transition in enumerate(self.flow.transitions):
            edges = edges_of[transition]
            x, node = np.divmod(edges.row.astype(int), self.flow.sizes[layer])
            cells.append(x * self.nodes + self.starts[layer] + node)
            nodes.append(self.starts[(layer + 1) % len(self.flow)] + edges.col)
            chances.append(edges.data)
        index = (np.concatenate(cells), np.concatenate(nodes))
        return sparse.csr_array((np.concatenate(chances), index), (len(self.node_of), self.nodes))

    @cached_property
    def bounds(self) -> SignalBounds | None:
        """The bounds on all the transitions at once, if the dynamics are uncertain."""
        if not (by_layer := self.flow.bounds):
            return None
        firsts = np.roll(self.starts[:-1], -1)  # of the layer that follows each
        return SignalBounds(
            self.by_signal([own.lower for own in by_layer]),
            self.by_signal([own.upper for own in by_layer]),
            self.by_signal([first + own.successors for first, own in zip(firsts, by_layer)]),
            self.nodes,
        )

    def by_signal(self, arrays: list[Array]) -> Array:
        """Join arrays of (next signals, outcomes, nodes), with zeros for a last round."""
        joined = np.concatenate(arrays, axis=2)
        return np.pad(joined, ((0, 0), (0, 0), (0, self.nodes - joined.shape[2])))

    def steered(self, law: Array, move: Steering | None) -> Field:
        """Cut a law, and any choice of the signals, into layers."""
        if move is None:
            return self.split(law)
        moves = list(map(Steering, self.flow.bounds, self.split(move.chances)))
        return Steered(self.split(law), moves)

    def join(self, field: Field) -> Array:
        """Put the layers of a field side by side."""
        return np.concatenate(field, axis=min(field[0].ndim - 1, 1))

    def split(self, array: Array) -> Field:
        """Cut an array whose last axis runs over all nodes into a field."""
        return np.split(array, self.starts[1:-1], axis=-1)

    def law(self, mass: Array) -> Field:
        """Condition the cells' mass on their nodes. A node without mass follows the odds."""
        cells = np.maximum(mass, 0).reshape(self.outcomes, self.nodes)
        total = cells.sum(axis=0)
        return self.split(
            np.divide(cells, total, out=self.join(self.flow.implied), where=total > 0)
        )
