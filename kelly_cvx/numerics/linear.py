"""Solve linear systems over the nodes of one layer, by whichever way suits their number."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import bicgstab, splu

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import DIRECT_NODES, Sparse, fastest

_EXACT = 1e-14  # a relative residual that is down to rounding
_KRYLOV_STEPS = 2000


def solver(system: Sparse) -> Callable[[Array], Array]:
    """Prepare to solve a sparse system for any right-hand sides."""
    if isinstance(stored := fastest(system), np.ndarray):
        return partial(lu_solve, lu_factor(stored), check_finite=False)
    if system.shape[0] <= DIRECT_NODES:
        return _factored(system)
    return partial(_iterate, system.tocsr())


def _factored(system: Sparse) -> Callable[[Array], Array]:
    # A chain's factors have narrow supernodes, for which SuperLU's blocking only costs time.
    return splu(system.tocsc(), "MMD_AT_PLUS_A", relax=1, panel_size=2).solve


def _iterate(system: Sparse, right: Array) -> Array:
    """Take Krylov steps. A chain that mixes too slowly for them has factors that stay sparse."""
    if right.ndim == 2:
        return np.column_stack([_iterate(system, column) for column in right.T])
    scale = np.abs(right).max() or 1.0
    # SciPy's shadow vector is the first residual, and a single spike there would break down.
    start = np.sin(np.arange(len(right)) ** 2.0) / len(right)
    answer, _ = bicgstab(system, right / scale, x0=start, rtol=_EXACT / 10, maxiter=_KRYLOV_STEPS)
    if np.abs(system @ answer - right / scale).sum() <= _EXACT * np.abs(answer).sum():
        return np.asarray(scale * answer)
    return _factored(system)(right)
