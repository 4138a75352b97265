"""Past events, each with its own prices and its result."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kelly_cvx.books.odds import FAIR
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells, frames
from kelly_cvx.events.odds import reader
from kelly_cvx.events.origin import Origin
from kelly_cvx.immutable import Immutable
from kelly_cvx.numerics.arrays import Array, read_only


class Events(Immutable, Printable):
    """A table of settled events, made by :meth:`from_frame` or :meth:`from_runners`.

    Spaces, letter case and numbers written as text make no difference. An ambiguous cell raises
    :class:`ModelError`. Rows without a price or a result are left out, with a warning.

    Attributes
    ----------
    outcomes : tuple
        The outcomes' labels. Empty when each event has runners of its own.
    odds : numpy.ndarray, shape (events, outcomes)
        Decimal odds. A smaller field is padded with ``inf``.
    results : numpy.ndarray, shape (events,)
        The position of each winner.
    skipped : dict
        For each reason, the number of rows left out.
    skipped_rows : dict
        For each reason, their index labels.
    """

    outcomes: tuple[Any, ...]
    odds: Array
    results: Array
    skipped: dict[str, int]
    skipped_rows: dict[str, list[Any]]
    compiled: Origin
    """For the package's own use."""

    def __init__(self) -> None:
        raise ModelError("make events with Events.from_frame or Events.from_runners")

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        odds: Mapping[Any, Any],
        result: Any,
        group: Any = None,
        odds_format: str = "decimal",
        commission: float = 0,
    ) -> "Events":
        """Read a DataFrame with one row an event, oldest first.

        Parameters
        ----------
        frame : pandas.DataFrame
            It is copied. Up to 5,000,000 prices.
        odds : mapping
            For each outcome's label, the column of its prices.
        result : column name
            The label of what happened.
        group : column name, optional
            Events that share a value are staked together, before any is settled.
        odds_format, commission
            As for :func:`decimal_odds`.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"home": [1.8, "2.1"], "away": [2.0, 1.7], "won": ["H", " a"]})
        >>> kc.Events.from_frame(frame, odds={"H": "home", "A": "away"}, result="won").results
        array([0, 1])
        """
        source = frames.Source(frame)
        column = cells.find_column(source.columns, result, "result")
        records = frames.one_row_an_event(source, odds, column, reader(odds_format, commission))
        return cls._of(
            source,
            records,
            group,
            outcomes=tuple(odds),
            result=column,
            runner=None,
            format=(odds_format, commission),
        )

    @classmethod
    def from_runners(
        cls,
        frame: Any,
        *,
        event: Any,
        odds: Any,
        result: Any,
        runner: Any = None,
        group: Any = None,
        odds_format: str = "decimal",
        commission: float = 0,
    ) -> "Events":
        """Read a DataFrame with one row a runner. Fields may differ in size.

        A non-runner, which has neither a price nor a place or has a code such as ``NR``, is left
        out. A whole event is left out if
        a runner ran without a price, or if it has no single winner.

        Parameters
        ----------
        frame : pandas.DataFrame
        event : column name or list of them
            What tells the events apart.
        odds : column name
            Each runner's price to win.
        result : column name
            The finishing place, or true for the winner. A code such as ``PU`` is a loss.
        runner : column name, optional
            The label that features read as ``x``. The rows are never told apart by their order,
            which is often the order of finishing.
        group, odds_format, commission
            As for :meth:`from_frame`.

        Examples
        --------
        >>> import pandas as pd
        >>> rows = [(1, 1.5, 2), (1, 2.5, 1), (2, 2.0, 1), (2, 3.0, 3), (2, 4.0, 2)]
        >>> frame = pd.DataFrame(rows, columns=["race", "price", "place"])
        >>> len(kc.Events.from_runners(frame, event="race", odds="price", result="place"))
        2
        """
        source = frames.Source(frame)

        def find(name: Any, argument: str) -> int:
            return cells.find_column(source.columns, name, argument)

        keys = [find(name, "event") for name in (event if isinstance(event, list) else [event])]
        column, named = find(result, "result"), None if runner is None else find(runner, "runner")
        if column in (*keys, named, find(odds, "odds")):
            raise ModelError(f"result names {result!r}, which event, odds or runner names too")
        records = frames.one_row_a_runner(
            source, keys, find(odds, "odds"), column, reader(odds_format, commission)
        )
        events = cls._of(
            source,
            records,
            group,
            outcomes=(),
            result=column,
            runner=named,
            format=(odds_format, commission),
        )
        if np.median(events.margins) < -0.2:
            raise ModelError(
                f"1/odds typically sum to only {1 + np.median(events.margins):.2f}, so runners are "
                "missing. Every runner of an event needs its row, the losers too"
            )
        if named is not None:
            events.compiled.require_distinct_runners(named)
        return events

    @classmethod
    def _of(
        cls,
        source: frames.Source,
        records: frames.Records,
        group: Any,
        outcomes: tuple[Any, ...],
        **origin: Any,
    ) -> "Events":
        rows = {
            reason: source.frame.index[found].tolist()
            for reason, found in records.skipped.items()
            if len(found)
        }
        summary = "; ".join(
            f"{len(found):,} for {reason} (index {listing(found, 3)})"
            for reason, found in rows.items()
        )
        if not len(records.winner):
            raise ModelError(
                f"frame has no usable event{'. Rows left out: ' * bool(rows)}{summary}"
            )
        events = cls.__new__(cls)
        group = None if group is None else cells.find_column(source.columns, group, "group")
        vars(events).update(
            outcomes=outcomes,
            odds=read_only(records.odds),
            results=read_only(records.winner),
            skipped={reason: len(found) for reason, found in rows.items()},
            skipped_rows=rows,
            compiled=Origin(source, records.rows, group=group, **origin),
        )
        if rows:
            warnings.warn(f"rows left out: {summary}. See events.skipped", stacklevel=3)
        return events

    def __len__(self) -> int:
        return len(self.results)

    @property
    def margins(self) -> Array:
        """Each event's sum of 1/odds, less one. Below zero it is an apparent arbitrage."""
        return np.asarray((1 / self.odds).sum(axis=1) - 1)

    def _summary(self) -> Summary:
        fields, margins = np.isfinite(self.odds).sum(axis=1), self.margins
        outcomes = listing(self.outcomes) or f"up to {fields.max()} runners"
        facts: Sequence[tuple[str, Any]] = [
            ("events", f"{len(self):,}"),
            ("outcomes", outcomes),
            ("median margin", f"{100 * np.median(margins):.2f}%"),
            ("arbitrages", int((margins < -FAIR).sum())),
            *(("left out", f"{count:,} for {reason}") for reason, count in self.skipped.items()),
        ]
        return Summary("Events", facts)
