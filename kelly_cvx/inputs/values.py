"""A quantity after evaluation: numbers over just the axes that it depends on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import POINT_AXES, Axes
from kelly_cvx.inputs.histories import Histories
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import Array, check_entries
from kelly_cvx.numerics.matrices import Matrix, dense


@dataclass(frozen=True)
class Dependence:
    """What some quantities depend on, beyond this round's signal and outcome."""

    timed: bool = False
    previous: bool = False
    history: bool = False
    depth: int = 0
    """This many rounds at each end of the horizon may differ from the rest."""
    period: int = 1
    """The rest repeat after this many."""

    def __or__(self, other: "Dependence") -> "Dependence":
        return Dependence(
            self.timed or other.timed,
            self.previous or other.previous,
            self.history or other.history,
            max(self.depth, other.depth),
            math.lcm(self.period, other.period),
        )


@dataclass(frozen=True, eq=False)
class Values:
    """A matrix with a row for each *point*, and a column for each entry of the last axis, if any.

    The points run over ``shape``, the lengths of (t, x, x_prev, y), with 1 where there is no
    dependence. A quantity that reads the history has ``levels``, whose histories stand for y.
    """

    matrix: Matrix
    shape: tuple[int, ...]
    last: str | None = None
    levels: tuple[Histories, ...] = ()
    components: Labels | None = None
    """The names along ``k``, if it has any."""
    on_arrival: "Values | None" = None
    """What these are the expectation of, if that reads ``y_next``: other dynamics give others."""

    @classmethod
    def on_levels(
        cls, arrays: Sequence[Array], levels: Sequence[Histories], last: str | None
    ) -> "Values":
        """Join one array a level, each of shape (outcomes or 1, histories, columns)."""
        joined = np.concatenate(arrays, axis=1)
        outcomes, nodes, width = joined.shape
        return cls(joined.reshape(-1, width), (1, outcomes, 1, nodes), last, tuple(levels))

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.matrix.shape[1])

    @property
    def array(self) -> Array:
        """The matrix, dense."""
        return dense(self.matrix)

    @property
    def depends(self) -> Dependence:
        """What these values depend on."""
        return Dependence(self.shape[0] > 1, self.shape[2] > 1, bool(self.levels))

    def having(self, matrix: Matrix) -> "Values":
        """Put other numbers on the same points."""
        return replace(self, matrix=matrix)

    def points_at(self, level: Histories) -> Array:
        """Index the points that a level's cells read, as (outcomes or 1, histories)."""
        rounds, outcomes, previous, signals = self.shape
        x = np.arange(outcomes)[:, None]
        if self.levels:
            return x * signals + (level.first - self.levels[0].first + np.arange(len(level)))
        leading = (level.t % rounds) * outcomes + x
        points = (leading * previous + level.previous % previous) * signals + level.signal % signals
        return np.asarray(points)

    def broadcast(self, shape: Sequence[int]) -> "Values":
        """Repeat points to fill a larger shape."""
        if tuple(shape) == self.shape:
            return self
        stored = self.matrix.size / self.matrix.shape[0]
        check_entries(math.prod(shape) * max(stored, 1), "a combination of quantities")
        points = np.broadcast_to(np.arange(self.matrix.shape[0]).reshape(self.shape), shape)
        return replace(self, matrix=self.matrix[points.ravel()], shape=tuple(shape))

    def lifted(self, levels: tuple[Histories, ...]) -> "Values":
        """Restate the values over the histories of some levels."""
        points = np.concatenate([self.points_at(level) for level in levels], axis=1)
        shape = (1, len(points), 1, points.shape[1])
        return replace(self, matrix=self.matrix[points.ravel()], shape=shape, levels=levels)

    def position(self, axes: Axes, point: int, column: int | None = None) -> str:
        """Name an entry in the user's labels, as in `` at y='cloudy', x='wet'``."""
        index = dict(zip(POINT_AXES, map(int, np.unravel_index(point, self.shape)), strict=True))
        sizes = dict(zip(POINT_AXES, self.shape, strict=True))
        where: dict[str, Any] = {}
        if self.levels:
            node = index["y"] + self.levels[0].first
            level = next(level for level in reversed(self.levels) if level.first <= node)
            where, sizes["y"] = level.describe(node - level.first), 1
        for axis in ("t", "x_prev", "y", "x"):
            if sizes[axis] > 1:
                where[axis] = index[axis] if axis == "t" else axes.labels(axis).names[index[axis]]
        if column is not None and self.last is not None:
            where[self.last] = column if self.last == "k" else axes.labels(self.last).names[column]
        return at(where)

    def require(self, valid: Any, axes: Axes, argument: str, rule: str) -> None:
        """Refuse the first stored entry for which ``valid`` is false."""
        matrix = self.matrix
        entries = matrix.ravel() if isinstance(matrix, np.ndarray) else matrix.data
        good = valid(entries)
        if not good.all():
            i = int(np.argmin(good))
            point, column = divmod(i, self.width)
            if not isinstance(matrix, np.ndarray):
                point = int(np.searchsorted(matrix.indptr, i, side="right")) - 1
                column = int(matrix.indices[i])
            where = self.position(axes, point, column)
            raise ModelError(f"{argument}{where} is {entries[i]:.12g}: {rule}")


def at(where: dict[str, Any]) -> str:
    """Write a position for a message."""
    return " at " + ", ".join(f"{k}={v!r}" for k, v in where.items()) if where else ""


def align(first: Values, second: Values) -> tuple[Values, Values]:
    """Bring two quantities onto the same points."""
    if levels := first.levels or second.levels:
        first, second = first.lifted(levels), second.lifted(levels)
    shape = np.broadcast_shapes(first.shape, second.shape)
    return first.broadcast(shape), second.broadcast(shape)
