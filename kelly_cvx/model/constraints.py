"""What is known about a statistic: a convex set that it lies in."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import require
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.model.terms import Expectation
from kelly_cvx.numerics.arrays import Array, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Constraint:
    """A statement about a statistic, made by ``==``, ``<=``, ``>=``, ``between`` or ``within``.

    Attributes
    ----------
    statistic : Statistic
        What is constrained.
    lower, upper : numpy.ndarray
        One bound a component, infinite where there is none. For a ball, both are its centre.
    radius : float or None
        The radius of a ball.
    """

    statistic: Expectation
    compiled: ConvexSet
    """For the package's own use."""

    @property
    def lower(self) -> Array:  # noqa: D102
        return self.compiled.core[0]

    @property
    def upper(self) -> Array:  # noqa: D102
        return self.compiled.core[1]

    @property
    def radius(self) -> float | None:  # noqa: D102
        return self.compiled.radius

    def __bool__(self) -> bool:
        raise ModelError(
            "a constraint is neither true nor false. Python would drop half of a <= s <= b: "
            "write s.between(a, b), and list several constraints instead of joining them by 'and'"
        )

    def __str__(self) -> str:
        return self.compiled.describe(self.statistic.name)

    def __repr__(self) -> str:
        return f"Constraint: {self}"


def read_bounds(statistic: Expectation, lower: Any, upper: Any) -> tuple[Array, Array]:
    """Check some bounds as the user gave them, and give one of each for every component."""
    argument, bounds = f"the bound on {statistic.name}", []
    for given, impossible in ((lower, np.inf), (upper, -np.inf)):
        bound = statistic.numbers(given, argument)
        require(~np.isnan(bound) & (bound != impossible), bound, argument, "no value can meet it")
        bounds.append(read_only(np.full(statistic.size, bound)))
    low, high = bounds
    require(low <= high, low, f"the lower bound of {statistic.name}", "it exceeds the upper")
    return low, high
