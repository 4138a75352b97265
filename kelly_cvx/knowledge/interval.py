"""Bounds on each row by itself. An equality is an interval of no width.

σ(θ) = Σ θ·lower where θ > 0, and θ·upper where θ < 0.
"""

from dataclasses import dataclass

import numpy as np

from kelly_cvx.knowledge.convex_set import ConvexSet, shifted, shown
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Interval(ConvexSet):
    """``lower <= moments <= upper``. A bound is infinite where there is none."""

    lower: Array
    upper: Array
    separable = True

    def project(self, moments: Array) -> Array:
        return np.asarray(np.minimum(np.maximum(moments, self.lower), self.upper))

    def target(self, theta: Array, moments: Array) -> Array:
        unless_positive = np.where(theta < 0, self.upper, self.project(moments))
        return np.where(theta > 0, self.lower, unless_positive)

    def gain(self, theta: Array, step: Array, moments: Array) -> float:
        before, after = self.target(theta, moments), self.target(theta + step, moments)
        return float(step @ (after - moments) + theta @ (after - before))

    def rescaled(self, shift: Array, scale: Array) -> "Interval":
        return Interval(shifted(self.lower, shift) / scale, shifted(self.upper, shift) / scale)

    def depth(self, moments: Array) -> Array:
        room = np.minimum(moments - self.lower, self.upper - moments)
        return np.asarray(room[..., self.lower < self.upper].min(axis=-1, initial=np.inf))

    def describe(self, name: str) -> str:
        lower, upper = shown(self.lower), shown(self.upper)
        if np.array_equal(self.lower, self.upper):
            return f"{name} == {lower}"
        if np.isinf(self.upper).all():
            return f"{name} >= {lower}"
        if np.isinf(self.lower).all():
            return f"{name} <= {upper}"
        return f"{lower} <= {name} <= {upper}"
