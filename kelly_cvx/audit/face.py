"""Prove that constraints cannot be met, or can be met only by avoiding some cells.

Take a direction d. No law has d·moments above the hard maximum H(d), and every law that meets
the constraints has d·moments of at least σ(d). So H(d) < σ(d) proves them infeasible, and
H(d) = σ(d) proves that every such law attains the maximum, and never uses a cell that does not.
Solvers may propose any direction: only this module removes cells.
"""

import numpy as np

from kelly_cvx.audit.extremes import evenly, greatest_along
from kelly_cvx.errors import InfeasibleError
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import each
from kelly_cvx.model.problem import Instance

# Relative to the size of the terms in H(d) - σ(d).
INFEASIBLE = 1e-10
ROUNDING = 1e-13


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
    flow, features, region = instance.flow, instance.features, instance.region
    direction = region.admissible(direction)
    if not direction.any():
        return None
    direction = direction / np.abs(direction).max()
    sweep = greatest_along(instance, direction, resolution)
    moments, magnitudes = features.measure(flow, flow.forward([c.law for c in sweep.choices]))
    # Where each layer is one round, the moments give the maximum with less rounding.
    maximum = sweep.total if flow.repeats else float(direction @ moments)
    target = region.target(direction, moments)
    slack, size = maximum - direction @ target, np.abs(direction) @ (magnitudes + np.abs(target))
    if slack < -INFEASIBLE * size - ROUNDING * np.abs(direction) @ np.abs(
        features.shift / features.scale
    ):
        raise SeparationError(instance, direction)
    if slack > ROUNDING * size:
        return None

    # Cells so rare that using them freely would be lost in the rounding are not proved unusable.
    freely = flow.forward(each(lambda log_q: evenly(log_q > -np.inf), instance.log_q))
    if maximum - direction @ features.measure(flow, freely)[0] <= 100 * ROUNDING * size:
        return None
    kept = [choice.near for choice in sweep.choices]
    reached = flow.reach(kept)
    # Nodes that are no longer reached keep their cells, so that their bets stay cautious.
    log_q = each(
        lambda old, keep, here: np.where(keep | ~here, old, -np.inf), instance.log_q, kept, reached
    )
    if all(map(np.array_equal, log_q, instance.log_q)):
        return None
    flow.require_one_class(each(np.isfinite, log_q))
    return instance.narrowed(log_q, reached, direction)
