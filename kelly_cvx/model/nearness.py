"""The statistics that measure how far the law is from a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.labelled import by_label, floats
from kelly_cvx.inputs.scalars import require
from kelly_cvx.inputs.values import Values
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.divergence import Divergence
from kelly_cvx.knowledge.transport import TotalVariation, Transport
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.constraints import Constraint, read_bounds
from kelly_cvx.model.laws import read_law
from kelly_cvx.model.statistics import Nonlinear
from kelly_cvx.model.terms import Term, Yardstick
from kelly_cvx.numerics.arrays import Array

MAX_COSTED_OUTCOMES = 100


@dataclass(frozen=True, eq=False, repr=False)
class Nearness(Nonlinear):
    """A distance from a model, per round."""

    nature = "convex in the law, and not linear: it can only be bounded above, by <= a radius"

    def between(self, lower: Any, upper: Any) -> Constraint:
        """Bound it above. A lower bound of zero says nothing, and any other is refused."""
        least, radius = read_bounds(self, lower, upper)
        if least > 0:
            self.refuse_arithmetic()
        require(radius[0] >= 0, radius[0], f"the radius of {self.name}", "it cannot be negative")
        return super().between(-np.inf, radius)


def divergence(market: CompiledMarket, model: Quantity, name: str | None) -> Nearness:
    """Build ``divergence``."""
    return _nearness(market, model, "divergence" if name is None else name, Divergence)


def transport(market: CompiledMarket, model: Quantity, cost: Any, name: str | None) -> Nearness:
    """Build ``transport``."""
    name = "transport" if name is None else name
    if cost is None:
        return _nearness(market, model, name, TotalVariation)
    costs = _costs(market, cost)
    unit = float(costs.max()) or 1.0
    definite = np.count_nonzero(costs) == costs.size - len(costs)
    return _nearness(market, model, name, partial(Transport, cost=costs / unit), unit, definite)


def _nearness(
    market: CompiledMarket,
    model: Quantity,
    name: str,
    kind: Callable[[Array], Deviation],
    unit: float = 1.0,
    definite: bool = True,
) -> Nearness:
    if market.process.episodic:
        raise ModelError(
            f"{name} is per round, and episodes have no fixed number of rounds: give a discount or "
            "a finite horizon"
        )
    no_feature = Term(Values(np.zeros((1, 1)), (1, 1, 1, 1)), None, np.ones(1))
    yardstick = Yardstick(read_law(market, model, "model"), kind, unit, definite)
    return Nearness(market, str(name), (no_feature,), yardstick=yardstick)


def _costs(market: CompiledMarket, cost: Any) -> Array:
    outcomes = market.axes.outcomes
    if len(outcomes) > MAX_COSTED_OUTCOMES:
        raise TooLargeError(
            f"a transport cost has a variable for each pair of {len(outcomes):,} outcomes, and the "
            f"limit is {MAX_COSTED_OUTCOMES} outcomes. Use total variation (no cost), or divergence"
        )
    if callable(cost):
        table = [[cost(source, sink) for sink in outcomes.names] for source in outcomes.names]
        costs = floats(table, "what cost returns")
    else:
        costs = by_label(cost, [outcomes, outcomes], "cost")
    if costs.shape != (len(outcomes),) * 2:
        raise ModelError(
            f"cost has shape {costs.shape}: give a function of two outcomes, or a square array "
            f"from each of the {len(outcomes)} outcomes to each"
        )
    require(np.isfinite(costs) & (costs >= 0), costs, "cost", "it must be finite and at least 0")
    require((costs == 0) | (np.eye(len(costs)) == 0), costs, "cost", "staying put must cost 0")
    return costs
