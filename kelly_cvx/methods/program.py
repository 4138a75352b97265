"""Hand the CVXPY program over, to read or to extend."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.ascent.objective import Fit
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import choice
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, FIRST_ORDER_TOL, TOL, conic_instance, select, tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.model.problem import Problem, compiled_problem
from kelly_cvx.results.answer import Answer
from kelly_cvx.results.solution import Solution

if TYPE_CHECKING:
    import cvxpy as cp

    from kelly_cvx.primal.bettor import BettorProgram
    from kelly_cvx.primal.conic import SolverReport
    from kelly_cvx.primal.program import ConicProgram

SIDES = ("adversary", "bettor")


class Program(Printable):
    """One side of a problem as a CVXPY program, made by :func:`to_cvxpy`."""

    def __init__(self, problem: Problem, form: str, side: str, max_cells: int | None) -> None:
        self._problem, self._form, self._side = problem, form, side
        self._instance = conic_instance(problem.compiled, form, max_cells)

    @cached_property
    def _adversary(self) -> "ConicProgram":
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        if self._side != "adversary":
            raise ModelError("the bettor's program has stakes: for tables, use side='adversary'")
        return ConicProgram(self._instance, self._form)

    @cached_property
    def _bettor(self) -> "BettorProgram":
        from kelly_cvx.primal.bettor import BettorProgram

        if self._side != "bettor":
            raise ModelError("the adversary's program has tables: for stakes, use side='bettor'")
        return BettorProgram(self._instance, self._problem.compiled.drawdown)

    @property
    def problem(self) -> "cp.Problem":
        """The ``cvxpy.Problem``. Its optimal value is the growth."""
        return self._bettor.problem if self._side == "bettor" else self._adversary.epigraph

    @cached_property
    def tables(self) -> "tuple[cp.Expression, ...]":
        """The adversary's variables: one CVXPY expression a round, zero where nothing can occur.

        For ``"primal"`` it is P(x^t‖y^t), with the axes ``y0 x0 y1 x1 ...``. For ``"occupancy"``
        it is the joint probability with the axes ``y x``, after ``x_prev`` if anything reads it.
        """
        cells, variable = self._adversary.cells, self._adversary.form.variable
        return tuple(cells.table(variable, t) for t in range(len(self._instance.flow)))

    @cached_property
    def stakes(self) -> "tuple[cp.Expression, ...]":
        """The bettor's variables: one CVXPY expression a round, with the axes of :attr:`tables`.

        With a payoff matrix the last axis runs over the assets. What is not staked is cash.
        """
        return tuple(map(self._bettor.table, range(len(self._instance.flow))))

    def solve(
        self, extra_constraints: Any = (), *, tol: float | None = None, solver: str | None = None
    ) -> Solution:
        """Solve, polish and certify, under any further DCP constraints on this side's variables.

        Extra constraints that bind rule out the polish. The answer is then certified to ``tol``,
        by default 1e-7, and its ``notes`` say what that rests on.
        """
        started, given = time.perf_counter(), extra_constraints
        extra = list(given) if isinstance(given, Iterable) else [given]
        for i, constraint in enumerate(extra):
            _require_convex(constraint, f"extra_constraints[{i}]")
        bettor = self._side == "bettor"
        own = self._bettor.stakes if bettor else self._adversary.form.variable
        if extra and not any(variable is own for row in extra for variable in row.variables()):
            name = "stakes" if bettor else "tables"
            raise ModelError(f"extra_constraints do not involve this program's {name}")
        with explained(self._problem):
            fit, said, polished = self._solved(extra, tol, solver)
        stats = report.conic_stats(self._form, said, polished=polished)
        stats = replace(stats, seconds=time.perf_counter() - started)
        cautious = bettor and not polished and self._bettor.drawdown_binds
        return report.solution(
            self._problem, fit, stats, bettors=bettor, extended=bool(extra), drawdown_binds=cautious
        )

    def _solved(
        self, extra: "list[cp.Constraint]", tol: float | None, solver: str | None
    ) -> "tuple[Fit[Answer], SolverReport, bool]":
        from kelly_cvx.methods.staking import solve_limited, solve_plain
        from kelly_cvx.primal.extended import solve_extended

        plain = not extra and self._problem.compiled.drawdown is None
        accuracy = tolerance(tol, TOL if plain else FIRST_ORDER_TOL)
        if self._side == "bettor" and plain:
            return *solve_plain(self._bettor, solver, accuracy), True
        if self._side == "bettor":
            return solve_limited(self._problem, self._bettor, extra, solver, accuracy)
        if plain:
            return *self._adversary.solve(solver, accuracy), True
        return solve_extended(self._adversary, extra, solver, accuracy)

    def _summary(self) -> Summary:
        cells = (self._bettor if self._side == "bettor" else self._adversary).cells
        facts = [("form", self._form), ("side", self._side), ("cells", f"{cells.count:,}")]
        return Summary("Program", [*facts, ("constraints", len(self._problem.constraints))])


def _require_convex(constraint: Any, argument: str) -> None:
    import cvxpy as cp

    if not isinstance(constraint, cp.Constraint) or not constraint.is_dcp():
        raise ModelError(f"{argument} is not a CVXPY constraint that is DCP")
    if cp.Problem(cp.Minimize(0), [constraint]).is_mixed_integer():
        raise ModelError(f"{argument} has an integer variable, so it is not convex")
    if any(np.isnan(constant.value.sum()) for constant in constraint.constants()):
        raise ModelError(f"{argument} holds NaN")


def to_cvxpy(
    problem: Problem, form: str = "primal", side: str = "adversary", *, max_cells: int | None = None
) -> Program:
    """Write a problem as a CVXPY program.

    Parameters
    ----------
    problem : Problem
    form : {"primal", "occupancy"}
        Over all histories, as in Equation 12, or over Markov states.
    side : {"adversary", "bettor"}
        The adversary minimises a divergence over its ``tables``. The bettor maximises a guarantee
        over its ``stakes``. The two have one value.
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
    choice(side, "side", SIDES)
    if compiled_problem(problem).drawdown and side == "adversary":
        raise ModelError("a drawdown limit has a program only on one side: give side='bettor'")
    return Program(problem, select(problem.compiled, form), side, max_cells)
