"""The user's frame, with each column cleaned once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.events import cells
from kelly_cvx.inputs.labelled import as_pandas
from kelly_cvx.numerics.arrays import Array

MAX_CELLS = 5_000_000


class Source:
    """A private copy of a frame."""

    def __init__(self, frame: Any) -> None:
        frame = as_pandas(frame, "frame")
        if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
            raise ModelError(
                f"frame must be a pandas or Polars DataFrame, not {type(frame).__name__}"
            )
        check_size(len(frame))
        self.frame = frame.copy()

    def find(self, name: Any, argument: str) -> int:
        """Find a column's position."""
        return cells.find_column(list(self.frame.columns), name, argument)

    def has(self, name: Any) -> bool:
        """Tell whether there is a column of that name, in any spelling that ``find`` takes."""
        return cells.key(cells.plain(name)) in map(cells.key, map(cells.plain, self.frame.columns))

    def read(
        self,
        column: int,
        convert: Callable[[Any], Any] = cells.key,
        rows: Array | slice = slice(None),
    ) -> tuple[Array, Array]:
        """Convert a column's plain values. Give each row's position among the results, and those.

        ``convert`` raises ValueError for a value that it cannot take.
        """
        codes, values = cells.distinct(self.frame.iloc[rows, column])
        results = np.empty(len(values), dtype=object)
        for i in np.unique(codes).tolist():
            try:
                results[i] = convert(values[i])
            except ValueError as error:
                row = np.arange(len(self.frame))[rows][np.argmax(codes == i)]
                raise self.error(row, column, str(error)) from None
        return codes, results

    def each(
        self,
        column: int,
        convert: Callable[[Any], Any] = cells.key,
        rows: Array | slice = slice(None),
    ) -> Array:
        """Convert a column, and give one result a row."""
        codes, results = self.read(column, convert, rows)
        return np.asarray(results[codes])

    def error(self, row: int, column: int, cause: str) -> ModelError:
        """Give the error for a cell. A row is named by its position too if labels repeat."""
        index, cell = self.frame.index, self.frame.iloc[[row], column].tolist()[0]
        where = f"row {index[[row]].tolist()[0]!r}" + f" (position {row})" * index.has_duplicates
        return ModelError(f"{where}, column {self.frame.columns[column]!r} is {cell!r}: {cause}")


def check_size(count: int) -> None:
    """Refuse more prices than the stated limit."""
    if count > MAX_CELLS:
        raise TooLargeError(
            f"there would be {count:,} prices, and the limit is {MAX_CELLS:,}: use fewer rows"
        )
