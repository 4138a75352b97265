"""The frame behind some events."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells, frames
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Origin:
    """Where in the user's frame the events came from. Columns are given by position."""

    source: frames.Source
    rows: Array
    result: int
    runner: int | None
    group: int | None
    format: tuple[str, float]

    def spelling(self, column: int, outcomes: tuple[Any, ...]) -> cells.Spelling:
        """Learn how a column is spelled."""
        codes, values = self.source.distinct(column, self.rows[self.rows >= 0])
        counts = {
            v: n
            for v, n in zip(values, np.bincount(codes).tolist())
            if not isinstance(v, list | dict | set | np.ndarray)
        }
        return cells.Spelling(counts, cells.by_key(outcomes, "odds"))

    def require_distinct_runners(self, column: int) -> None:
        """Refuse an event in which a runner has two rows."""
        names = self.source.each(column, cells.key)
        for rows in self.rows:
            counts = Counter(names[rows[rows >= 0]].tolist())
            if len(counts) < counts.total():
                name = counts.most_common(1)[0][0]
                row = [row for row in rows if row >= 0 and names[row] == name][1]
                raise ModelError(
                    f"{self.source.row(row)}, column {self.source.columns[column]!r} repeats "
                    f"the runner {name!r} within one event. Does event= need more columns?"
                )

    def groups(self) -> tuple[Array, Array]:
        """Give the events in order of time, and where each group starts in that order."""
        if self.group is None:
            return np.arange(len(self.rows)), np.arange(len(self.rows))

        def present(cell: Any) -> Any:
            if cells.is_blank(cell):
                raise ValueError("every event needs its group")
            return cells.key(cell)

        rows, name = self.rows[:, 0], self.source.columns[self.group]
        keys, order = self.source.each(self.group, present, rows=rows), np.arange(len(self.rows))
        if any(isinstance(key, str) and cells.ISO_DATE.match(key) for key in set(keys)):
            keys = self.source.each(self.group, cells.moment, "datetime64[us]", rows)
            order = np.argsort(keys, kind="stable")
        elif (
            all(isinstance(key, float) for key in keys)
            and len(set(keys)) > 2
            and (np.diff(keys) <= 0).all()
        ):
            raise ModelError(f"column {name!r} counts down, but rows must be oldest first")
        keys = keys[order]
        starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
        seen: set[Any] = set()
        for start in starts:
            if keys[start] in seen:
                raise ModelError(
                    f"{self.source.row(rows[start])}, column {name!r} returns to the group "
                    f"{keys[start]!r}, so the rows are not in order of time. Sort them, or "
                    "convert the column with pandas.to_datetime"
                )
            seen.add(keys[start])
        return order, starts
