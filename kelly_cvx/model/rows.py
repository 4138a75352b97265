"""Rows of probabilities. A row has to be sound only if it can be reached."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model import sparse
from kelly_cvx.model.axes import Axes
from kelly_cvx.model.base import ROW_TOLERANCE, Array
from kelly_cvx.model.values import Values, dense, multiply


@dataclass(frozen=True)
class Rows:
    """Values whose columns should hold a distribution, or, if ``partial``, part of one."""

    values: Values
    axes: Axes
    argument: str
    partial: bool = False

    @classmethod
    def read(
        cls, values: Values, axes: Axes, argument: str, over: str, partial: bool = False
    ) -> "Rows":
        """Turn the axis ``over``, which the probabilities run along, into the columns."""
        values.require(np.isfinite, axes, argument, "it must be a finite number")
        shape, matrix, width = list(values.shape), values.matrix, len(axes.labels(over))
        if over in ("x", "y"):
            axis = 1 if over == "x" else 3
            matrix = np.moveaxis(matrix.reshape(shape), axis, -1).reshape(-1, shape[axis])
            shape[axis] = 1
        if matrix.shape[1] < width:
            matrix = np.repeat(dense(matrix), width, axis=1)
        return cls(Values(matrix, tuple(shape), over, values.levels), axes, argument, partial)

    @cached_property
    def sums(self) -> Array:
        """The sum of each row."""
        return np.asarray(self.values.matrix.sum(axis=1))

    @cached_property
    def faulty(self) -> Array:
        """Whether each row has a negative entry or the wrong sum."""
        negative = np.asarray((self.values.matrix < 0).sum(axis=1)) > 0
        error = self.sums - 1
        return np.asarray(negative | ((error if self.partial else abs(error)) > ROW_TOLERANCE))

    @cached_property
    def clean(self) -> Values:
        """The rows with their rounding removed, and the faulty ones set to zero."""
        whole = ~self.faulty & (self.sums >= (1 - 1e-9 if self.partial else 0))
        factor = ~self.faulty / np.where(whole, self.sums, 1.0)
        matrix = multiply(self.values.matrix, factor[:, None])
        if sparse.issparse(matrix):
            matrix.eliminate_zeros()
        return self.values.having(matrix)

    def refuse(self, rows: Array, reached: Array | bool = True) -> None:
        """Raise for the first of these rows that is both faulty and reached."""
        wrong = self.faulty[rows] & reached
        if not wrong.any():
            return
        row = int(np.broadcast_to(rows, wrong.shape)[wrong][0])
        entries = dense(self.values.matrix[[row]])[0]
        if entries.min() < 0:
            where = self.values.position(self.axes, row, int(entries.argmin()))
            raise ModelError(
                f"{self.argument}{where} is {entries.min():.12g}: it cannot be negative"
            )
        raise ModelError(
            f"{self.argument}{self.values.position(self.axes, row)} sums to {self.sums[row]:.12g} "
            f"over {self.values.last}: it must sum to {'at most ' * self.partial}one"
        )
