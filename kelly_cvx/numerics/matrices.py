"""Matrices that may be dense or sparse."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array, check_entries

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array[Any, tuple[int, int]]"
Matrix: TypeAlias = "Array | Sparse"

DIRECT_NODES = 2000
"""Up to this size a sparse system is factored, whatever the fill."""
# A sparse product costs about as much as a dense one of this many entries, and this many more for
# each nonzero.
_SPARSE_OVERHEAD = 10_000
_SPARSE_COST = 5


def dense(matrix: Matrix) -> Array:
    """Give a matrix as a NumPy array."""
    if isinstance(matrix, np.ndarray):
        return matrix
    check_entries(math.prod(matrix.shape), "a dense copy of a sparse table")
    return matrix.toarray()


def fastest(matrix: Matrix) -> Matrix:
    """Store a matrix densely or sparsely, whichever multiplies a vector faster."""
    nonzeros = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz
    if math.prod(matrix.shape) <= _SPARSE_OVERHEAD + _SPARSE_COST * nonzeros:
        return dense(matrix)
    stored = sparse.csr_array(matrix)
    if max(stored.nnz, *stored.shape) > np.iinfo(np.int32).max:
        return stored
    columns = stored.indices.astype(np.int32, copy=False)
    starts = stored.indptr.astype(np.int32, copy=False)
    return sparse.csr_array((stored.data, columns, starts), stored.shape)


def multiply(matrix: Matrix, factor: Matrix) -> Matrix:
    """Multiply entry by entry, with broadcasting, and keep a sparse matrix sparse."""
    if not isinstance(matrix, np.ndarray):
        return sparse.csr_array(matrix.multiply(factor))
    if not isinstance(factor, np.ndarray):
        return sparse.csr_array(factor.multiply(matrix))
    return np.asarray(matrix * factor)


def column_ranges(matrix: Matrix) -> tuple[Array, Array]:
    """Give the least and the greatest entry of each column."""
    if isinstance(matrix, np.ndarray):
        return matrix.min(axis=0), matrix.max(axis=0)
    return matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel()


def pattern(matrix: Matrix) -> Sparse:
    """Give a one for each entry that is not zero."""
    return sparse.csr_array(mapped(sparse.csr_array(matrix), lambda entries: entries != 0))


def mapped(matrix: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """Apply to each entry a function that keeps zero at zero."""
    if isinstance(matrix, np.ndarray):
        return function(matrix).astype(float)
    return sparse.csr_array(
        (function(matrix.data).astype(float), matrix.indices, matrix.indptr), matrix.shape
    )


def absolute(matrix: Matrix) -> Matrix:
    """Give the size of each entry."""
    return np.abs(matrix) if isinstance(matrix, np.ndarray) else abs(matrix)


def cancelled(difference: Matrix, size: Matrix, rounding: float) -> Matrix:
    """Set to zero the entries of a difference that are within rounding of a term of this size."""
    excess: Any = absolute(difference) - rounding * absolute(size)
    return multiply(difference, excess > 0)


def picking(index: Array, size: int) -> Sparse:
    """Build the matrix that picks these entries out of a vector."""
    count = len(index)
    return sparse.csr_array((np.ones(count), index, np.arange(count + 1)), (count, size))
