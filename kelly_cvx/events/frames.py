"""Read a DataFrame of events, in either layout, into arrays."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.events import cells
from kelly_cvx.inputs.labelled import as_pandas
from kelly_cvx.numerics.arrays import Array

MAX_CELLS = 5_000_000


class Source:
    """A private copy of the user's frame, whose cells are read once for each distinct value."""

    def __init__(self, frame: Any) -> None:
        frame = as_pandas(frame, "frame")
        if not hasattr(frame, "columns") or not hasattr(frame, "iloc"):
            raise ModelError(
                f"frame must be a pandas or Polars DataFrame, not {type(frame).__name__}"
            )
        check_size(len(frame))
        self.frame, self.columns = frame.copy(), list(frame.columns)

    def distinct(self, column: int, rows: Array | slice = slice(None)) -> tuple[Array, list[Any]]:
        """Give the distinct cells of a column, and which of them each row holds."""
        series = self.frame.iloc[rows, column]
        try:
            codes, values = series.factorize(use_na_sentinel=False)
        except TypeError:  # lists and the like, which cannot be hashed
            codes, values = np.arange(len(series)), series
        single = (
            str(series.dtype).lower() == "float32"
        )  # keep the type, which tells the decimals meant
        return codes, list(
            values.to_numpy("float32", na_value=np.nan)
        ) if single else values.tolist()

    def read(
        self, column: int, convert: Callable[[Any], Any], rows: Array | slice = slice(None)
    ) -> tuple[Array, Array]:
        """Convert a column. Give each row's position among the results, and the results."""
        codes, values = self.distinct(column, rows)
        results = np.empty(len(values), dtype=object)
        for i, cell in enumerate(values):
            try:
                results[i] = convert(cell)
            except ValueError as error:
                row = np.arange(len(self.frame))[rows][np.argmax(codes == i)]
                raise ModelError(
                    f"{self.row(row)}, column {self.columns[column]!r} is {cell!r}: {error}"
                ) from None
        return codes, results

    def each(
        self,
        column: int,
        convert: Callable[[Any], Any],
        dtype: Any = object,
        rows: Array | slice = slice(None),
    ) -> Array:
        """Convert a column, and give one result a row."""
        codes, results = self.read(column, convert, rows)
        return np.asarray(results.astype(dtype)[codes])

    def row(self, position: int) -> str:
        """Name a row by its index label, or by its position if labels repeat."""
        index = self.frame.index
        return f"row {index[[position]].tolist()[0]!r}" + f" (position {position})" * bool(
            index.has_duplicates
        )

    def prices(self, column: int, convert: Callable[[Any], float]) -> Array:
        """Read decimal odds, with NaN for an empty or zero price."""
        return self.each(
            column,
            lambda c: math.nan if cells.is_blank(c) or cells.key(c) == 0 else convert(c),
            float,
        )


@dataclass
class Records:
    """Events as arrays of shape (events, places). A place that an event lacks has row -1."""

    odds: Array
    winner: Array
    rows: Array
    """The row of the frame that describes each cell."""
    skipped: dict[str, Array] = field(default_factory=dict)
    """For each reason, the rows left out."""


def one_row_an_event(
    source: Source, odds: Mapping[Any, Any], result: int, convert: Callable[[Any], float]
) -> Records:
    """Read a frame that has a column of prices for each outcome."""
    if not isinstance(odds, Mapping) or len(odds) < 2:
        raise ModelError(
            'odds must map each outcome to its column, as in {"H": "B365H", "A": "B365A"}'
        )
    check_size(len(source.frame) * len(odds))
    columns = [
        cells.find_column(source.columns, name, f"odds[{label!r}]") for label, name in odds.items()
    ]
    if len({*columns, result}) <= len(columns):
        raise ModelError(
            f"odds and result must name different columns, not {listing(list(odds.values()))}"
        )
    positions = {key: i for i, key in enumerate(cells.by_key(odds, "odds"))}

    def outcome(cell: Any) -> int:
        if cells.key(cell) not in positions and not cells.is_blank(cell):
            raise ValueError(
                f"it is no outcome's label ({listing([repr(label) for label in odds])})"
            )
        return positions.get(cells.key(cell), -1)

    prices = np.column_stack([source.prices(column, convert) for column in columns])
    winner = source.each(result, outcome, int)
    unpriced = np.isnan(prices).any(axis=1)
    reasons = {"no result": winner < 0, "an empty or zero price": unpriced & (winner >= 0)}
    kept = np.flatnonzero(~unpriced & (winner >= 0))
    rows = np.repeat(kept[:, None], len(columns), axis=1)
    return Records(
        prices[kept], winner[kept], rows, {r: np.flatnonzero(m) for r, m in reasons.items()}
    )


