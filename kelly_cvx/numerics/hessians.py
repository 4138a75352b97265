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


def gram(weights: Array, vectors: Array) -> Array:
    """Sum the outer products of the vectors along the last axis, with weights."""
    weighted = (np.sqrt(weights)[..., None] * vectors).reshape(-1, vectors.shape[-1])
    if weighted.shape[1] > _WIDE:
        weighted[np.abs(weighted) < _UNDERFLOWS] = 0
    return np.asarray(weighted.T @ weighted)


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
