"""Solve one of the two forms: by a conic solver, then by the polish, and then compare the two.

The solver's tables are too rough to stake on, so the bets come from the polish, which starts at the
solver's multipliers. ``verify`` then holds the polished tables to the CVXPY program.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.ascent.objective import Fit
from kelly_cvx.audit.certificate import affordable
from kelly_cvx.audit.miss import Miss
from kelly_cvx.flow.layers import Field
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.primal import conic, verify
from kelly_cvx.primal.auxiliary import Point
from kelly_cvx.primal.cells import Cells, TreeCells
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.equation_12 import equation_12
from kelly_cvx.primal.expressions import evaluated
from kelly_cvx.primal.form import Form
from kelly_cvx.primal.occupancy import occupancy
from kelly_cvx.primal.polish import Conditions, Polish
from kelly_cvx.results.answer import Answer

FORMS: dict[str, tuple[type[Cells], Callable[[Any], Form]]] = {
    "primal": (TreeCells, equation_12),
    "occupancy": (Cells, occupancy),
}


class ConicProgram:
    """A problem as a CVXPY program."""

    def __init__(self, instance: Instance, name: str) -> None:
        layout, self._write = FORMS[name]
        self.instance, self.name = instance, name
        self.cells = layout(instance)
        self.form = self.write()

    def write(self) -> Form:
        """Write the form out, on a new variable."""
        return self._write(self.cells)

    @cached_property
    def epigraph(self) -> cp.Problem:
        """The program with its objective moved into a constraint.

        CVXPY reports an objective's value at the solver's point, where an entry of -1e-12 makes a
        relative entropy infinite. A linear objective has no such edge.
        """
        growth = cp.Variable(name="growth")
        return cp.Problem(
            cp.Minimize(growth), [*self.form.constraints, self.form.divergence <= growth]
        )

    def solve(self, solver: Any, tol: float) -> tuple[Fit[Answer], SolverReport]:
        """Solve, polish from the solver's multipliers, and hold the answer to the program."""
        instance, knowledge = self.instance, self.form.knowledge
        problem = cp.Problem(cp.Minimize(self.form.divergence), self.form.constraints)
        said = conic.run(problem, solver)
        start = None if said.value is None else knowledge.theta()
        fit = maximise(Polish(self.cells), instance, tol, start)
        answer = fit.result

        multipliers = knowledge.by_constraint(answer.theta * knowledge.scale)
        bound = verify.solvers_bound(problem, said, list(zip(knowledge.constraints, multipliers)))
        self._assign(answer.mass.law, answer.log_prices)
        # The tables may miss a constraint by as much as the audit found that their law does.
        moments, magnitudes = instance.features.measure(instance.flow, answer.mass)
        miss = np.abs(Miss.of(instance, moments).rows) + verify.AGREEMENT * magnitudes
        allowed = knowledge.by_constraint(miss / knowledge.scale + verify.AGREEMENT)
        growth = answer.certificate.lower
        error = answer.certificate.gap + verify.AGREEMENT * (instance.weight + abs(growth))
        verify.require_optimal(problem, self._rounding() + allowed, growth, error, bound)
        return fit, said

    def lagrangian(self, theta: Array, solver: Any) -> tuple[Conditions, SolverReport]:
        """Minimise divergence - θ·moments in the same three steps."""
        instance, form = self.instance, self.form
        earned = (self.cells.expected_features.T @ theta) @ form.variable
        for row, deviation in form.knowledge.deviations.items():
            earned += theta[row] * deviation.expression
        problem = cp.Problem(cp.Minimize(form.divergence - earned), form.structure)
        said = conic.run(problem, solver)
        polished = Polish(self.cells).evaluate(instance, theta, 0.0)

        if math.isinf(polished.total):
            return polished, said
        bound = verify.solvers_bound(problem, said, [])
        self._assign(polished.law, affordable(instance, polished.log_prices))
        size = instance.weight + np.abs(theta) @ polished.magnitudes + abs(polished.total)
        verify.require_optimal(
            problem, self._rounding(), -polished.total, verify.AGREEMENT * size, bound
        )
        return polished, said

    def _assign(self, law: Field, log_prices: Field) -> None:
        """Set the program's variables to a law and its prices."""
        self.form.assign(Point(self.cells.under(law), law, log_prices))

    def _rounding(self) -> list[Array]:
        """Give how far exact tables may miss each of the form's own constraints."""
        return [verify.AGREEMENT * evaluated(self.form.variable).max()] * len(self.form.structure)
