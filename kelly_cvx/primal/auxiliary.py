"""Variables of a program beyond the law itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp

from kelly_cvx.flow.layers import Field
from kelly_cvx.numerics.arrays import Array


class Point(NamedTuple):
    """A polished answer, which the variables are set to so that the program can judge it."""

    variable: Array
    """The value of the program's main variable."""
    law: Field
    log_prices: Field


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """An expression, and the constraints on any new variables in it."""

    expression: cp.Expression
    constraints: list[cp.Constraint] = field(default_factory=list)
    assign: Callable[[Point], None] = lambda _: None
    """Sets those variables."""
