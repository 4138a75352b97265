"""How far some moments are from what is known."""

from typing import NamedTuple

import numpy as np

from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array


class Miss(NamedTuple):
    """A target less the moments, for each row."""

    rows: Array
    instance: Instance

    @classmethod
    def of(cls, instance: Instance, moments: Array, theta: Array | None = None) -> "Miss":
        """Measure to the nearest allowed moments or, given θ, to those that attain σ(θ).

        The second is the gradient of the dual function.
        """
        knowledge = instance.knowledge
        target = knowledge.project(moments) if theta is None else knowledge.target(theta, moments)
        return cls(target - moments, instance)

    @property
    def residuals(self) -> Array:
        """Each row's miss per round, and relative to the range of its feature."""
        return np.asarray(np.abs(self.rows) / self.instance.features.span)

    @property
    def residual(self) -> float:
        """The largest of them."""
        return float(self.residuals.max(initial=0))

    def worth(self, theta: Array) -> float:
        """Give the growth that the miss can account for, to first order at some multipliers."""
        return float(np.abs(theta) @ np.abs(self.rows))
