"""Solve the bettor's program. Whatever a conic solver says, the guarantee comes from the audit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.ascent.objective import Fit
from kelly_cvx.audit.allowed import require_affordable
from kelly_cvx.audit.certificate import Audited, from_solver
from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.books.drawdown import ROUNDING
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.methods.choice import TOL
from kelly_cvx.methods.risk import excess_risk
from kelly_cvx.methods.worst import least_on
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.primal import verify
from kelly_cvx.primal.bettor import BettorProgram
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.drawdown_steps import refined
from kelly_cvx.primal.expressions import evaluated
from kelly_cvx.primal.polish import Polish
from kelly_cvx.results.answer import Answer
from kelly_cvx.results.solution import CONIC_ERROR

_SLACK = 1e-12  # extra constraints that the plain answer misses by less do not bind
_RELATIVE_GAP = (
    1e-7  # a larger share of the growth may hide a poor stake, so the stakes are refined
)
_LEAST_SIZE = 1e-9  # of the log payouts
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
        error = CONIC_ERROR * max(instance.weight, abs(growth))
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
    on_stakes_alone = all(other is program.stakes for row in extra for other in row.variables())
    slack = on_stakes_alone and program.violation(plain.result.bets, extra) <= _SLACK
    said = program.run(extra, solver, tight=True)
    if slack and excess_risk(problem, instance, plain.result.bets) <= ROUNDING:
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
    stakes, theta = evaluated(program.stakes), program.multipliers() if drawdown else None
    bets, worst = _safe_bets(problem, program, stakes, plain.result.bets, unhedged=not extra)
    if drawdown and not extra and upper - worst.certificate.lower > _RELATIVE_GAP * abs(upper):
        paid = np.hstack(list(log_payouts(instance.book, plain.result.bets)))
        size = float(np.clip(np.abs(paid).max(), _LEAST_SIZE, 1.0))
        if better := refined(program, drawdown.exponent, size, solver):
            found = _safe_bets(problem, program, better.stakes, plain.result.bets, unhedged=True)
            if found[1].certificate.upper >= worst.certificate.lower:
                (bets, worst), theta = found, better.theta
    lower, theta = worst.certificate.lower, worst.theta if theta is None else theta
    residual = max(residual, worst.certificate.residual, program.violation(bets, extra))
    certificate = from_solver(lower, upper, residual, instance.weight)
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


def _safe_bets(
    problem: Problem,
    program: BettorProgram,
    stakes: Array,
    elsewhere: list[Bets],
    *,
    unhedged: bool,
) -> tuple[list[Bets], Audited]:
    """Scale a solver's stakes down until they meet any drawdown limit, and audit them."""
    instance, found = program.cells.instance, program.bets(stakes, elsewhere, unhedged=unhedged)
    for shrink in _SHRINKS if program.book.may_abstain else _SHRINKS[:1]:
        bets = [Bets.of((1 - shrink) * b.stakes, shrink + (1 - shrink) * b.cash) for b in found]
        if excess_risk(problem, instance, bets) <= ROUNDING:
            require_affordable(instance.offer, instance.book, bets)
            return bets, least_on(instance, list(log_payouts(instance.book, bets)), TOL)
    raise ConvergenceError("the conic solver's stakes break the drawdown limit: try another solver")
