"""Build and factor positive semidefinite matrices whose rows differ hugely in size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kelly_cvx.numerics.arrays import Array

FLAT = 1e-14
"""An eigenvalue of a unit-diagonal Hessian that is lost in its rounding."""
_LEAST_DIAGONAL = 1e-12  # relative to a row's size: keeps a row of rounding from being scaled up
_WELL_CONDITIONED = 1e-11  # the least reciprocal condition number at which Cholesky is trusted
_UNDERFLOWS = 1e-140  # products of such entries are subnormal, and a hundred times slower
_MANY_VECTORS = 500  # past which a product's cost is in its vectors, and not in its result
_WIDE = 16  # columns, past which that slowdown outweighs a pass to remove them


class Spectrum(NamedTuple):
    """The eigenvalues and vectors of ``hessian / outer(scale, scale)``, whose diagonal is one."""

    scale: Array
    values: Array
    vectors: Array

    @classmethod
    def of(cls, hessian: Array, size: Array) -> "Spectrum":
        """Diagonalise a Hessian so that rare rows count too. ``size`` is each row's scale."""
        scale = _scale(hessian, size)
        return cls(scale, *np.linalg.eigh(hessian / scale / scale[:, None]))

    @property
    def floor(self) -> float:
        """The size of the rounding in an eigenvalue."""
        return FLAT * max(float(self.values[-1]), 1.0)


class GramSum:
    """A sum of weighted outer products. Few vectors at a time are gathered into one product."""

    def __init__(self, length: int) -> None:
        self._total = np.zeros((length, length))
        self._waiting: list[Array] = []
        self._count = 0

    def add(self, weights: Array, vectors: Array) -> None:
        """Add those of the vectors along the last axis."""
        self._waiting.append((np.sqrt(weights)[..., None] * vectors).reshape(-1, len(self._total)))
        self._count += len(self._waiting[-1])
        if self._count >= _MANY_VECTORS:
            self._multiply()

    def add_matrix(self, matrix: Array) -> None:
        """Add a sum that is formed already."""
        self._total += matrix

    def total(self) -> Array:
        """Give the sum."""
        if self._waiting:
            self._multiply()
        return self._total

    def _multiply(self) -> None:
        weighted = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
        if weighted.shape[1] > _WIDE:
            weighted[np.abs(weighted) < _UNDERFLOWS] = 0
        self._total += weighted.T @ weighted
        self._waiting, self._count = [], 0


def gram(weights: Array, vectors: Array) -> Array:
    """Sum the outer products of the vectors along the last axis, with weights."""
    products = GramSum(vectors.shape[-1])
    products.add(weights, vectors)
    return products.total()


def cholesky_solver(hessian: Array, size: Array) -> Callable[[Array], Array] | None:
    """Factor by Cholesky, which is ten times faster than the spectrum, if that is safe."""
    from scipy.linalg import lapack  # slow to import, and small problems never need it

    scale = _scale(hessian, size)
    scaled = hessian / scale / scale[:, None]
    factor, failed = lapack.dpotrf(scaled)
    norm = max(np.abs(scaled).sum(axis=0).max(), 1)
    if failed or lapack.dpocon(factor, norm)[0] < _WELL_CONDITIONED:
        return None
    return lambda right: np.asarray(lapack.dpotrs(factor, right / scale)[0] / scale)


def _scale(hessian: Array, size: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(hessian.diagonal()) + _LEAST_DIAGONAL * size))
