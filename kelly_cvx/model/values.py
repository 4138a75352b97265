"""A quantity after evaluation: numbers over just the axes that it depends on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.model import sparse
from kelly_cvx.model.axes import ROW_AXES, Axes, Labels
from kelly_cvx.model.base import Array, Matrix
from kelly_cvx.model.histories import Histories

MAX_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Needs:
    """What a computation has to remember in order to read some quantities."""

    timed: bool = False
    previous: bool = False
    history: bool = False
    depth: int = 0
    """This many rounds at each end of the horizon may differ from the rest."""

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            self.timed or other.timed,
            self.previous or other.previous,
            self.history or other.history,
            max(self.depth, other.depth),
        )


@dataclass(frozen=True, eq=False)
class Values:
    """A matrix whose rows run over ``shape`` and whose columns run over the last axis, if any.

    ``shape`` holds the lengths of (t, x, x_prev, y), with 1 where there is no dependence.
    A quantity that reads the history has ``levels``, and its ``y`` runs over their histories.
    """

    matrix: Matrix
    shape: tuple[int, ...]
    last: str | None = None
    levels: tuple[Histories, ...] = ()
    components: Labels | None = None
    """The names along ``k``, if it has any."""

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
    def needs(self) -> Needs:
        """What must be remembered to read these values."""
        return Needs(self.shape[0] > 1, self.shape[2] > 1, bool(self.levels))

    def having(self, matrix: Matrix) -> "Values":
        """Put other numbers on the same rows."""
        return replace(self, matrix=matrix)

    def rows_at(self, level: Histories) -> Array:
        """Index the rows that a level's cells read, as (outcomes or 1, histories)."""
        rounds, outcomes, previous, signals = self.shape
        x = np.arange(outcomes)[:, None]
        if self.levels:
            return x * signals + (level.first - self.levels[0].first + np.arange(len(level)))
        leading = (level.t % rounds) * outcomes + x
        rows = (leading * previous + level.previous % previous) * signals + level.signal % signals
        return np.asarray(rows)

    def broadcast(self, shape: Sequence[int]) -> "Values":
        """Repeat rows to fill a larger shape."""
        if tuple(shape) == self.shape:
            return self
        stored = self.matrix.size / self.matrix.shape[0]
        check_entries(math.prod(shape) * max(stored, 1), "a combination of quantities")
        rows = np.broadcast_to(np.arange(self.matrix.shape[0]).reshape(self.shape), shape)
        return replace(self, matrix=self.matrix[rows.ravel()], shape=tuple(shape))

    def lifted(self, levels: tuple[Histories, ...]) -> "Values":
        """Restate the values over the histories of some levels."""
        rows = np.concatenate([self.rows_at(level) for level in levels], axis=1)
        shape = (1, len(rows), 1, rows.shape[1])
        return replace(self, matrix=self.matrix[rows.ravel()], shape=shape, levels=levels)

    def position(self, axes: Axes, row: int, column: int | None = None) -> str:
        """Name an entry in the user's labels, as in `` at y='cloudy', x='wet'``."""
        index = dict(zip(ROW_AXES, map(int, np.unravel_index(row, self.shape)), strict=True))
        sizes = dict(zip(ROW_AXES, self.shape, strict=True))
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
        is_sparse = sparse.issparse(self.matrix)
        entries = self.matrix.data if is_sparse else self.matrix.ravel()
        good = valid(entries)
        if not good.all():
            i = int(np.argmin(good))
            row, column = divmod(i, self.width)
            if is_sparse:
                row = int(np.searchsorted(self.matrix.indptr, i, side="right")) - 1
                column = int(self.matrix.indices[i])
            where = self.position(axes, row, column)
            raise ModelError(f"{argument}{where} is {entries[i]:.12g}: {rule}")


def at(where: dict[str, Any]) -> str:
    """Write a position for a message."""
    return " at " + ", ".join(f"{k}={v!r}" for k, v in where.items()) if where else ""


def align(first: Values, second: Values) -> tuple[Values, Values]:
    """Bring two quantities onto the same rows."""
    if levels := first.levels or second.levels:
        first, second = first.lifted(levels), second.lifted(levels)
    shape = np.broadcast_shapes(first.shape, second.shape)
    return first.broadcast(shape), second.broadcast(shape)


def dense(matrix: Matrix) -> Array:
    """Give a matrix as a NumPy array."""
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    check_entries(math.prod(matrix.shape), "a dense copy of a sparse table")
    return np.asarray(matrix.toarray())


def fastest(matrix: Matrix) -> Matrix:
    """Store a matrix densely or sparsely, whichever multiplies a vector faster."""
    is_sparse = sparse.issparse(matrix)
    entries = matrix.nnz if is_sparse else np.count_nonzero(matrix)
    if math.prod(matrix.shape) <= 10_000 + 5 * entries:
        return dense(matrix)
    matrix = sparse.csr_array(matrix)
    if max(matrix.nnz, *matrix.shape) >= 2**31:
        return matrix
    narrow = (index.astype(np.int32, copy=False) for index in (matrix.indices, matrix.indptr))
    return sparse.csr_array((matrix.data, *narrow), matrix.shape)


def multiply(matrix: Matrix, factor: Matrix) -> Matrix:
    """Multiply entry by entry, with broadcasting, and keep a sparse matrix sparse."""
    if sparse.issparse(factor):
        matrix, factor = factor, matrix
    return sparse.csr_array(matrix.multiply(factor)) if sparse.issparse(matrix) else matrix * factor


def check_entries(entries: float, what: str) -> None:
    """Refuse an array before it is allocated."""
    if entries > MAX_ENTRIES:
        raise TooLargeError(
            f"{what} would hold {entries:,.0f} numbers, and the limit is {MAX_ENTRIES:,}. Leave "
            "out the axes that it does not depend on, or use a sparse kc.table with method='dual'"
        )
