"""Hand the CVXPY program over, to read or to extend."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from kelly_cvx.errors import ModelError
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, conic_instance, select, tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.model.base import choice
from kelly_cvx.model.display import Printable, Sheet
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.solution import Solution


class Program(Printable):
    """A problem as a CVXPY program, made by :func:`to_cvxpy`."""

    def __init__(self, instance: Instance, form: str) -> None:
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        self._conic = ConicProgram(instance, form)

    @property
    def problem(self) -> Any:
        """The ``cvxpy.Problem``. Its optimal value is the growth."""
        return self._conic.epigraph

    @cached_property
    def tables(self) -> tuple[Any, ...]:
        """One CVXPY expression a round, which is zero where nothing can occur.

        For ``"primal"`` it is P(x^t‖y^t), with the axes ``y0 x0 y1 x1 ...``. For ``"occupancy"``
        it is the joint probability with the axes ``y x``, after ``x_prev`` if anything reads it.
        """
        return tuple(map(self._conic.table, range(len(self._conic.instance.flow))))

    def solve(
        self, extra_constraints: Any = (), *, tol: float | None = None, solver: str | None = None
    ) -> Solution:
        """Solve, polish and certify, under any further DCP constraints on :attr:`tables`.

        Extra constraints that bind rule out the polish. The answer is then certified to ``tol``,
        by default 1e-7, by a second conic solve, and its ``notes`` give its accuracy.
        """
        import cvxpy as cp

        started, given = time.perf_counter(), extra_constraints
        extra = list(given) if isinstance(given, Iterable) else [given]
        for i, constraint in enumerate(extra):
            if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
                raise ModelError(f"extra_constraints[{i}] is not a CVXPY constraint that is DCP")
        if extra and not any(v is self._conic.form.variable for c in extra for v in c.variables()):
            raise ModelError("extra_constraints do not involve this program's tables")
        with explained():
            if extra:
                answer, stats = self._conic.solve_with(extra, solver, tolerance(tol, 1e-7))
            else:
                answer, stats = self._conic.solve(solver, tolerance(tol, 1e-9))
        return report.solution(answer, replace(stats, seconds=time.perf_counter() - started))

    def _sheet(self) -> Sheet:
        facts = [("form", self._conic.name), ("cells", f"{self._conic.cells.count:,}")]
        return Sheet(
            "Program", [*facts, ("constraints", len(self._conic.instance.problem.constraints))]
        )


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
    return Program(conic_instance(problem, select(problem, form), max_cells), form)