def one_row_a_runner(
    source: Source, event: Sequence[int], odds: int, result: int, convert: Callable[[Any], float]
) -> Records:
    """Read a frame that has a row for each runner, with its price and its place."""
    prices = source.prices(odds, convert)
    place = source.each(result, _place, float)
    keys = [
        source.each(column, lambda c: None if cells.is_blank(c) else cells.key(c))
        for column in event
    ]
    # A runner with neither a price nor a place never ran. One that ran unpriced could have won.
    absent = (np.isnan(prices) & ~(place >= 0)) | (place == _WITHDRAWN)
    fields: dict[Any, list[int]] = {}
    for row, name in enumerate(zip(*keys)):
        if None in name and not absent[row]:
            raise ModelError(
                f"{source.row(row)}, column {source.columns[event[name.index(None)]]!r} is empty: "
                "it must name the event"
            )
        if not absent[row]:
            fields.setdefault(name, []).append(row)
    widest = max(map(len, fields.values()), default=1)
    check_size(len(fields) * widest)
    rows = np.array(
        [runners + [-1] * (widest - len(runners)) for runners in fields.values()], int
    ).reshape(-1, widest)
    ran = rows >= 0
    won = (place[rows] == 1) & ran
    if (place > 1).any() and (((place[rows] == 0) & ran).sum(axis=1) == 1).all() and len(rows) > 2:
        raise ModelError(
            f"column {source.columns[result]!r} seems to count places from 0: the winner must be 1"
        )
    skipped, kept = (
        {"a non-runner": np.flatnonzero(absent)},
        np.ones(len(rows), dtype=bool),
    )
    for reason, faulty in {
        "no result": ~won.any(axis=1),
        "a dead heat": won.sum(axis=1) > 1,
        "an empty or zero price": (np.isnan(prices[rows]) & ran).any(axis=1),
        "a single runner": ran.sum(axis=1) < 2,
    }.items():
        skipped[reason] = rows[ran & (faulty & kept)[:, None]]
        kept &= ~faulty
    return Records(
        np.where(ran, prices[rows], np.inf)[kept], won.argmax(axis=1)[kept], rows[kept], skipped
    )


def _place(cell: Any) -> float:
    """Read a finishing place or a flag. Any code without a number, such as PU, is a loss."""
    if cells.is_blank(cell):
        return math.nan
    key = cells.key(cell)
    if isinstance(key, float):
        if key < 0 or not key.is_integer():
            raise ValueError("a result is a finishing place, or true for the winner")
        return key
    if place := re.fullmatch(r"=?(\d+)\D*", key):
        return float(place[1])
    if any(letter.isdigit() for letter in key):
        raise ValueError("a result is a finishing place, such as 1, 1st or 1 DH")
    return _FLAGS.get(key, -1.0)


_WITHDRAWN = -2.0
_FLAGS = (
    dict.fromkeys(["y", "yes", "won", "win"], 1.0)
    | dict.fromkeys(["n", "no", "lost"], 0.0)
    | dict.fromkeys(
        ["nr", "non-runner", "scr", "scratched", "wd", "withdrawn", "wv", "wx"], _WITHDRAWN
    )
)


def check_size(count: int) -> None:
    """Refuse more prices than the stated limit."""
    if count > MAX_CELLS:
        raise TooLargeError(
            f"there would be {count:,} prices, and the limit is {MAX_CELLS:,}: use fewer rows"
        )
