"""A distribution at each point. One has to be sound only if it can be reached."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import POINT_AXES, Axes
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import dense, multiply

SUM_TOLERANCE = 5e-7
"""How far from one probabilities may sum: enough for single precision."""
_ALL_STAKED = 1 - 1e-9  # partial sums above this are one, and what they leave is rounding


@dataclass(frozen=True)
class Distributions:
    """Values whose columns should hold a distribution, or, if ``partial``, part of one."""

    values: Values
    axes: Axes
    argument: str
    partial: bool = False

    @classmethod
    def read(
        cls, values: Values, axes: Axes, argument: str, over: str, partial: bool = False
    ) -> "Distributions":
        """Take values whose probabilities run along the axis ``over``."""
        values.require(np.isfinite, axes, argument, "it must be a finite number")
        return cls(as_columns(values, axes, over), axes, argument, partial)

    @cached_property
    def sums(self) -> Array:
        """The sum at each point."""
        return np.asarray(self.values.matrix.sum(axis=1))

    @cached_property
    def faulty(self) -> Array:
        """Whether each point has a negative entry or the wrong sum."""
        negative = np.asarray((self.values.matrix < 0).sum(axis=1)) > 0
        error = self.sums - 1
        return np.asarray(negative | ((error if self.partial else abs(error)) > SUM_TOLERANCE))

    @cached_property
    def clean(self) -> Values:
        """The distributions with their rounding removed, and the faulty ones set to zero."""
        whole = ~self.faulty & (self.sums >= (_ALL_STAKED if self.partial else 0))
        factor = ~self.faulty / np.where(whole, self.sums, 1.0)
        matrix = multiply(self.values.matrix, factor[:, None])
        if not isinstance(matrix, np.ndarray):
            matrix.eliminate_zeros()
        return self.values.having(matrix)

    def refuse(self, points: Array, reached: Array | bool = True) -> None:
        """Raise for the first of these points that is both faulty and reached."""
        wrong = self.faulty[points] & reached
        if not wrong.any():
            return
        point = int(np.broadcast_to(points, wrong.shape)[wrong][0])
        entries = dense(self.values.matrix[[point]])[0]
        if entries.min() < 0:
            where = self.values.position(self.axes, point, int(entries.argmin()))
            raise ModelError(
                f"{self.argument}{where} is {entries.min():.12g}: it cannot be negative"
            )
        where, at_most = self.values.position(self.axes, point), "at most " * self.partial
        raise ModelError(
            f"{self.argument}{where} sums to {self.sums[point]:.12g} over {self.values.last}: it "
            f"must sum to {at_most}one"
        )


def as_columns(values: Values, axes: Axes, over: str) -> Values:
    """Turn the axis ``over`` into the columns, at its full length."""
    shape, matrix, width = list(values.shape), values.matrix, len(axes.labels(over))
    if over in POINT_AXES:
        axis = POINT_AXES.index(over)
        matrix = np.moveaxis(values.array.reshape(shape), axis, -1).reshape(-1, shape[axis])
        shape[axis] = 1
    if matrix.shape[1] < width:
        matrix = np.repeat(dense(matrix), width, axis=1)
    return Values(matrix, tuple(shape), over, values.levels)
