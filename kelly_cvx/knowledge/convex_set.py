"""What every kind of knowledge supplies: a closed convex set C of moments.

The dual function is σ(θ) - E[V], where σ(θ) = min over c in C of θ·c is the set's lower
support function (the usual one takes the maximum). So a positive multiplier pushes a row up from
below, and a negative one down.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kelly_cvx.display import listing, text
from kelly_cvx.knowledge.quadratic import QuadraticModel
from kelly_cvx.numerics.arrays import Array

_ROUNDING = 4e-15


class Part(NamedTuple):
    """A set, and the rows of a problem that it constrains."""

    rows: Array | slice
    allowed: "ConvexSet"


class ConvexSet(ABC):
    """The values that some rows may take together."""

    lower: Array
    upper: Array
    """With ``lower``, the least box around the set."""
    separable = False
    """Whether the set is that box. If not, its rows must share one scale."""
    radius: float | None = None
    """What :attr:`Constraint.radius` shows."""

    @abstractmethod
    def project(self, moments: Array) -> Array:
        """Give the nearest allowed value."""

    @abstractmethod
    def target(self, theta: Array, moments: Array) -> Array:
        """Give the value that attains σ(θ): of all that do, the one nearest the moments."""

    @abstractmethod
    def gain(self, theta: Array, step: Array, moments: Array) -> float:
        """Evaluate σ(θ + step) - σ(θ) - step·moments without cancellation, however small."""

    @abstractmethod
    def rescaled(self, shift: Array, scale: Array) -> "ConvexSet":
        """Give the set of (value - shift) / scale."""

    @abstractmethod
    def depth(self, moments: Array) -> Array:
        """Tell how far inside its inequalities each vector along the last axis lies."""

    @abstractmethod
    def describe(self, name: str) -> str:
        """Write the constraint that a statistic lies in the set."""

    # What the optimiser needs of a set whose boundary is curved. A box needs none of it.

    @property
    def core(self) -> tuple[Array, Array]:
        """The bounds of the box whose support function is the piecewise linear part of σ."""
        return self.lower, self.upper

    def curvature(self, theta: Array) -> Array:
        """Bound the second derivative of -σ along each row. It is zero where σ has none."""
        return np.zeros(len(theta))

    def stop_at_kink(self, theta: Array, step: Array, miss: Array, size: Array) -> Array:
        """Keep a quasi-Newton step from crossing any kink that the core does not have."""
        return step

    @classmethod
    def maximise_model(
        cls, parts: Sequence[Part], model: QuadraticModel, solve_rest: Callable[[], None]
    ) -> None:
        """Maximise Newton's model, given a way to maximise it with these sets as their cores."""
        solve_rest()


def shifted(bound: Array, shift: Array) -> Array:
    """Subtract. A bound at the very end of a feature's range stays there, whatever the rounding."""
    moved = bound - shift
    return np.where(np.abs(moved) <= _ROUNDING * np.abs(shift), 0.0, moved)


def shown(bound: Array) -> str:
    """Write a bound briefly."""
    return text(float(bound[0])) if (bound == bound[0]).all() else f"[{listing(bound.tolist(), 3)}]"
