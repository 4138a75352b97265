"""Read and check plain arguments."""

import math
import numbers
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.numerics.arrays import Array


def require(valid: Any, array: Array, argument: str, rule: str) -> None:
    """Refuse a plain array at its first entry that is not valid."""
    if not np.all(valid):
        index = tuple(np.argwhere(~np.asarray(valid))[0].tolist())
        position = str(list(index)) if index else ""
        raise ModelError(f"{argument}{position} is {array[index]:.12g}: {rule}")


def whole_number(value: Any, argument: str, least: float = 1, most: float = math.inf) -> int:
    """Read an integer in a range. ``1e9`` counts as one."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (real and math.isfinite(value) and value == int(value) and least <= value <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ModelError(f"{argument} must be a whole number {span}, not {value!r}")
    return int(value)


def fraction(value: Any, argument: str, *, zero: bool = False, one: bool = False) -> float:
    """Read a number between 0 and 1. The flags admit the ends."""
    number = float(value) if isinstance(value, numbers.Real) else math.nan
    if not (0 < number < 1 or (zero and number == 0) or (one and number == 1)):
        span = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
        raise ModelError(f"{argument} must be a number in {span}, not {value!r}")
    return number


def choice(value: Any, argument: str, options: Any) -> None:
    """Refuse a value that is not one of the named options."""
    if not isinstance(value, str) or value not in options:
        raise ModelError(f"{argument} is {value!r}: choose from {', '.join(map(repr, options))}")


def choices(values: Any, argument: str, options: Any) -> set[str]:
    """Read one of the named options, or several."""
    chosen = {values} if isinstance(values, str) else set(values)
    for value in chosen:
        choice(value, argument, options)
    return chosen


def instance_of(value: Any, argument: str, kind: type) -> None:
    """Refuse an argument of the wrong class, such as a market given for a problem."""
    if not isinstance(value, kind):
        raise ModelError(f"{argument} must be a kc.{kind.__name__}, not {type(value).__name__}")
