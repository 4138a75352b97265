"""Dense arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kelly_cvx.errors import TooLargeError

Array: TypeAlias = NDArray[Any]

MAX_ENTRIES = 200_000_000
_SMALLER = (
    "Leave out the axes that it does not depend on, or use a sparse kc.table with method='dual'"
)
EPSILON = float(np.finfo(float).eps)
"""The distance from one to the next float."""
TINY = 1e-300
"""Stands for zero in a divisor or a logarithm, where the result is then weighed by nothing."""


def read_only(array: Array) -> Array:
    """Lock an array that an immutable object hands out."""
    array.flags.writeable = False
    return array


def log(array: Array) -> Array:
    """Take logarithms, with zero going quietly to minus infinity."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(array))


def finite_log(array: Array) -> Array:
    """Take logarithms, with TINY standing for zero."""
    return np.asarray(np.log(np.maximum(array, TINY)))


def check_entries(entries: float, what: str, advice: str = _SMALLER) -> None:
    """Refuse an array before it is allocated."""
    if entries > MAX_ENTRIES:
        raise TooLargeError(
            f"{what} would hold {entries:,.0f} numbers, and the limit is {MAX_ENTRIES:,}. {advice}"
        )
