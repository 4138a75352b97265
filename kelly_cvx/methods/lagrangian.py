"""The dual function at given multipliers."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.ascent.domain import no_value
from kelly_cvx.audit.miss import Miss
from kelly_cvx.books.book import Bets
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.inputs.labelled import by_label, floats
from kelly_cvx.inputs.scalars import require
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, conic_instance, select
from kelly_cvx.methods.values import decoupled_without_end, require_accurate, value_function
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem, Problem, compiled_problem
from kelly_cvx.numerics.arrays import Array, read_only
from kelly_cvx.results.rounds import Rounds
from kelly_cvx.results.solution import Stats
from kelly_cvx.results.strategy import CompiledStrategy, Strategy

if TYPE_CHECKING:
    from kelly_cvx.primal.polish import Conditions


@dataclass(frozen=True, eq=False, repr=False)
class DualValue(Printable):
    """The Lagrangian's minimum at some multipliers.

    Attributes
    ----------
    value : float
        g(θ), a lower bound on the growth in nats. Minus infinity if a multiplier has a sign that
        its inequality does not allow.
    gradient : numpy.ndarray
        The bound less the statistic, for each component of each constraint in turn.
    strategy : Strategy
        The bets at these multipliers.
    V, Q : Rounds
        The values of Theorem 5, indexed by round.
    stats : Stats
        For a conic method, ``conic_growth`` is the solver's own g(θ).
    """

    value: float
    gradient: Array
    strategy: Strategy
    V: Rounds
    Q: Rounds
    stats: Stats

    def _summary(self) -> Summary:
        facts = [
            ("value", self.value),
            *self.stats.beside(self.value),
            ("gradient", listing(self.gradient.tolist())),
        ]
        return Summary(f"Dual function by {self.stats.method}", facts)


def dual_function(
    problem: Problem,
    theta: Any,
    method: str = "dual",
    *,
    solver: str | None = None,
    max_cells: int | None = None,
) -> DualValue:
    """Evaluate g(θ) = min over allowed c of θ·c, less E[V] at the start.

    Parameters
    ----------
    problem : Problem
    theta : array_like
        One entry a constraint, or one flat array of all components, in the statistics' own
        units. For a conditional probability it multiplies the row that is multiplied through,
        so it is the solution's multiplier divided by the probability of ``given``.
    method : {"dual", "primal", "occupancy"}
        The conic methods minimise the Lagrangian in CVXPY.
    solver : str, optional
        The conic solver.
    max_cells : int, optional
        For a conic method, as in :func:`solve`.

    Examples
    --------
    >>> die = kc.Market(range(1, 7), odds=6)
    >>> at_zero = kc.dual_function(kc.Problem(die, [die.mean(lambda x: x) == 4.5]), [0.0])
    >>> at_zero.gradient
    array([1.])
    """
    if compiled_problem(problem).drawdown:
        raise ModelError("a problem with a drawdown limit has no dual function of theta alone")
    method = select(problem.compiled, method, solver, max_cells)
    compiled = problem.compiled
    multipliers = _scaled(problem, theta)
    if (multipliers[list(compiled.features.yardsticks)] > 0).any():
        raise ModelError("theta is positive for a divergence or a transport: it must be at most 0")
    bound = compiled.knowledge.support(multipliers)
    if method in CONIC:
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        instance = conic_instance(compiled, method, max_cells)
        found: Conditions | Passes
        found, outcome = ConicProgram(instance, method).lagrangian(multipliers, solver)
        stats = report.conic_stats(method, outcome, shift=bound)
    elif decoupled := decoupled_without_end(compiled):
        found = Passes(compiled.on(decoupled), multipliers)
        instance, stats = found.instance, Stats("dual")
    else:

        def attempt(flow: Flow) -> tuple[Passes, bool]:
            passes = Passes(compiled.on(flow), multipliers)
            return passes, passes.settled

        found = compiled.market.layouts.search(compiled.depends, attempt)
        instance, stats = found.instance, Stats("dual")
    if math.isinf(found.total):
        raise no_value("at this theta some loop does not")
    flow = instance.flow
    mass = found.mass if isinstance(found, Passes) else flow.forward(found.law)
    require_accurate(instance, multipliers, found.sweep, mass)
    values = value_function(compiled, instance, multipliers, found.sweep)
    bets = CompiledStrategy(compiled.market, flow.by_round, flow.to_rounds(found.bets(), Bets.at))
    return DualValue(
        bound - found.total,
        read_only(_gradient(compiled, instance, multipliers, found.moments)),
        Strategy(problem.market, bets),
        Rounds(values, "V"),
        Rounds(values, "Q"),
        stats,
    )


def _scaled(problem: Problem, theta: Any) -> Array:
    """Read the user's multipliers, and give one for each row in the features' units."""
    compiled = problem.compiled
    multipliers = np.zeros(compiled.features.size)
    for parts, given in zip(compiled.rows, _components(problem, theta), strict=True):
        # Of a conditional interval's two rows, the sign picks the one that pushes.
        second = (given < 0) & (compiled.knowledge.upper[parts[0]] == np.inf)
        multipliers[np.where(second, parts[-1], parts[0])] = given
    return np.asarray(multipliers * compiled.features.scale)


def _gradient(problem: CompiledProblem, instance: Instance, theta: Array, moments: Array) -> Array:
    """Give the slope along each component, in the user's units."""
    slope = (
        Miss.of(instance, moments, problem.knowledge.admissible(theta)).rows
        * problem.features.scale
    )
    by_constraint = [np.zeros(0)]
    for parts in problem.rows:
        pushing = theta[parts] != 0
        by_constraint.append((slope[parts] * (pushing | ~pushing.any(axis=0))).sum(axis=0))
    return np.concatenate(by_constraint)


def _components(problem: Problem, theta: Any) -> list[Array]:
    entries = theta if isinstance(theta, list | tuple) else [theta]
    if len(entries) == len(problem.constraints):
        labels = [constraint.statistic.labels for constraint in problem.constraints]
        arrays = [by_label(entry, [own], "theta") for entry, own in zip(entries, labels)]
    else:
        arrays = [floats(entry, "theta") for entry in entries]
    flat = np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)])
    sizes = [constraint.statistic.size for constraint in problem.constraints]
    if len(flat) != sum(sizes):
        raise ModelError(
            f"theta has {len(flat)} numbers, but the constraints have {sum(sizes)} components"
        )
    require(np.isfinite(flat), flat, "theta", "it must be finite")
    return np.split(flat, np.cumsum(sizes))[:-1]
