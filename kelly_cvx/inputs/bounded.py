"""Dynamics that are known only between two quantities."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import Axes, Quantity
from kelly_cvx.inputs.distributions import SUM_TOLERANCE, as_columns
from kelly_cvx.inputs.functions import reads_history
from kelly_cvx.inputs.labelled import Labelled
from kelly_cvx.inputs.quantity import Reader
from kelly_cvx.inputs.roles import DYNAMICS
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values, align
from kelly_cvx.numerics.arrays import TINY, Array

_ROUNDING = 2e-15  # bounds whose sum is this near one leave a single law


@dataclass(frozen=True, eq=False)
class Bounded:
    """Bounds on the law of the next signal, made by :func:`interval`."""

    lower: Quantity
    upper: Quantity

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError("kc.interval is only for a market's dynamics")


class EstimatedTable(Table):
    """Dynamics that were counted from a record, with bounds that hold at some confidence."""

    lower: Table
    upper: Table
    confidence: float

    def __init__(
        self, chances: Labelled, axes: list[str], lower: Array, upper: Array, confidence: float
    ) -> None:
        super().__init__(chances, axes)
        least, most = (Table(Labelled(side, chances.keys), axes) for side in (lower, upper))
        self._set(lower=least, upper=most, confidence=confidence)


def interval(lower: Quantity, upper: Quantity) -> Bounded:
    """Say that each chance of ``y_next`` is known only to lie between two quantities.

    Give this as a market's ``dynamics``. The adversary then picks the next signal's law afresh in
    every round and state. Calls that need one law, such as :func:`simulate`, take the one that lies
    the same share of the way from each lower bound to its upper one.

    Examples
    --------
    >>> moves = kc.interval([0.2, 0.6], [0.4, 0.8])
    >>> market = kc.Market(2, ["tip", "none"], 2, odds=2, dynamics=moves, initial=[0, 1])
    >>> sure = market.prob(lambda x: x == 1, given=lambda y: y == "tip") >= 1
    >>> round(kc.solve(kc.Problem(market, sure)).growth / np.log(2).item(), 9)
    0.2
    """
    return Bounded(lower, upper)


class Bounds(NamedTuple):
    """The two bounds, and one law between them, on the same points."""

    lower: Values
    upper: Values
    centre: Values

    @classmethod
    def read(cls, given: Bounded | EstimatedTable, axes: Axes) -> "Bounds":
        """Check the bounds. A row that no law fits is refused, unless it is all zeros."""
        lower, upper = align(_side(given.lower, "lower", axes), _side(given.upper, "upper", axes))
        room = upper.having(upper.array - lower.array)
        rule = "the bounds are crossed"
        room.require(lambda width: width >= 0, axes, "the dynamics' upper less lower", rule)
        least, most = lower.array.sum(axis=1), upper.array.sum(axis=1)
        for name, sums, wrong in (
            ("lower", least, least > 1 + SUM_TOLERANCE),
            ("upper", most, (most > 0) & (most < 1 - SUM_TOLERANCE)),
        ):
            for point in np.flatnonzero(wrong)[:1]:
                raise ModelError(
                    f"the dynamics' {name} bound{lower.position(axes, point)} sums to "
                    f"{sums[point]:.12g} over y_next, so no law lies between the bounds"
                )
        share = (1 - least).clip(0, most - least) / np.maximum(most - least, TINY)
        centre = lower.array + share[:, None] * room.array
        if isinstance(given, EstimatedTable):
            centre = _side(given, "centre", axes).array
        exact = (np.minimum(1 - least, most - 1) <= _ROUNDING)[:, None]
        one_law = centre / np.maximum(centre.sum(axis=1, keepdims=True), TINY)
        lower, upper = (
            side.having(np.where(exact, one_law, side.array)) for side in (lower, upper)
        )
        return cls(lower, upper, lower.having(centre))


def _side(quantity: Quantity, side: str, axes: Axes) -> Values:
    argument = f"the dynamics' {side} bound"
    if reads_history(quantity, argument):
        raise ModelError(f"{argument} reads the history: it may take t, x_prev, y, x and y_next")
    values = Reader(axes, argument, DYNAMICS).markov(quantity)
    values.require(lambda p: (p >= 0) & (p <= 1), axes, argument, "it must lie in [0, 1]")
    values = as_columns(values, axes, "y_next")
    return values.having(values.array)
