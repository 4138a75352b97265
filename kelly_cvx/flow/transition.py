"""The law of the next node, given a cell."""

from functools import cached_property

import numpy as np

from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Matrix, Sparse


class Transition:
    """A stochastic matrix from cells to the next layer's nodes.

    The matrix runs only over ``stored``, the part of the cells' ``shape`` (x, x_prev, y) that
    matters, so dynamics that ignore an axis cost nothing along it.
    """

    def __init__(self, matrix: Matrix, stored: tuple[int, ...], shape: tuple[int, ...]) -> None:
        self.matrix, self._stored, self._shape = matrix, stored, shape
        self._ignored = tuple(axis for axis in range(3) if stored[axis] < shape[axis])

    @cached_property
    def _transposed(self) -> Matrix:
        return self.matrix.T if isinstance(self.matrix, np.ndarray) else self.matrix.T.tocsr()

    def expect(self, V: Array) -> Array:
        """Take the expectation of the next node's value, in each cell."""
        expected: Array = self.matrix @ V
        if self._ignored:
            return over_nodes(expected, self._stored, self._shape)
        return expected.reshape((self._shape[0], -1, *expected.shape[1:]))

    def carry(self, mass: Array) -> Array:
        """Carry the mass of the cells on to the next nodes."""
        if self._ignored:
            mass = mass.reshape(self._shape).sum(axis=self._ignored)
        carried: Array = self._transposed @ mass.ravel()
        return carried

    def successors(self, cells: Array) -> Array:
        """Mark the nodes that can follow the marked cells."""
        return self.carry(cells.astype(float)) > 0

    def closure(self, reached: Array, usable: Array) -> Array:
        """Add every node that repeating this transition through usable cells can reach."""
        while True:
            grown = reached | self.successors(usable & reached)
            if (grown == reached).all():
                return reached
            reached = grown

    def under(self, law: Array) -> Sparse:
        """Build the law of the next node given this one, when outcomes follow a law."""
        outcomes, nodes = law.shape
        starts = np.arange(0, law.size + 1, outcomes)
        entries = (law.T.ravel().astype(float), self.points.T.ravel(), starts)
        mixture = sparse.csr_array(entries, (nodes, self.matrix.shape[0]))
        return sparse.csr_array(mixture @ self.matrix)

    @cached_property
    def points(self) -> Array:
        """The point of the matrix that each cell reads, as (outcomes, nodes)."""
        points = np.arange(self.matrix.shape[0]).reshape(self._stored)
        return np.broadcast_to(points, self._shape).reshape(self._shape[0], -1)

    @cached_property
    def explicit(self) -> Sparse:
        """The sparse matrix from every cell."""
        return sparse.csr_array(self.matrix)[self.points.ravel()]


def over_nodes(numbers: Array, stored: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    """Reshape numbers that run over ``stored`` (..., x, x_prev, y) to (..., x, nodes or 1)."""
    lead, trailing = stored[:-2], numbers.shape[1:]
    nodes = stored[-2] * stored[-1]
    if 1 < nodes < shape[-2] * shape[-1]:
        numbers = np.broadcast_to(numbers.reshape(stored + trailing), lead + shape[-2:] + trailing)
        nodes = shape[-2] * shape[-1]
    return numbers.reshape((*lead, nodes, *trailing))
