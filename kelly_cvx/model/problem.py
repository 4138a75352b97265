"""A market, and what is known about the law of its outcomes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from kelly_cvx.books.drawdown import Drawdown
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.knowledge.product import Knowledge
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.features import Features
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.model.terms import Expectation
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class CompiledProblem:
    """The constraints as rows: scaled features, and the set that their moments lie in."""

    market: CompiledMarket
    features: Features
    knowledge: Knowledge
    rows: tuple[Array, ...]
    """For each constraint, its rows as (parts, components). A conditional interval has two."""
    depends: Dependence
    drawdown: Drawdown | None = None

    @classmethod
    def of(cls, market: CompiledMarket, constraints: Sequence[Constraint]) -> "CompiledProblem":
        """Assign the rows, and restate every set in the features' units."""
        parts: list[tuple[Expectation, ConvexSet, slice]] = []
        rows, count, depends = [], 0, market.process.depends
        for constraint in constraints:
            reads_y_next = any(term.values.on_arrival for term in constraint.statistic.terms)
            if market.process.bounds and reads_y_next:
                raise ModelError(
                    f"{constraint.statistic.name} reads y_next, whose law is uncertain here: "
                    "constrain the signal y itself"
                )
            first, size = count, constraint.statistic.size
            for statistic, allowed in constraint.statistic.linear_parts(constraint.compiled):
                parts.append((statistic, allowed, slice(count, count + size)))
                count += size
            rows.append(np.arange(first, count).reshape(-1, size))
            depends |= constraint.statistic.depends
        together = [own for _, allowed, own in parts if not allowed.separable]
        statistics, timed = [own for own, _, _ in parts], market.layouts.has_every_round(depends)
        features = Features(market.process, statistics, together, timed=timed)
        sets = [
            allowed.rescaled(features.shift[own], features.scale[own]) for _, allowed, own in parts
        ]
        return cls(market, features, Knowledge(sets), tuple(rows), depends)

    def on(self, flow: Flow) -> Instance:
        """Lay the problem out. Every cell is still usable, unless the odds or a model bar it."""
        market = self.market
        instance = Instance(flow, market.book(flow), self.knowledge, self.features, market.offer)
        return instance.confined() if self.features.yardsticks else instance


class Problem(Immutable, Printable):
    """Find the strategy whose expected log growth is best against the worst allowed law.

    Parameters
    ----------
    market : Market
        The odds and the signals.
    constraints : iterable of Constraint, optional
        What the law of the outcomes is known to meet, made from this market's statistics.
    drawdown : (level, chance), optional
        When a one-round problem is played again and again, wealth ever falls below ``level`` times
        its start with at most that chance, whichever allowed law each round has.

    Examples
    --------
    >>> die = kc.Market(range(1, 7), odds=6)
    >>> problem = kc.Problem(die, [die.mean(lambda x: x) == 4.5])
    >>> round(kc.solve(problem).multipliers[0], 5)
    0.37105
    """

    market: Market
    constraints: tuple[Constraint, ...]
    drawdown: tuple[float, float] | None
    compiled: CompiledProblem
    """For the package's own use."""

    def __init__(
        self,
        market: Market,
        constraints: Iterable[Constraint] | Constraint = (),
        *,
        drawdown: tuple[float, float] | None = None,
    ) -> None:
        owner = compiled_market(market)
        if isinstance(constraints, Mapping):
            constraints = constraints.values()
        given = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
        for i, constraint in enumerate(given):
            if not isinstance(constraint, Constraint):
                raise ModelError(
                    f"constraints[{i}] is {constraint!r:.80}, not a constraint: compare a "
                    "statistic with a bound, as in market.mean(feature) >= 0.5"
                )
            if constraint.statistic.owner.identity != owner.identity:
                raise ModelError(f"constraints[{i}] ({constraint}) was made from another market")
        limit = None if drawdown is None else Drawdown.read(drawdown)
        if limit and market.horizon > 1:
            raise ModelError(
                "drawdown needs horizon=1, for a round that is played again and again. Constraints "
                "pooled over several rounds leave each one free, so no stake would be safe in it. "
                "For a known law, use best_response"
            )
        compiled = replace(CompiledProblem.of(owner, given), drawdown=limit)
        self._set(
            market=market, constraints=given, drawdown=limit and astuple(limit), compiled=compiled
        )

    def _summary(self) -> Summary:
        rows = ((i, str(constraint)) for i, constraint in enumerate(self.constraints))
        facts = [*self.market.compiled.facts(), ("constraints", len(self.constraints))]
        facts += [("drawdown", str(self.compiled.drawdown))] * bool(self.drawdown)
        return Summary("Problem", facts, ("", "constraint"), rows)


def compiled_problem(problem: Problem) -> CompiledProblem:
    """Check a public call's ``problem`` argument, and give what it was compiled to."""
    instance_of(problem, "problem", Problem)
    return problem.compiled
