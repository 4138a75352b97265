"""Fit the multipliers on the smallest flow that is exact for the answer."""

import math
from collections.abc import Callable

from kelly_cvx.ascent.objective import Fit, Result
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import Array


def on_settled_flow(
    problem: CompiledProblem,
    solve: Callable[[Instance, Array | None], Fit[Result]],
    depends: Dependence | None = None,
    patience: float = math.inf,
) -> Fit[Result]:
    """Solve on ever deeper folds, each from the last multipliers. See ``Layouts.search``."""
    start, layouts = None, problem.market.layouts
    depends = problem.depends | (depends or Dependence())
    if decoupled := layouts.decoupled(depends):
        return solve(problem.on(decoupled), None)

    def attempt(flow: Flow) -> tuple[Fit[Result] | None, bool] | None:
        nonlocal start
        if not flow.settled(flow.implied):
            return None
        try:
            fit = solve(problem.on(flow), start)
        except ConvergenceError:
            if flow.exact:
                raise
            return None, False
        start = fit.result.theta
        return fit, fit.result.settled

    fit = layouts.search(depends, attempt, patience)
    assert fit is not None
    return fit
