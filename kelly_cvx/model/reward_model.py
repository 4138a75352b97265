"""A reward as rows with fixed multipliers, which is how the passes and the programs take it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.model.rewards import in_cells, read_reward
from kelly_cvx.model.terms import Expectation, Term
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Reward:
    """Σ weights · features, and minus infinity in some cells."""

    features: tuple[Expectation, ...]
    weights: Array
    """One for each component of each feature, in the user's units."""
    forbidden: Callable[[Flow], Field] | None = None
    """Marks those cells, on any flow with the dependence ``forbidden_depends``."""
    forbidden_depends: Dependence = field(default_factory=Dependence)

    @classmethod
    def read(cls, market: CompiledMarket, quantity: Quantity) -> "Reward":
        """Read a quantity."""
        values, chance = read_reward(market, quantity)
        feature = Expectation(market, "reward", (Term(values, None, np.ones(1)),))
        forbidden = partial(_where_positive, chance) if chance.array.any() else None
        return cls((feature,), np.ones(1), forbidden, chance.depends)

    def rows_in(self, market: CompiledMarket) -> CompiledProblem:
        """Make a row of each feature, in a market that has the same labels as its own."""
        moved = []
        for feature in self.features:
            if feature.owner.identity != market.identity:
                feature = _restated(feature, market)
            moved.append(Constraint(feature, Interval(*np.zeros((2, feature.size)))))
        problem = CompiledProblem.of(market, moved)
        return replace(problem, depends=problem.depends | self.forbidden_depends)


def _where_positive(values: Values, flow: Flow) -> Field:
    return flow.filled(flow.spread(values, values.array[:, 0] > 0))


def _restated(feature: Expectation, market: CompiledMarket) -> Expectation:
    """Carry a feature over to other dynamics, odds or rounds."""
    old, new, depends = feature.owner.axes, market.axes, feature.depends
    if (old.outcomes.names, old.signals.names) != (new.outcomes.names, new.signals.names):
        raise ModelError("reward was made for a market with other outcomes or signals")
    if depends.history or ((depends.timed or depends.depth) and old.horizon != new.horizon):
        raise ModelError("reward reads the history or the round, so it needs its own market's")
    if depends.previous and new.previous is None:
        raise ModelError("reward reads x_prev, so the market needs previous=")
    terms = tuple(
        term._replace(values=in_cells(market, term.values.on_arrival or term.values))
        for term in feature.terms
    )
    return Expectation(market, feature.name, terms)
