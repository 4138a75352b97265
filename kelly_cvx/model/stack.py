"""A flow written out whole: the nodes of all layers in one vector, linked by sparse matrices."""

from functools import cached_property

import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array, Matrix
from kelly_cvx.model.flow import Field, Flow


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
        self.flow, self.outcomes = flow, len(flow.market.outcomes)
        self.starts = np.concatenate([[0], np.cumsum(flow.sizes)])
        self.nodes = int(self.starts[-1])
        self.initial = np.pad(flow.initial, (0, self.nodes - flow.sizes[0]))
        self.node_of = np.tile(np.arange(self.nodes), self.outcomes)
        self.owner = select(self.node_of, self.nodes).T.tocsr()

    @cached_property
    def ahead(self) -> Matrix:
        """The law of the next node, as a sparse matrix of shape (cells, nodes)."""
        rows, columns, chances = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
        entries = {step: step.explicit.tocoo() for step in set(self.flow.steps)}
        for i, step in enumerate(self.flow.steps):
            x, node = np.divmod(entries[step].row.astype(int), self.flow.sizes[i])
            rows.append(x * self.nodes + self.starts[i] + node)
            columns.append(self.starts[(i + 1) % len(self.flow)] + entries[step].col)
            chances.append(entries[step].data)
        index = (np.concatenate(rows), np.concatenate(columns))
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


def select(index: Array, size: int) -> Matrix:
    """Build the matrix that picks these entries out of a vector."""
    return sparse.csr_array(
        (np.ones(len(index)), index, np.arange(len(index) + 1)), (len(index), size)
    )
