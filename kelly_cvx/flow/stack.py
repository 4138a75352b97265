"""A flow written out whole: the nodes of all layers in one vector, linked by sparse matrices."""

from functools import cached_property

import numpy as np

from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field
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
