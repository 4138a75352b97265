"""Solve the bettor's program. Whatever a conic solver says, the guarantee comes from the audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.ascent.objective import Fit
from kelly_cvx.audit.certificate import Certificate
from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.books.drawdown import ROUNDING
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.methods.choice import TOL
from kelly_cvx.methods.risk import excess_risk
from kelly_cvx.methods.worst import least_on
from kelly_cvx.model.problem import Problem
from kelly_cvx.primal import verify
from kelly_cvx.primal.bettor import BettorProgram
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.polish import Polish
from kelly_cvx.results.answer import Answer

_SLACK = 1e-12  # extra constraints that the plain answer misses by less do not bind
_SOLVERS_ERROR = 1e-4  # per round: a solver that claims the optimum is no further from it
_SHRINKS = (0.0, *10.0 ** np.arange(-9, 1))  # shares of the stakes that may be given up for safety


def solve_plain(
    program: BettorProgram, solver: Any, tol: float
) -> tuple[Fit[Answer], SolverReport]:
    """Solve, polish from the solver's multipliers, and hold the two values together."""
    instance, said = program.cells.instance, program.run([], solver, tight=False)
    start = None if said.value is None else instance.knowledge.admissible(program.loss.theta())
    fit = maximise(Polish(program.cells), instance, tol, start)
    growth = fit.result.certificate.lower

    def disagrees(said: SolverReport) -> bool:
        error = _SOLVERS_ERROR * max(instance.weight, abs(growth))
        return said.status == cp.OPTIMAL and abs((said.value or 0.0) - growth) > error

    if disagrees(said) and disagrees(said := program.run([], solver, tight=True)):
        verify.mismatch(f"the conic solver reached {said.value:.12g}, not {growth:.12g}")
    return fit, said


def solve_limited(
    problem: Problem,
    program: BettorProgram,
    extra: Sequence[cp.Constraint],
    solver: Any,
    tol: float,
) -> tuple[Fit[Answer], SolverReport, bool]:
    """Solve under extra constraints or a drawdown limit. Tell also whether that is polished."""
    drawdown, instance = problem.compiled.drawdown, program.cells.instance
    plain = maximise(Polish(program.cells), instance, min(tol, TOL))
    risk = partial(excess_risk, problem, instance)
    on_stakes_alone = all(other is program.stakes for row in extra for other in row.variables())
    slack = on_stakes_alone and program.violation(plain.result.bets, extra) <= _SLACK
    said = program.run(extra, solver, tight=True)
    if slack and risk(plain.result.bets) <= ROUNDING:
        return plain, said, True
    if said.status.startswith(cp.INFEASIBLE):
        if drawdown and not extra:
            raise drawdown.out_of_reach()
        raise ModelError(
            "no stakes meet the extra constraints together with the problem's own limits, without "
            f"risking everything, according to {said.solver}"
        )
    if said.value is None:
        raise ConvergenceError(f"{said.solver} ended with {said.status!r}: try another solver")

    upper, residual = (said.value, 0.0) if extra else program.upper()
    found = program.bets(plain.result.bets, unhedged=not extra)
    for shrink in _SHRINKS if program.book.may_abstain else _SHRINKS[:1]:
        bets = [Bets.of((1 - shrink) * b.stakes, shrink + (1 - shrink) * b.cash) for b in found]
        if risk(bets) <= ROUNDING:
            break
    else:
        raise ConvergenceError(
            f"{said.solver}'s stakes break the drawdown limit: try another solver"
        )
    worst = least_on(instance, list(log_payouts(instance.book, bets)), TOL)
    lower = worst.certificate.lower
    residual = max(residual, worst.certificate.residual, program.violation(bets, extra))
    certificate = Certificate(lower, max(upper, lower), abs(upper - lower), residual)
    theta = program.multipliers() if drawdown else worst.theta
    values = Polish(program.cells).evaluate(worst.instance, theta, 0.0)
    answer = replace(
        plain.result,
        instance=worst.instance,
        theta=theta,
        mass=worst.mass,
        certificate=certificate,
        sweep=values.sweep,
        bets=bets,
    )
    answer.require(tol, "These limits rule out the polish: raise tol to accept that")
    return Fit(answer), said, False
