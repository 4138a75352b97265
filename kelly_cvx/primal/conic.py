"""Run a conic solver, and report what it said without believing it."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from kelly_cvx.errors import ModelError

_SOLVERS = ("CLARABEL", "SCS", "ECOS", "MOSEK")  # the first two come with the package
# The polish refines the answer, so Clarabel need not refine each of its own steps. Staying a little
# further from the edge of the exponential cones saves it a third of them on a book with a margin.
QUICK = {"iterative_refinement_enable": False, "max_step_fraction": 0.9}
# Yet shorter steps are several times slower, but keep it from stalling on the exponential cones.
_CAUTIOUS = {
    "max_step_fraction": 0.8,
    "min_switch_step_length": 1e-3,
    "min_terminate_step_length": 1e-6,
}
_TIGHT = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
_SCS = {"eps": 1e-6, "max_iters": 10_000}
_SCS_TIGHT = {"eps": 1e-9, "max_iters": 100_000}
_SCS_INTERRUPTED = -5  # SCS catches Ctrl-C itself, and reports it by this status


class SolverReport(NamedTuple):
    """A solver's own account. ``value`` is None unless it claims a solution."""

    solver: str
    status: str
    value: float | None


def solver_name(solver: Any) -> str:
    """Check the name of a solver."""
    name = "CLARABEL" if solver is None else str(solver).upper()
    if name not in _SOLVERS[:2] and not (name in _SOLVERS and name in cp.installed_solvers()):
        raise ModelError(
            f"solver is {solver!r}: it must be installed and have the exponential cone, as "
            f"{', '.join(_SOLVERS)} do"
        )
    return name


def run(problem: cp.Problem, solver: Any, *, tight: bool = False) -> SolverReport:
    """Solve a CVXPY problem. A failure is a status here, since the polish may yet succeed."""
    name = solver_name(solver)
    if name == "SCS":
        return _attempt(problem, name, _SCS_TIGHT if tight else _SCS)
    if name != "CLARABEL":
        return _attempt(problem, name, {})
    if not tight and (said := _attempt(problem, name, QUICK)).value is not None:
        return said
    return _attempt(problem, name, _CAUTIOUS | (_TIGHT if tight else {}))


def _attempt(problem: cp.Problem, name: str, options: dict[str, Any]) -> SolverReport:
    """Take the steps of ``Problem.solve`` one by one.

    That call warns of an inaccurate solution, which here is only a start for the polish, and a
    filter against the warning would act on every thread of the process.
    """
    options = dict(options)  # CVXPY edits them
    try:
        data, chain, inverse = problem.get_problem_data(
            name, canon_backend="SCIPY", solver_opts=options
        )
        raw = chain.solve_via_data(problem, data, solver_opts=options)
    except cp.SolverError:
        return SolverReport(name, cp.SOLVER_ERROR, None)
    if name == "SCS" and raw["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt
    with np.errstate(all="ignore"):  # a solver's point may lie just outside the objective's domain
        solution = chain.invert(raw, inverse)
        if solution.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            return SolverReport(name, solution.status, None)
        problem.unpack(solution)
    return SolverReport(name, solution.status, float(solution.opt_val))
