"""Pictures of the dual: its function, its two ascents, and what a multiplier means."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.display import text
from kelly_cvx.errors import InfeasibleError, ModelError
from kelly_cvx.inputs.labelled import Labelled
from kelly_cvx.inputs.scalars import instance_of, whole_number
from kelly_cvx.methods import lagrangian
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.problem import Problem, compiled_problem
from kelly_cvx.plot.style import ORANGE, canvas, finish, line, whole_ticks
from kelly_cvx.results.solution import Solution

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def dual_function(problem: Problem, constraint: int = 0, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the dual function along one multiplier, with the others at their best.

    It touches the primal value, which is the divergence of the worst-case law, from below.
    """
    solution = _solved(problem, constraint)
    features = problem.compiled.features
    scaled = solution.V.compiled.theta
    best = [(scaled / features.scale)[rows].sum(axis=0) for rows in problem.compiled.rows]
    row, centre = problem.compiled.rows[constraint][0, 0], best[constraint][0]
    thetas = centre + np.linspace(-1.25, 1.25, 61) * (abs(centre) or 1 / features.scale[row])
    if row in features.yardsticks:
        thetas = thetas[thetas <= 0]
    values = [
        lagrangian.dual_function(
            problem, [*best[:constraint], theta, *best[constraint + 1 :]]
        ).value
        for theta in thetas
    ]
    axes = canvas(ax)
    legend = {
        axes.plot(thetas, values, **line(0))[0]: "dual function g(θ)",
        axes.axhline(solution.certificate.upper, **line(1)): "primal value",
        axes.plot(centre, solution.certificate.lower, "o", color=ORANGE)[0]: "best multiplier",
    }
    name = text(problem.constraints[constraint].statistic.name)
    return finish(
        axes,
        f"multiplier θ (nats per unit of {name})",
        _growth(problem),
        legend,
        loc="lower center",
    )


def convergence(problem: Problem, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the residual of Algorithm 1 beside that of Newton's method, step by step."""
    compiled = compiled_problem(problem)
    if compiled.on(compiled.market.layouts.smallest(compiled.depends)).kinked:
        raise ModelError(
            "Algorithm 1 stakes everything: it needs odds that are fair, or cash=False"
        )
    traces = {
        "Newton (dual)": solve(problem, "dual").stats.trace,
        "Algorithm 1 (gradient)": solve(problem, "gradient").stats.trace,
    }
    axes, legend = canvas(ax), {}
    for i, (name, trace) in enumerate(traces.items()):
        residuals = np.maximum([step.residual for step in trace], np.finfo(float).eps)
        legend[
            axes.semilogy(residuals, marker="o" * (len(trace) < 30), markersize=4, **line(i))[0]
        ] = name
    whole_ticks(axes)
    return finish(
        axes,
        "step",
        "residual (share of a statistic's range, per round)",
        legend,
        loc="upper right",
    )


def sensitivity(
    problem: Problem, constraint: int = 0, bounds: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw growth against one constraint's bound, with its multiplier as the tangent.

    The bound that binds is moved over ``bounds``, or else over a range around it. An interval
    keeps its width.
    """
    solution = _solved(problem, constraint)
    known, slope = list(problem.constraints), float(np.squeeze(solution.multipliers[constraint]))
    given = known[constraint]
    at = float(given.upper[0] if slope < 0 or np.isinf(given.lower[0]) else given.lower[0])
    if bounds is None and given.statistic.yardstick and at:
        bounds = np.linspace(0, 2 * at, 41)
    elif bounds is None:
        row, features = problem.compiled.rows[constraint][0, 0], problem.compiled.features
        bounds = at + np.linspace(-0.25, 0.25, 41) * features.scale[row] * features.span[row]

    def growth(bound: float) -> float:
        if given.statistic.yardstick and bound < 0:
            return np.nan
        moved = given.compiled.rescaled(np.array([at - bound]), np.ones(1))
        known[constraint] = replace(given, compiled=moved)
        try:
            return solve(
                Problem(problem.market, known, drawdown=problem.drawdown)
            ).certificate.lower
        except InfeasibleError:
            return np.nan

    moved, axes, here = (
        Labelled.read(bounds, "bounds").array.ravel(),
        canvas(ax),
        solution.certificate.lower,
    )
    if len(moved) < 2 or not np.isfinite(moved).all():
        raise ModelError(f"bounds must be two or more finite numbers, not {bounds!r:.80}")
    ends = at + np.array([-0.3, 0.3]) * np.ptp(moved)
    legend = {
        axes.plot(moved, list(map(growth, moved)), **line(0))[0]: "guaranteed growth",
        axes.plot(ends, here + slope * (ends - at), **line(1))[0]: f"tangent, of slope {slope:.3g}",
        axes.plot(at, here, "o", color=ORANGE)[0]: "this problem",
    }
    return finish(axes, f"bound on {text(given.statistic.name)}", _growth(problem), legend)


def _solved(problem: Problem, constraint: int) -> Solution:
    instance_of(problem, "problem", Problem)
    if not problem.constraints:
        raise ModelError("the problem has no constraint to plot against")
    whole_number(constraint, "constraint", 0, len(problem.constraints) - 1)
    if problem.constraints[constraint].statistic.size > 1:
        raise ModelError(f"constraint {constraint} is a vector: plot one that has a single bound")
    solution = solve(problem)
    if not all(np.isfinite(multiplier).all() for multiplier in solution.multipliers):
        raise ModelError(
            "a multiplier is infinite, since a bound is at the edge of what is achievable"
        )
    return solution


def _growth(problem: Problem) -> str:
    return f"expected log growth (nats{' a round' * problem.compiled.market.process.long_run})"
