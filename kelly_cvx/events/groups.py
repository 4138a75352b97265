"""Put groups of events in order of time."""

import re
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.source import Source
from kelly_cvx.numerics.arrays import Array

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d( |t|$)", re.IGNORECASE)
# Months, weeks, quarters and seasons, which sort by their numbers.
_PERIOD = re.compile(r"\d{4}([-/]|[- ]?[qw])\d+|\d{4}-\d\d-\d\d/.*", re.IGNORECASE)


class Groups:
    """Each event's group, numbered in order of time if ``dated``, and of size if ``numbered``."""

    def __init__(self, source: Source, column: int, rows: Array) -> None:
        import pandas as pd

        self._source, self._column, self._rows = source, column, rows
        codes, self._values = pd.factorize(source.each(column, _present, rows))
        texts = pd.Series(map(str, self._values))
        self.numbered = all(isinstance(value, int | float) for value in self._values)
        keys: Any = self._values if self.numbered else np.arange(len(texts))
        periods = all(map(_PERIOD.fullmatch, texts))
        self.dated = periods or any(map(_ISO_DATE.match, texts))
        if periods:
            keys = texts.map(_numbers)
        elif self.dated:
            keys = pd.to_datetime(texts.str.upper(), format="ISO8601", utc=True, errors="coerce")
            for i in np.flatnonzero(keys.isna())[:1]:
                cause = "among dates it must be one too, written as 2024-01-31 or 2024-01-31 16:00"
                raise source.error(rows[np.argmax(codes == i)], column, cause)
        self.index: Array = pd.factorize(keys, sort=True)[0][codes]

    def walk(self) -> tuple[Array, Array]:
        """Give the events in order of time, and where each group starts in that order.

        Only dates set the order. Other groups must be in it already.
        """
        order = np.argsort(self.index, kind="stable") if self.dated else np.arange(len(self.index))
        starts = np.flatnonzero(np.diff(self.index[order], prepend=-1))
        _, firsts = np.unique(self.index[order][starts], return_index=True)
        advice = "not in order of time. Sort them, or convert the column with pandas.to_datetime"
        for start in np.delete(starts, firsts)[:1]:
            cause = f"it returns to an earlier group, so the rows are {advice}"
            raise self._source.error(self._rows[start], self._column, cause)
        if not self.dated and self._runs_backwards():
            name = self._source.frame.columns[self._column]
            raise ModelError(f"column {name!r} counts down, so the rows are {advice}")
        return order, starts

    def _runs_backwards(self) -> bool:
        """Tell whether the groups count down, or are dates that no reading puts in order."""
        import pandas as pd

        texts = pd.Series(map(str, self._values))
        counts = pd.Series(self._values) if self.numbered else texts.map(_numbers)
        if not self.numbered:
            readings = [
                pd.to_datetime(texts, format="mixed", dayfirst=first, errors="coerce", utc=True)
                for first in (True, False)
            ]
            if dates := [reading for reading in readings if reading.notna().all()]:
                return not any(reading.is_monotonic_increasing for reading in dates)
        return bool(counts.nunique() > 2 and counts.is_monotonic_decreasing)


def _present(value: Any) -> Any:
    if value is None:
        raise ValueError("every event needs its group")
    return cells.key(value)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
