"""The dual function at given multipliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.dual.fit import is_exact
from kelly_cvx.dual.passes import Betting
from kelly_cvx.errors import ModelError
from kelly_cvx.methods.choice import CONIC, conic_instance, select
from kelly_cvx.model.base import Array, read_only, require
from kelly_cvx.model.display import Printable, Sheet, listing
from kelly_cvx.model.labelled import by_label, floats
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.rounds import Rounds, ValueFunction
from kelly_cvx.model.solution import Stats
from kelly_cvx.model.strategy import Strategy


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

    def _sheet(self) -> Sheet:
        facts = [
            ("value", self.value),
            *self.stats.beside(self.value),
            ("gradient", listing(self.gradient.tolist())),
        ]
        return Sheet(f"Dual function by {self.stats.method}", facts)


def dual_function(
    problem: Problem, theta: Any, method: str = "dual", *, solver: str | None = None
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

    Examples
    --------
    >>> die = kc.Market(range(1, 7), odds=6)
    >>> at_zero = kc.dual_function(kc.Problem(die, [die.mean(lambda x: x) == 4.5]), [0.0])
    >>> at_zero.gradient
    array([1.])
    """
    method = select(problem, method, solver)
    features, region = problem._features, problem._region
    given = _components(problem, theta)
    rows = np.zeros(features.size)
    for sides, entry in zip(problem._rows, given, strict=True):
        # Of a conditional interval's two rows, the sign picks the one that pushes.
        second = (entry < 0) & (region.upper[sides[0]] == np.inf)
        rows[np.where(second, sides[-1], sides[0])] = entry
    rows *= features.scale
    bound = region.support(rows)
    if method in CONIC:
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        instance = conic_instance(problem, method, None)
        sweep, strategy, moments, stats = ConicProgram(instance, method).lagrangian(rows, solver)
        if stats.conic_growth is not None:
            stats = replace(stats, conic_growth=bound + stats.conic_growth)
    else:
        for flow in problem.market._layouts(problem._needs):
            instance = Instance.on(problem, flow)
            point = Betting().evaluate(instance, rows, 0.0)
            if is_exact(flow, point.sweep, point.law):
                break
        sweep, strategy = Betting().bets(instance, rows, point)
        moments, stats = point.moments, Stats("dual")
    slope = (region.target(region.admissible(rows), moments) - moments) * features.scale
    gradient = [
        np.where(
            rows[sides].any(axis=0), (slope[sides] * (rows[sides] != 0)).sum(0), slope[sides].sum(0)
        )
        for sides in problem._rows
    ]
    values = ValueFunction.of(instance, rows, sweep)
    return DualValue(
        bound - sweep.total,
        read_only(np.concatenate([np.zeros(0), *gradient])),
        strategy,
        Rounds(values, _by_outcome=False),
        Rounds(values, _by_outcome=True),
        stats,
    )


def _components(problem: Problem, theta: Any) -> list[Array]:
    entries = theta if isinstance(theta, list | tuple) else [theta]
    if len(entries) == len(problem.constraints):
        labels = [constraint.statistic._labels for constraint in problem.constraints]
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
