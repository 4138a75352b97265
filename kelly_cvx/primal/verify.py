"""Hold a polished answer to the CVXPY program that it claims to solve.

The polish converges from any start, so by itself it would hide a wrong program. Three tests tie
the two together. The polished tables meet the program's constraints. The program's objective there
is the polished value. And the conic solver found no better point.

The first two evaluate CVXPY expressions, and so are exact. The third allows for an inaccurate
solver: a point that misses the constraints may undercut the minimum by what the misses are worth
at the multipliers, and a value above the minimum proves nothing.
"""

from collections.abc import Sequence
from typing import NoReturn

import cvxpy as cp
import numpy as np

from kelly_cvx.errors import ConvergenceError
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.expressions import evaluated

AGREEMENT = 1e-9
"""The relative difference allowed between two exact evaluations of one number."""
_SMALL_RESIDUAL = 1e-4  # a solver that misses a constraint by more has found no point at all
_MULTIPLIER_ERROR = 10  # the factor by which an inaccurate solver may understate a multiplier
_INSIDE_DOMAIN = 1e-14  # the least entry of a solver's point, so that its divergence is finite


def solvers_bound(
    problem: cp.Problem, said: SolverReport, known: Sequence[tuple[cp.Constraint, Array]]
) -> float:
    """Give an upper bound on the minimum, from the point that the solver has just left.

    ``known`` pairs some of the constraints with multipliers that are known better than the
    solver knows them.
    """
    if said.value is None:
        return -np.inf if said.status == cp.UNBOUNDED else np.inf
    for variable in problem.variables():
        variable.value = np.maximum(evaluated(variable), _INSIDE_DOMAIN)
    if max(np.max(violation(row)) for row in problem.constraints) > _SMALL_RESIDUAL:
        return np.inf
    multipliers = [*((row, _multipliers(row)) for row in problem.constraints), *known]
    worth = sum(float(np.abs(theta) @ violation(row)) for row, theta in multipliers)
    return float(evaluated(problem.objective.expr)) + _MULTIPLIER_ERROR * worth


def require_optimal(
    problem: cp.Problem, allowed: Sequence[Array | float], value: float, error: float, bound: float
) -> None:
    """Refuse the point that the variables hold, unless it solves the program.

    ``allowed`` is how far it may miss each constraint, ``value`` is its polished value to within
    ``error``, and ``bound`` is from :func:`solvers_bound`.
    """
    for row, limit in zip(problem.constraints, allowed, strict=True):
        if not (violation(row) <= limit).all():
            mismatch(f"its tables miss a constraint by {np.max(violation(row)):.1e}")
    objective = float(evaluated(problem.objective.expr))
    if not abs(objective - value) <= error:
        mismatch(f"the objective at its tables is {objective:.12g}, not {value:.12g}")
    if bound < value - error:
        mismatch(f"the conic solver reached {bound:.12g}, which is better than {value:.12g}")


def violation(constraint: cp.Constraint) -> Array:
    """Give how far the variables' values miss each row of a constraint."""
    with np.errstate(all="ignore"):
        return np.abs(np.ravel(constraint.residual))


def _multipliers(constraint: cp.Constraint) -> Array:
    dual = constraint.dual_value
    return np.ravel(dual[0] if isinstance(constraint, cp.SOC) else dual)


def mismatch(finding: str) -> NoReturn:
    """Raise the error for an answer and a program that disagree."""
    raise ConvergenceError(
        f"the polished answer does not solve the CVXPY program: {finding}. One of the two is "
        "wrong, which is a fault in kelly_cvx and not in the problem"
    )
