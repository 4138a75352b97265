"""Prove that constraints cannot be met, or can be met only by avoiding some cells.

Take a direction d. No law has d·moments above the hard maximum H(d), and every law that meets
the constraints has d·moments of at least σ(d). So H(d) < σ(d) proves them infeasible, and
H(d) = σ(d) proves that every such law attains the maximum, and never uses a cell that does not.
If H(d) exceeds σ(d) by a trace, the other cells can still have that much mass, divided by how far
they fall short. The lower bound is charged for it.

Solvers may propose any direction: only this module removes cells.
"""

from dataclasses import replace

import numpy as np

from kelly_cvx.audit import allowance
from kelly_cvx.audit.extremes import ROUNDING, greatest_along
from kelly_cvx.errors import InfeasibleError
from kelly_cvx.flow.layers import each, finite
from kelly_cvx.knowledge.quadratic import INCONSISTENT
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import EPSILON, Array
from kelly_cvx.numerics.softmax import evenly

_LOST_IN_ROUNDING = 100 * ROUNDING
_TYPED = 2 * EPSILON  # a target this near the edge is the edge itself, rounded to a float


class SeparationError(InfeasibleError):
    """A direction separates the allowed values from the achievable ones."""

    def __init__(self, instance: Instance, direction: Array) -> None:
        super().__init__("no law meets the constraints")
        self.instance, self.direction = instance, direction


def narrow(instance: Instance, direction: Array, resolution: float) -> Instance | None:
    """Remove the cells that a direction proves unusable, or give None if it proves nothing.

    Cells within ``resolution`` of the maximum are kept, so it should exceed the direction's
    relative error.
    """
    flow, features, knowledge = instance.flow, instance.features, instance.knowledge
    direction = knowledge.admissible(direction)
    if not direction.any():
        return None
    direction = direction / np.abs(direction).max()
    extreme = greatest_along(instance, direction, resolution)
    mass = flow.forward(extreme.law)
    # The moments give H(d) with less rounding, unless the sweep's total is only a bound on it.
    bounded = extreme.sweep.bounds or extreme.penalised
    mass = mass if bounded else flow.checked(mass)
    moments, magnitudes = features.measure(flow, mass)
    maximum = extreme.sweep.total if bounded else float(direction @ moments)
    target = knowledge.target(direction, moments)
    slack = maximum - direction @ target  # H(d) - σ(d)
    size = np.abs(direction) @ (magnitudes + np.abs(target))
    centring = np.abs(direction) @ np.abs(features.shift / features.scale)
    doubt = (INCONSISTENT + mass.error) * size + allowance.for_values(instance, extreme.sweep, mass)
    if slack < -doubt - ROUNDING * (centring + extreme.penalised * instance.weight):
        raise SeparationError(instance, direction)
    if slack > ROUNDING * size or extreme.penalised:
        return None

    # Cells so rare that using them freely would be lost in the rounding are not proved unusable.
    freely = flow.forward(each(evenly, finite(instance.log_p_odds)))
    if maximum - direction @ features.measure(flow, freely)[0] <= _LOST_IN_ROUNDING * size:
        return None
    # Nodes that are no longer reached keep their cells, so that their bets stay cautious.
    reached = flow.reach(extreme.near)
    log_p_odds = each(
        lambda old, near, here: np.where(near | ~here, old, -np.inf),
        instance.log_p_odds,
        extreme.near,
        reached,
    )
    if all(map(np.array_equal, log_p_odds, instance.log_p_odds)):
        return None
    flow.require_well_posed(finite(log_p_odds))
    stray = max(slack - _TYPED * (size + centring), 0.0) / extreme.shortfall
    narrowed = instance.narrowed(log_p_odds, reached, direction)
    return replace(narrowed, stray_mass=instance.stray_mass + float(stray))


def at_range_ends(instance: Instance) -> Instance:
    """Narrow by the rows that ask for the very least or most that their features allow."""
    features, knowledge = instance.features, instance.knowledge
    asks_the_most = knowledge.lower >= features.most - ROUNDING * np.abs(features.most)
    asks_the_least = knowledge.upper <= features.least + ROUNDING * np.abs(features.least)
    direction = (features.most > features.least) * (1.0 * asks_the_most - asks_the_least)
    return narrow(instance, direction, 0.0) or instance
