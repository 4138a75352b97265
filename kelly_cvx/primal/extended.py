"""Solve a program under further CVXPY constraints, which the polish knows nothing of.

They are put on a copy of the variable. The multiplier of "copy == variable" is then the reward that
they add to each cell, and the bets at that reward are far more accurate than the solver's tables. A
second solve finds those bets' worst case.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.ascent.objective import Fit
from kelly_cvx.audit.certificate import from_solver
from kelly_cvx.books.book import Bets, log_payouts
from kelly_cvx.errors import ConvergenceError, InfeasibleError, ModelError
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.primal import conic, verify
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.polish import Polish
from kelly_cvx.primal.program import ConicProgram
from kelly_cvx.results.answer import Answer

_PLAIN_TOL = 1e-9
_SLACK = 1e-12  # extra constraints that the plain answer misses by less do not bind


def solve_extended(
    program: ConicProgram, extra: Sequence[cp.Constraint], solver: Any, tol: float
) -> tuple[Fit[Answer], SolverReport, bool]:
    """Give the answer, the solver's account, and whether the answer is polished."""
    if program.instance.flow.bounds:
        raise ModelError(
            "extra constraints on the tables need known dynamics. Constrain statistics in the "
            "problem itself, or give dynamics= as one table"
        )
    plain, _ = program.solve(solver, min(tol, _PLAIN_TOL))
    variable, twin = program.form.variable, program.write()
    link = twin.variable == variable
    problem = cp.Problem(cp.Minimize(twin.divergence), [*twin.constraints, link, *extra])
    said = conic.run(problem, solver, tight=True)
    if said.status.startswith(cp.INFEASIBLE):
        raise InfeasibleError(
            "no law meets the extra constraints together with the problem's own, "
            f"according to {said.solver}"
        )
    on_tables_alone = all(other is variable for row in extra for other in row.variables())
    if on_tables_alone and _violation(program, plain.result.mass.law, extra) <= _SLACK:
        return plain, said, True
    if said.value is None:
        raise ConvergenceError(f"{said.solver} ended with {said.status!r}: try another solver")

    cells, theta = program.cells, twin.knowledge.theta()
    law = cells.stack.law(cells.padded(twin.variable.value * cells.to_mass))
    bonus = cells.padded(-link.dual_value / cells.to_mass)
    exact = Polish(cells, bonus).evaluate(plain.result.instance, theta, 0.0)
    log_prices = each(lambda book, p: book.prices(p), program.instance.book, law)
    answer = Answer.audit(program.instance, theta, exact.sweep, exact.bets(), law, log_prices)

    residual = max(answer.certificate.residual, _violation(program, law, extra))
    upper, lower = answer.certificate.upper, _worst_case(program, answer.bets, extra, solver)
    certificate = from_solver(lower, upper, residual, program.instance.weight, lower_too=True)
    answer = replace(answer, instance=plain.result.instance, certificate=certificate)
    answer.require(tol, "Extra constraints rule out the polish: raise tol to accept that")
    return Fit(answer), said, False


def _violation(program: ConicProgram, law: Field, extra: Sequence[cp.Constraint]) -> float:
    program.form.variable.value = program.cells.under(law)
    worst = np.max([np.max(verify.violation(constraint)) for constraint in extra])
    return float(np.nan_to_num(worst, nan=np.inf))


def _worst_case(
    program: ConicProgram, bets: list[Bets], extra: Sequence[cp.Constraint], solver: Any
) -> float:
    cells, form = program.cells, program.form
    paid = cells.flat(list(log_payouts(program.instance.book, bets)))
    # A bet is zero only where the problem's own constraints were proved to allow no mass.
    growth = (np.where(paid > -np.inf, paid, 0.0) * cells.to_mass) @ form.variable
    worst = cp.Problem(cp.Minimize(growth), [*form.constraints, *extra])
    value = conic.run(worst, solver, tight=True).value
    return -np.inf if value is None else value
