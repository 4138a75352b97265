"""Read a frame of events, in either layout, into arrays of shape (events, places)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.groups import Groups
from kelly_cvx.events.odds import reader
from kelly_cvx.events.source import Source, check_size
from kelly_cvx.numerics.arrays import Array

VOID = -1
"""The result of an event whose stakes were refunded."""
_NO_RESULT = -2
_UNPRICED = "an empty or zero price"
_LARGEST_EXACT = 2**53  # past this, floats cannot tell whole numbers apart

# A runner's result, where that is no finishing place.
_LOST, _FAILED, _WITHDRAWN, _REFUNDED = 0, -1, -2, -3
_CODES = {
    code: place
    for place, codes in {
        1: "w win won winner y yes",
        _LOST: "l lose lost loser n no placed unplaced",
        _FAILED: "p pu pulledup f fe fell u ur unseated b bd broughtdown r rr ref refused ro "
        "ranout s su slippedup co carriedout lft d dq dsq disq disqualified dnf tnp",
        _WITHDRAWN: "nr nonrunner removed scr scratched wd withdrawn wv wva wx wxa wxnr dns",
    }.items()
    for code in codes.split()
}


class Records(NamedTuple):
    """Events. A place that an event lacks has infinite odds and the row -1."""

    odds: Array
    rows: Array
    """The row of the frame that describes each place."""
    results: Array
    skipped: dict[str, Array]
    """For each reason, the rows left out."""


@dataclass(frozen=True)
class Layout:
    """What the columns of a frame mean, by their names. ``event`` is empty for one row an event."""

    odds: Any
    result: Any
    odds_format: str
    commission: float
    void: dict[Any, Any]
    group: Any
    event: list[Any] = field(default_factory=list)
    runner: Any = None

    @property
    def outcomes(self) -> tuple[Any, ...]:
        """The outcomes' labels, if all events have the same."""
        return () if self.event else tuple(self.odds)

    def read(self, source: Source, *, upcoming: bool = False) -> Records:
        """Read the events. Of upcoming ones, a result can only mark a non-runner."""
        result = None if upcoming else source.find(self.result, "result")
        return self._by_runner(source, result) if self.event else self._by_event(source, result)

    def groups(self, source: Source, rows: Array) -> Groups | None:
        """Read the groups of some events, if a column was named for them."""
        if self.group is None:
            return None
        return Groups.read(source, source.find(self.group, "group"), rows)

    def _prices(self, source: Source, column: int) -> Array:
        """Read decimal odds, with NaN for an empty or zero price."""
        convert = reader(self.odds_format, self.commission)
        return source.each(column, lambda v: np.nan if v in (None, 0) else convert(v)).astype(float)

    def _by_event(self, source: Source, result: int | None) -> Records:
        odds = self.odds
        if not isinstance(odds, Mapping) or len(odds) < 2:
            raise ModelError(
                'odds must map each outcome to its column, as in {"H": "B365H", "A": "B365A"}'
            )
        check_size(len(source.frame) * len(odds))
        columns = [source.find(name, f"odds[{label!r}]") for label, name in odds.items()]
        if len({*columns, result}) <= len(columns):
            raise ModelError(
                f"odds and result must name different columns, not {listing(list(odds.values()))}"
            )
        keys = cells.by_key([*odds, *self.void.values()], "odds, with void,")
        positions = {key: i if i < len(odds) else VOID for i, key in enumerate(keys)}

        def position(value: Any) -> int:
            if value is not None and cells.key(value) not in positions:
                labels = listing([repr(label) for label in odds])
                raise ValueError(f"it is no outcome's label ({labels}). If it refunds, give void=")
            return positions.get(cells.key(value), _NO_RESULT)

        prices = np.column_stack([self._prices(source, column) for column in columns])
        winner = np.zeros(len(prices)) if result is None else source.each(result, position)
        unsettled, unpriced = winner == _NO_RESULT, np.isnan(prices).any(axis=1)
        kept = np.flatnonzero(~unsettled & ~unpriced)
        skipped = {"no result": unsettled, _UNPRICED: unpriced & ~unsettled}
        return Records(
            prices[kept],
            np.repeat(kept[:, None], len(columns), axis=1),
            winner[kept].astype(int),
            {reason: np.flatnonzero(marked) for reason, marked in skipped.items()},
        )

    def _by_runner(self, source: Source, result: int | None) -> Records:
        prices = self._prices(source, source.find(self.odds, "odds"))
        place = np.full(len(prices), float(_LOST))
        if result is not None:
            place = self._places(source, result)
        elif source.has(self.result):
            marked = self._places(source, source.find(self.result, "result"))
            place[marked == _WITHDRAWN] = _WITHDRAWN
        # A runner with neither a price nor a place never ran. One that ran unpriced could have won.
        absent = (np.isnan(prices) & ~(place >= _LOST)) | (place == _WITHDRAWN)
        rows = self._fields(source, np.flatnonzero(~absent))
        ran = rows >= 0
        won, lost, void = ((place[rows] == code) & ran for code in (1, _LOST, _REFUNDED))
        if (place > 1).any() and (lost.sum(axis=1) == 1).all() and len(rows) > 2:
            raise ModelError("result seems to count places from 0: the winner must be 1")
        decided = ~void.any(axis=1) & (result is not None)
        skipped, kept = {"a non-runner": np.flatnonzero(absent)}, np.ones(len(rows), dtype=bool)
        for reason, faulty in {
            "no result": decided & ~won.any(axis=1),
            "a dead heat": decided & (won.sum(axis=1) > 1),
            _UNPRICED: (np.isnan(prices[rows]) & ran).any(axis=1),
            "a single runner": ran.sum(axis=1) < 2,
        }.items():
            skipped[reason] = rows[ran & (faulty & kept)[:, None]]
            kept &= ~faulty
        winner = np.where(decided, won.argmax(axis=1), VOID)
        return Records(np.where(ran, prices[rows], np.inf)[kept], rows[kept], winner[kept], skipped)

    def _fields(self, source: Source, running: Array) -> Array:
        """Gather the rows of each event."""
        keys = [source.each(source.find(name, "event"), _name, running) for name in self.event]
        column = None if self.runner is None else source.find(self.runner, "runner")
        names = running if column is None else source.each(column, rows=running)
        fields: dict[Any, dict[Any, int]] = {}
        for row, name, *event in zip(running.tolist(), names, *keys):
            if fields.setdefault(tuple(event), {}).setdefault(name, row) != row:
                assert column is not None
                cause = f"it repeats the runner {name!r} within one event. Are rows given twice, "
                raise source.error(row, column, cause + "or does event= need more columns?")
        widest = max(map(len, fields.values()), default=1)
        check_size(len(fields) * widest)
        padded = [
            [*runners.values(), *[-1] * (widest - len(runners))] for runners in fields.values()
        ]
        return np.array(padded, dtype=int).reshape(-1, widest)

    def _places(self, source: Source, result: int) -> Array:
        places = source.each(result, self._place).astype(float)
        for row in np.flatnonzero(source.each(result) == "w")[: int((places > 1).any())]:
            raise source.error(row, result, "among places it could mean won or withdrawn")
        return places

    def _place(self, value: Any) -> float:
        key = cells.key(value)
        if key is None or key in self.void:
            return np.nan if key is None else _REFUNDED
        if isinstance(key, int | float) and key >= 0 and float(key).is_integer():
            return key
        place = re.fullmatch(r"=?(\d+) ?(\D*)", str(key))
        if place and place[2] not in _CODES:  # 1st and 1 DH, but not 1 DQ
            return int(place[1])
        if (code := re.sub(r"[\s/._-]", "", str(key))) not in _CODES:
            raise ValueError(
                "it is no finishing place, true or false, or known code. Write WINNER, LOSER or NR "
                "for it or, if it refunds the event, give void="
            )
        return _CODES[code]


def _name(value: Any) -> Any:
    if value is None:
        raise ValueError("it must name the event")
    if isinstance(value, float) and abs(value) > _LARGEST_EXACT:
        raise ValueError("a float has lost this name's last digits. Read the column as text")
    return cells.key(value)
