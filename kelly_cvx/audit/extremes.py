"""The greatest expected reward of any law: Bellman's recursion with a hard maximum."""

from typing import NamedTuple

import numpy as np

from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Flow, Sweep, each
from kelly_cvx.model.problem import Instance


class Best(NamedTuple):
    """In each node, the best outcomes, and those within a resolution of the best."""

    best: Array
    near: Array

    @property
    def law(self) -> Array:
        """A law that attains the maximum."""
        return evenly(self.best)


def evenly(cells: Array) -> Array:
    """Spread each node's probability evenly over its marked outcomes."""
    return np.asarray(cells / cells.sum(axis=0))


def greatest(
    flow: Flow, reward: Field, blur: tuple[float, float] | None = None, guess: Field | None = None
) -> Sweep:
    """Maximise over all laws. A cell that no law may use has the reward minus infinity.

    ``blur`` is the absolute and the relative distance from the best that counts as near it.
    """

    def backup(layer: int, q: Array) -> tuple[Array, Best | None]:
        top = q.max(axis=0)
        if blur is None and len(flow) > 1:  # only a flow that loops needs the law for itself
            return top, None
        best = q == top
        return top, Best(best, q >= top - blur[0] - blur[1] * np.abs(top) if blur else best)

    return flow.backward(reward, backup, guess)


def greatest_along(instance: Instance, direction: Array, resolution: float = 0.0) -> Sweep:
    """Maximise direction · moments over the laws that keep to the usable cells.

    ``resolution`` is the direction's error, relative to a largest entry of one.
    """
    reward = instance.features.reward(instance.flow, direction)
    usable = each(lambda f, log_q: np.where(log_q > -np.inf, f, -np.inf), reward, instance.log_q)
    # Sums of one sign do not cancel, so even a chance of 1e-30 of a loss tells cells apart.
    cancels = resolution or max(each(np.max, usable)) > 0
    blur = max(resolution, 1e-13)
    return greatest(instance.flow, usable, (blur if cancels else 0.0, blur))
