"""A market, and what is known about the law of its outcomes."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model.base import Array, Immutable, instance_of
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.display import Printable, Sheet
from kelly_cvx.model.features import Features
from kelly_cvx.model.flow import Field, Flow
from kelly_cvx.model.market import Market
from kelly_cvx.model.region import Ball, Region
from kelly_cvx.model.statistics import Conditional, Statistic
from kelly_cvx.model.values import Needs


class Problem(Immutable, Printable):
    """Find the strategy whose expected log growth is best against the worst allowed law.

    Parameters
    ----------
    market : Market
        The odds and the signals.
    constraints : iterable of Constraint, optional
        What the law of the outcomes is known to meet, made from this market's statistics.

    Examples
    --------
    >>> die = kc.Market(range(1, 7), odds=6)
    >>> problem = kc.Problem(die, [die.mean(lambda x: x) == 4.5])
    >>> round(kc.solve(problem).multipliers[0], 5)
    0.37105
    """

    market: Market
    constraints: tuple[Constraint, ...]
    _features: Features
    _region: Region
    _rows: tuple[Array, ...]
    """For each constraint, its rows as (sides, components). A conditional interval has two."""
    _needs: Needs

    def __init__(self, market: Market, constraints: Iterable[Constraint] | Constraint = ()) -> None:
        instance_of(market, "market", Market)
        if isinstance(constraints, Mapping):
            constraints = constraints.values()
        given = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
        statistics: list[Statistic] = []
        bounds, rows, balls, count, needs = [np.zeros((2, 0))], [], [], 0, market._needs
        for i, constraint in enumerate(given):
            if not isinstance(constraint, Constraint):
                raise ModelError(
                    f"constraints[{i}] is {constraint!r:.80}, not a constraint: compare a "
                    "statistic with a bound, as in market.mean(feature) >= 0.5"
                )
            if constraint.statistic.market._identity != market._identity:
                raise ModelError(f"constraints[{i}] ({constraint}) was made from another market")
            sides, size = list(_linear_sides(constraint)), constraint.statistic.size
            statistics += [statistic for statistic, _ in sides]
            bounds += [bound for _, bound in sides]
            rows.append(count + np.arange(len(sides) * size).reshape(-1, size))
            if constraint.radius is not None:
                balls.append(Ball(slice(count, count + size), constraint.radius))
            count += len(sides) * size
            needs |= constraint.statistic._needs
        features = Features(market, statistics, [ball.rows for ball in balls])
        moved = np.hstack(bounds) - features.shift
        # A bound at the very end of a feature's range must stay there, whatever the rounding.
        lower, upper = (
            np.where(abs(moved) <= 4e-15 * abs(features.shift), 0, moved) / features.scale
        )
        scaled = tuple(Ball(where, radius / features.scale[where.start]) for where, radius in balls)
        self._set(
            market=market,
            constraints=given,
            _features=features,
            _region=Region(lower, upper, scaled),
            _rows=tuple(rows),
            _needs=needs,
        )

    def _per_constraint(self, values: Array) -> tuple[Any, ...]:
        """Split a number for each row into a float or a vector for each constraint."""
        summed = (values[rows].sum(axis=0) for rows in self._rows)
        return tuple(
            entry if constraint.statistic._is_vector else float(entry[0])
            for entry, constraint in zip(summed, self.constraints, strict=True)
        )

    def _sheet(self) -> Sheet:
        rows = ((i, str(constraint)) for i, constraint in enumerate(self.constraints))
        facts = [*self.market._sheet().facts, ("constraints", len(self.constraints))]
        return Sheet("Problem", facts, ("", "constraint"), rows)


def _linear_sides(constraint: Constraint) -> Iterator[tuple[Statistic, Array]]:
    """Write a constraint as linear statistics, each with its lower and upper bounds."""
    statistic, lower, upper = constraint.statistic, constraint.lower, constraint.upper
    if isinstance(statistic, Statistic):
        yield statistic, np.array([lower, upper])
        return
    assert isinstance(statistic, Conditional)
    equal, free = lower == upper, np.full(len(lower), np.inf)
    low, high = np.isfinite(lower), np.isfinite(upper) & ~equal
    if low.any() or not high.any():
        bounds = [np.where(low, 0, -free), np.where(equal, 0, free)]
        yield statistic._excess(np.where(low, lower, 0)), np.array(bounds)
    if high.any():
        yield (
            statistic._excess(np.where(high, upper, 0)),
            np.array([-free, np.where(high, 0, free)]),
        )


@dataclass(frozen=True, eq=False)
class Instance:
    """A problem laid out on a flow, with the cells that its laws may still use."""

    problem: Problem
    flow: Flow
    log_q: Field
    """The flow's ``log_q``, with minus infinity also where no allowed law can put mass."""
    proofs: tuple[Array, ...] = ()
    """The directions that proved those cells unusable. The multipliers diverge along them."""

    @classmethod
    def on(cls, problem: Problem, flow: Flow) -> "Instance":
        """Lay a problem out, with every possible cell still usable."""
        return cls(problem, flow, flow.log_q)

    @property
    def features(self) -> Features:
        """The problem's rows."""
        return self.problem._features

    @property
    def region(self) -> Region:
        """The bounds on those rows."""
        return self.problem._region

    def narrowed(self, log_q: Field, reached: Field, proof: Array) -> "Instance":
        """Record that fewer cells are usable, and so fewer nodes are reached."""
        flow = self.flow
        if flow.repeats:  # it watches the nodes that are reached for settling, so it must know
            flow = copy.copy(flow)
            flow.reachable = reached
        return Instance(self.problem, flow, log_q, (*self.proofs, proof))
