"""The set of values that the constraints allow: a product of intervals and balls.

Its support function σ(θ) = min over allowed c of θ·c is the part of the dual function that is
not smooth. A positive multiplier pushes a row up to its lower bound, and a negative one down.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kelly_cvx.model.base import Array


class Ball(NamedTuple):
    """Rows whose bounds are the centre of a ball."""

    rows: slice
    radius: float


@dataclass(frozen=True, eq=False)
class Region:
    """Bounds for each row, and the balls among them."""

    lower: Array
    upper: Array
    balls: tuple[Ball, ...] = ()

    @cached_property
    def signed(self) -> Array:
        """Whether σ has a kink where the row's multiplier changes sign."""
        return np.asarray(self.lower < self.upper)

    def nearest(self, moments: Array) -> Array:
        """Project onto the region."""
        point = np.clip(moments, self.lower, self.upper)
        for rows, radius in self.balls:
            offset = moments[rows] - point[rows]
            distance = np.linalg.norm(offset)
            point[rows] = (
                moments[rows] if distance <= radius else point[rows] + offset * radius / distance
            )
        return np.asarray(point)

    def target(self, theta: Array, moments: Array) -> Array:
        """Give the point that attains σ(θ): of all that do, the one nearest the moments."""
        point = np.where(
            theta > 0, self.lower, np.where(theta < 0, self.upper, self.nearest(moments))
        )
        for rows, radius in self.balls:
            if theta[rows].any():
                point[rows] = self.lower[rows] - radius * _unit(theta[rows])
        return point

    def support(self, theta: Array) -> float:
        """Evaluate σ(θ), which is minus infinity for a multiplier of the wrong sign."""
        return float(theta @ self.target(theta, np.zeros(len(theta))))

    def admissible(self, theta: Array) -> Array:
        """Set the multipliers of the wrong sign to zero."""
        return np.where(np.isinf(np.where(theta > 0, self.lower, self.upper)), 0.0, theta)

    def gain(self, theta: Array, step: Array, moments: Array) -> float:
        """Evaluate σ(θ + step) - σ(θ) - step·moments without cancellation, however small."""
        after = self.target(theta + step, moments)
        turned = self.signed * (after - self.target(theta, moments))
        gain = step @ (after - moments) + theta @ turned
        for rows, radius in self.balls:
            if (length := np.linalg.norm(theta[rows])) > 0:
                bend = (self.lower[rows] - after[rows]) / radius - theta[rows] / length
                inside = (
                    0.0
                    if (theta + step)[rows].any()
                    else 1 - np.sum((bend + theta[rows] / length) ** 2)
                )
                gain += radius * length * (bend @ bend + inside) / 2
        return float(gain)


def _unit(vector: Array) -> Array:
    vector = vector / np.abs(vector).max()
    return np.asarray(vector / np.linalg.norm(vector))
