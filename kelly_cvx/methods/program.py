"""Hand the CVXPY program over, to read or to extend."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import choice
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, FIRST_ORDER_TOL, TOL, conic_instance, select, tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.model.problem import Problem, compiled_problem
from kelly_cvx.results.solution import Solution

if TYPE_CHECKING:
    import cvxpy as cp


class Program(Printable):
    """A problem as a CVXPY program, made by :func:`to_cvxpy`."""

    def __init__(self, problem: Problem, form: str, max_cells: int | None) -> None:
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        self._problem = problem
        self._conic = ConicProgram(conic_instance(problem.compiled, form, max_cells), form)

    @property
    def problem(self) -> "cp.Problem":
        """The ``cvxpy.Problem``. Its optimal value is the growth."""
        return self._conic.epigraph

    @cached_property
    def tables(self) -> "tuple[cp.Expression, ...]":
        """One CVXPY expression a round, which is zero where nothing can occur.

        For ``"primal"`` it is P(x^t‖y^t), with the axes ``y0 x0 y1 x1 ...``. For ``"occupancy"``
        it is the joint probability with the axes ``y x``, after ``x_prev`` if anything reads it.
        """
        cells, variable = self._conic.cells, self._conic.form.variable
        return tuple(cells.table(variable, t) for t in range(len(cells.stack.flow)))

    def solve(
        self, extra_constraints: Any = (), *, tol: float | None = None, solver: str | None = None
    ) -> Solution:
        """Solve, polish and certify, under any further DCP constraints on :attr:`tables`.

        Extra constraints that bind rule out the polish. The answer is then certified to ``tol``,
        by default 1e-7, by a second conic solve, and its ``notes`` give its accuracy.
        """
        import cvxpy as cp

        from kelly_cvx.primal.extended import solve_extended

        started, given = time.perf_counter(), extra_constraints
        extra = list(given) if isinstance(given, Iterable) else [given]
        for i, constraint in enumerate(extra):
            if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
                raise ModelError(f"extra_constraints[{i}] is not a CVXPY constraint that is DCP")
        if extra and not any(v is self._conic.form.variable for c in extra for v in c.variables()):
            raise ModelError("extra_constraints do not involve this program's tables")
        with explained(self._problem):
            if extra:
                fit, outcome, polished = solve_extended(
                    self._conic, extra, solver, tolerance(tol, FIRST_ORDER_TOL)
                )
            else:
                (fit, outcome), polished = self._conic.solve(solver, tolerance(tol, TOL)), True
        stats = report.conic_stats(self._conic.name, outcome, polished=polished)
        return report.solution(
            self._problem, fit, replace(stats, seconds=time.perf_counter() - started)
        )

    def _summary(self) -> Summary:
        facts = [("form", self._conic.name), ("cells", f"{self._conic.cells.count:,}")]
        return Summary("Program", [*facts, ("constraints", len(self._problem.constraints))])


def to_cvxpy(problem: Problem, form: str = "primal", *, max_cells: int | None = None) -> Program:
    """Write a problem as a CVXPY program.

    Parameters
    ----------
    problem : Problem
    form : {"primal", "occupancy"}
        Equation 12 over the causally conditioned tables, or the program over Markov masses.
    max_cells : int, optional
        As for :func:`solve`.

    Examples
    --------
    >>> program = kc.to_cvxpy(kc.Problem(kc.Market(2, horizon=2, odds=2)))
    >>> both_ones = program.tables[1][0, 1, 0, 1]
    >>> round(program.solve([both_ones >= 0.5]).growth, 6)
    0.143841
    """
    choice(form, "form", CONIC)
    return Program(problem, select(compiled_problem(problem), form), max_cells)
