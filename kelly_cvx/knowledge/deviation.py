"""Knowledge that the law lies near a model: E[Σ d(law)] <= radius, for a convex d in each node.

This is the paper's footnote 2 at its most general, since no feature has that expectation. Yet it is
one more row with one more multiplier, -λ <= 0. The adversary is then charged λ d(law) in each node,
and the slope of V along that multiplier is d(law), as it is f along any other.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from kelly_cvx.numerics.arrays import Array


class Deviation(ABC):
    """How far the law of each node in a layer is from the model's, which is (outcomes, nodes)."""

    confines: ClassVar[bool]
    """Whether every law within a finite radius keeps to the model's outcomes."""
    smooth: ClassVar[bool]
    """Whether d has no kinks."""

    def __init__(self, model: Array) -> None:
        self.model = model

    @abstractmethod
    def of(self, law: Array) -> Array:
        """Give d in each node, or a bound above it that is off only by rounding."""

    @abstractmethod
    def slope(self, law: Array) -> Array:
        """Give a feature whose mean is d, and which responds to a change of the law as d does."""

    @abstractmethod
    def first_weight(self, excess: float) -> float:
        """Guess λ, from the ratio of d to the radius when nothing is charged."""
