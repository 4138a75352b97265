"""Number the groups of events: in order of time if they have one, and else in a shuffled order."""

import re
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.events import cells
from kelly_cvx.events.source import Source
from kelly_cvx.numerics.arrays import Array

_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ tT]|$)"
# Months, weeks, quarters and seasons, which sort by their numbers.
_PERIOD = re.compile(r"\d{4}([-/]|[- ]?[qw])\d+|\d{4}-\d\d-\d\d/.*", re.IGNORECASE)


class Groups(NamedTuple):
    """Each event's group, numbered from zero. The order of the rows has no say in that."""

    numbers: Array
    timed: bool
    """Whether the groups are dates, periods or numbers, and so are numbered in order of time."""

    @classmethod
    def read(cls, source: Source, column: int, rows: Array) -> "Groups":
        """Read a column, at each event's rows. A place that an event lacks has the row -1."""
        import pandas as pd

        event, rows = np.nonzero(rows >= 0)[0], rows[rows >= 0]
        codes, values = pd.factorize(source.each(column, _present, rows))
        texts, timed = pd.Series(map(str, values)), True
        if all(isinstance(value, int | float) for value in values):
            keys = values
        elif all(map(_PERIOD.fullmatch, texts)):
            keys = texts.map(lambda text: tuple(map(int, re.findall(r"\d+", text))))
        elif (keys := _iso_dates(texts)).notna().any():
            for i in np.flatnonzero(keys.isna())[:1]:
                cause = "among dates it must be one too, written as 2024-01-31 or 2024-01-31 16:00"
                raise source.error(rows[np.argmax(codes == i)], column, cause)
        else:
            keys, timed = pd.util.hash_pandas_object(texts, index=False), False
        by_row = pd.factorize(keys, sort=True)[0][codes]
        numbers = by_row[np.diff(event, prepend=-1) > 0]
        for row in rows[by_row != numbers[event]][:1]:
            raise source.error(row, column, "another runner of this event is in another group")
        return cls(numbers, timed)


def _iso_dates(texts: Any) -> Any:
    import pandas as pd

    dated = texts.str.upper().where(texts.str.match(_ISO_DATE))
    return pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")


def _present(value: Any) -> Any:
    if value is None:
        raise ValueError("every event needs its group. Fill it in, or drop the row")
    return cells.key(value)
