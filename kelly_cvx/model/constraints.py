"""What is known about a statistic: an interval for each component, or a ball."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model.base import Array, read_only, require
from kelly_cvx.model.display import listing, text
from kelly_cvx.model.labelled import by_label, floats

if TYPE_CHECKING:
    from kelly_cvx.model.statistics import Comparable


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

    statistic: "Comparable"
    lower: Array
    upper: Array
    radius: float | None = None

    @classmethod
    def read(
        cls, statistic: "Comparable", lower: Any, upper: Any, radius: Any = None
    ) -> "Constraint":
        """Check the bounds as the user gave them."""
        low, high = _bound(statistic, lower, np.inf), _bound(statistic, upper, -np.inf)
        require(low <= high, low, f"the lower bound of {statistic.name}", "it exceeds the upper")
        if radius is not None:
            size = floats(radius, "radius")
            if size.ndim or not 0 <= size < np.inf:
                raise ModelError(f"radius must be one finite number of at least 0, not {radius!r}")
            radius = float(size) or None
        return cls(statistic, low, high, radius)

    def __bool__(self) -> bool:
        raise ModelError(
            "a constraint is neither true nor false. Python would drop half of a <= s <= b: "
            "write s.between(a, b), and list several constraints instead of joining them by 'and'"
        )

    def __str__(self) -> str:
        name, lower, upper = self.statistic.name, _shown(self.lower), _shown(self.upper)
        if self.radius is not None:
            return f"{name} within {text(self.radius)} of {lower}"
        if np.array_equal(self.lower, self.upper):
            return f"{name} == {lower}"
        if np.isinf(self.upper).all():
            return f"{name} >= {lower}"
        return (
            f"{name} <= {upper}" if np.isinf(self.lower).all() else f"{lower} <= {name} <= {upper}"
        )

    def __repr__(self) -> str:
        return f"Constraint: {self}"


def _bound(statistic: "Comparable", value: Any, impossible: float) -> Array:
    argument = f"the bound on {statistic.name}"
    array = by_label(value, [statistic._labels], argument)
    if array.shape not in ((), (statistic.size,)):
        raise ModelError(
            f"{argument} has shape {array.shape}, but the statistic has {statistic.size} "
            "component(s)"
        )
    require(~np.isnan(array) & (array != impossible), array, argument, "no value can meet it")
    return read_only(np.full(statistic.size, array))


def _shown(bound: Array) -> str:
    return text(float(bound[0])) if (bound == bound[0]).all() else f"[{listing(bound.tolist(), 3)}]"
