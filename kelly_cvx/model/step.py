"""The law of the next node, given a cell."""

from functools import cached_property

import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array, Matrix


class Step:
    """A stochastic matrix from cells to the next layer's nodes.

    The matrix has rows only for ``stored``, the part of the cells' ``shape`` (x, x_prev, y)
    that matters, so dynamics that ignore an axis cost nothing along it.
    """

    def __init__(self, matrix: Matrix, stored: tuple[int, ...], shape: tuple[int, ...]) -> None:
        self.matrix, self._stored, self._shape = matrix, stored, shape
        self._ignored = tuple(axis for axis in range(3) if stored[axis] < shape[axis])

    @cached_property
    def _transposed(self) -> Matrix:
        return self.matrix.T.tocsr() if sparse.issparse(self.matrix) else self.matrix.T

    def pull(self, values: Array) -> Array:
        """Take the expectation of the next node's value, in each cell."""
        rows: Array = self.matrix @ values
        if self._ignored:
            return over_nodes(rows, self._stored, self._shape)
        return rows.reshape(self._shape[0], -1, *rows.shape[1:])

    def push(self, mass: Array) -> Array:
        """Carry the mass of the cells on to the next nodes."""
        if self._ignored:
            mass = mass.reshape(self._shape).sum(axis=self._ignored)
        pushed: Array = self._transposed @ mass.ravel()
        return pushed

    def chain(self, law: Array) -> Matrix:
        """Build the sparse law of the next node given this one, when outcomes follow a law."""
        outcomes, nodes = law.shape
        starts = np.arange(0, law.size + 1, outcomes)
        mix = (law.T.ravel().astype(float), self.rows.T.ravel(), starts)
        return sparse.csr_array(sparse.csr_array(mix, (nodes, self.matrix.shape[0])) @ self.matrix)

    @cached_property
    def rows(self) -> Array:
        """The row of the matrix that each cell reads, as (outcomes, nodes)."""
        rows = np.arange(self.matrix.shape[0]).reshape(self._stored)
        return np.broadcast_to(rows, self._shape).reshape(self._shape[0], -1)

    @cached_property
    def explicit(self) -> Matrix:
        """The sparse matrix with one row for every cell."""
        return sparse.csr_array(self.matrix)[self.rows.ravel()]


def over_nodes(rows: Array, stored: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """Reshape rows that run over ``stored`` (..., x, x_prev, y) to (..., x, nodes or 1)."""
    lead, trailing = stored[:-2], rows.shape[1:]
    nodes = stored[-2] * stored[-1]
    if 1 < nodes < shape[-2] * shape[-1]:
        rows = np.broadcast_to(rows.reshape(stored + trailing), lead + shape[-2:] + trailing)
        nodes = shape[-2] * shape[-1]
    return rows.reshape((*lead, nodes, *trailing))


def closure(reached: Array, step: Step, usable: Array) -> Array:
    """Add every node that repeating one step can reach."""
    while True:
        grown = reached | (step.push((usable & reached).astype(float)) > 0)
        if (grown == reached).all():
            return reached
        reached = grown
