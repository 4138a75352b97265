"""A problem as a CVXPY program, and the ways to solve one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.ascent.game import Answer, audited
from kelly_cvx.ascent.maximise import maximise, require
from kelly_cvx.audit.certificate import affordable
from kelly_cvx.errors import ConvergenceError, InfeasibleError
from kelly_cvx.model.base import Array, log
from kelly_cvx.model.flow import Field, Sweep
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Certificate, Stats
from kelly_cvx.model.stack import select
from kelly_cvx.model.strategy import Strategy
from kelly_cvx.primal import conic, portfolio, verify
from kelly_cvx.primal.forms import FORMS, Cells, Form, Knowledge
from kelly_cvx.primal.polish import Polish


class ConicProgram:
    """One of the two forms, with a problem's constraints."""

    def __init__(self, instance: Instance, name: str) -> None:
        self.instance, self.name, self.cells = instance, name, Cells(instance)
        self.form, self.knowledge, self.problem = self._build()

    def _build(self) -> tuple[Form, Knowledge, Any]:
        form = FORMS[self.name](self.cells)
        knowledge = Knowledge(self.instance, self.cells.moments(form), form.variable)
        return (
            form,
            knowledge,
            cp.Problem(cp.Minimize(form.divergence), form.flow + knowledge.constraints),
        )

    def table(self, layer: int) -> Any:
        """Give a round's part of the variable as a full table, zero where nothing can occur."""
        cells, stack = self.cells, self.cells.stack
        shape, places = stack.flow.node_axes(layer)
        entries = np.flatnonzero(cells.round == layer)
        x, node = np.divmod(cells.index[entries], stack.nodes)
        position = places[node - stack.starts[layer]] * stack.outcomes + x
        scatter = select(position, math.prod(shape) * stack.outcomes).T @ select(
            entries, cells.count
        )
        if self.name == "occupancy":
            scatter = scatter / stack.flow.weights[layer]
        return cp.reshape(scatter @ self.form.variable, (*shape, stack.outcomes), order="C")

    @cached_property
    def epigraph(self) -> Any:
        """The program with its objective moved into a constraint.

        CVXPY reports an objective's value at the solver's point, where an entry of -1e-12 makes a
        relative entropy infinite. A linear objective has no such edge.
        """
        growth = cp.Variable(name="growth")
        rows = [*self.problem.constraints, self.form.divergence <= growth]
        return cp.Problem(cp.Minimize(growth), rows)

    def solve(self, solver: Any, tol: float) -> tuple[Answer, Stats]:
        """Solve, polish from the solver's multipliers, and hold the answer to the program."""
        outcome = conic.run(self.problem, solver)
        knowledge, flow = self.knowledge, self.instance.flow
        start = None if outcome.value is None else knowledge.theta()
        answer = maximise(self.cells.polish, self.instance, tol, start)
        prices = knowledge.by_constraint(answer.theta * knowledge.size)
        bound = verify.solvers_bound(
            self.problem, outcome, list(zip(knowledge.constraints, prices))
        )

        # The tables may miss a constraint by as much as the audit found that their law does.
        moments, magnitudes = self.instance.features.measure(flow, answer.mass)
        miss = np.abs(moments - self.instance.region.nearest(moments))
        slack = (miss + verify.ROUNDING * magnitudes) / knowledge.size + verify.ROUNDING
        assert answer.log_prices is not None
        self._assign(answer.law, answer.log_prices)
        allowed = [*self._rounding(), *knowledge.by_constraint(slack)]
        growth, gap = answer.certificate.lower, answer.certificate.gap
        error = gap + verify.ROUNDING * (flow.market._weight + abs(growth))
        verify.require_optimal(self.problem, allowed, growth, error, bound)
        return answer, self._stats(outcome, polished=True)

    def lagrangian(self, theta: Array, solver: Any) -> tuple[Sweep, Strategy, Array, Stats]:
        """Minimise divergence - θ·moments. Give the values, the bets and the moments."""
        cells = self.cells
        earned = (cells.moments(self.form).T @ theta) @ self.form.variable
        problem = cp.Problem(cp.Minimize(self.form.divergence - earned), self.form.flow)
        outcome = conic.run(problem, solver)
        bound = verify.solvers_bound(problem, outcome, [])
        point = cells.polish.evaluate(self.instance, theta, 0.0)
        sweep, strategy = cells.polish.bets(self.instance, theta, point)

        self._assign(point.law, affordable(self.instance, cells.stack.split(point.log_prices)))
        scale = self.instance.flow.market._weight + np.abs(theta) @ point.magnitudes
        error = verify.ROUNDING * (scale + abs(sweep.total))
        verify.require_optimal(problem, self._rounding(), -sweep.total, error, bound)
        return sweep, strategy, point.moments, self._stats(outcome, polished=True)

    def _assign(self, law: Field, log_prices: Field) -> None:
        """Set the program's variables to a law and its prices."""
        cells, table = self.cells, self._table_of(law)
        self.form.variable.value = table
        if cells.holding:
            node_mass = cells.sum_over_x.T @ (cells.sum_over_x @ table)
            share = np.exp(cells.stack.join(log_prices).ravel()[cells.index] - cells.log_q)
            self.form.reference.value = np.maximum(node_mass * share, np.finfo(float).tiny)

    def _table_of(self, law: Field) -> Array:
        """Give the value that the variable takes under a law."""
        cells, flow = self.cells, self.instance.flow
        if self.name == "primal":  # Equation 8
            return np.exp(cells.along_paths(log(cells.stack.join(law).ravel()[cells.index])))
        mass = flow.forward(law)
        weighted = [weight * mass.cells(i) for i, weight in enumerate(flow.weights)]
        return np.asarray(cells.stack.join(weighted).ravel()[cells.index])

    def _rounding(self) -> list[float]:
        """Give how far exact tables may miss each of the form's own constraints."""
        return [verify.ROUNDING * self.form.variable.value.max()] * len(self.form.flow)

    def solve_with(self, extra: Sequence[Any], solver: Any, tol: float) -> tuple[Answer, Stats]:
        """Solve under further CVXPY constraints, which the polish knows nothing of.

        They are put on a copy of the variable. The multiplier of "copy == variable" is then the
        reward that they add to each cell, and the bets at that reward are far more accurate than
        the solver's tables. A second solve finds those bets' worst case.
        """
        cells, variable = self.cells, self.form.variable
        plain, _ = self.solve(solver, min(tol, 1e-9))
        form, knowledge, problem = self._build()
        link = form.variable == variable
        outcome = conic.run(
            cp.Problem(problem.objective, [*problem.constraints, link, *extra]), solver, tight=True
        )
        if outcome.status.startswith(cp.INFEASIBLE):
            raise InfeasibleError(
                "no law meets the extra constraints together with the problem's own, "
                f"according to {outcome.solver}"
            )
        own = all(other is variable for constraint in extra for other in constraint.variables())
        if own and self._violation(plain.law, extra) <= 1e-12:
            return plain, self._stats(outcome, polished=True)
        if outcome.value is None:
            raise ConvergenceError(
                f"{outcome.solver} ended with {outcome.status!r}: try another solver"
            )

        instance, theta = plain.instance, knowledge.theta()
        law = cells.stack.law(self._over_cells(form.variable.value * form.weight))
        polish = Polish(instance, cells.stack, self._over_cells(-link.dual_value / form.weight))
        point = polish.evaluate(instance, theta, 0.0)
        sweep, strategy = polish.bets(instance, theta, point)
        prices = cells.stack.join(instance.flow.log_q)
        if (held := polish.holding(prices)).any():
            worth = log(cells.stack.join(law)[:, held].T)
            prices[:, held] = portfolio.optimise(polish.payoffs(held), worth, 0.0).log_prices.T
        answer = audited(self.instance, theta, sweep, strategy, law, cells.stack.split(prices))
        upper, residual = (
            answer.certificate.upper,
            max(answer.certificate.residual, self._violation(law, extra)),
        )
        lower = self._worst_case(strategy, extra, solver)
        certificate = Certificate(lower, max(upper, lower), abs(upper - lower), residual)
        answer = replace(answer, instance=instance, certificate=certificate)
        require(answer, tol, "Extra constraints rule out the polish: raise tol to accept that")
        return answer, self._stats(outcome, polished=False)

    def _over_cells(self, values: Array) -> Array:
        full = np.zeros(self.instance.flow.cells)
        full[self.cells.index] = values
        return full

    def _violation(self, law: list[Array], extra: Sequence[Any]) -> float:
        self.form.variable.value = self._table_of(law)
        worst = np.max([np.max(verify.violation(constraint)) for constraint in extra])
        return float(np.nan_to_num(worst, nan=np.inf))

    def _worst_case(self, strategy: Strategy, extra: Sequence[Any], solver: Any) -> float:
        paid = self.cells.stack.join(list(strategy._log_payouts(self.instance.flow))).ravel()[
            self.cells.index
        ]
        # A bet is zero only where the problem's own constraints were proved to allow no mass.
        growth = (np.where(paid > -np.inf, paid, 0.0) * self.form.weight) @ self.form.variable
        worst = cp.Problem(cp.Minimize(growth), [*self.problem.constraints, *extra])
        value = conic.run(worst, solver, tight=True).value
        return -np.inf if value is None else value

    def _stats(self, outcome: conic.Outcome, *, polished: bool) -> Stats:
        return Stats(
            self.name,
            solver=outcome.solver,
            conic_status=outcome.status,
            conic_growth=outcome.value,
            polished=polished,
            rescued=outcome.value is None,
        )
