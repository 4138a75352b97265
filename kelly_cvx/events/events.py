"""Past events, each with its own prices and its result."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.books.odds import FAIR
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.errors import ModelError
from kelly_cvx.events import artefacts, cells
from kelly_cvx.events.frames import VOID, Layout
from kelly_cvx.events.groups import Groups
from kelly_cvx.events.source import Source
from kelly_cvx.immutable import Immutable
from kelly_cvx.numerics.arrays import Array, read_only

_LEAST_MARGIN = -0.2  # no real book is typically this generous


@dataclass(frozen=True, eq=False)
class Origin:
    """Where in the user's frame some events came from."""

    source: Source
    layout: Layout
    rows: Array
    result: int
    groups: Groups | None


class Events(Immutable, Printable):
    """A table of settled events, made by :meth:`from_frame` or :meth:`from_runners`.

    Spaces, letter case and numbers written as text make no difference. An ambiguous cell raises
    :class:`ModelError`. Rows without a price or a result are left out, with a warning.

    Attributes
    ----------
    outcomes : tuple
        The outcomes' labels. Empty when each event has runners of its own.
    odds : numpy.ndarray, shape (events, outcomes)
        Decimal odds, less the commission on a lone bet. A smaller field is padded with ``inf``.
    results : numpy.ndarray, shape (events,)
        The position of each winner, or -1 for a void event.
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
        void: Any = (),
    ) -> "Events":
        """Read a DataFrame with one row an event, in any order.

        Parameters
        ----------
        frame : pandas.DataFrame
            It is copied. Up to 5,000,000 prices.
        odds : mapping
            For each outcome's label, the column of its prices.
        result : column name
            The label of what happened.
        group : column name, optional
            Events that share a value are staked together, before any is settled, and may share
            their luck. Dates, periods and numbers also give the order of time.
        odds_format : str
            As for :func:`decimal_odds`.
        commission : float, default 0
            The share of an event's net winnings that an exchange keeps.
        void : label or list of them, optional
            Results on which every stake is refunded, such as a tie in a book without a draw.

        Examples
        --------
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"home": [1.8, "2.1"], "away": [2.0, 1.7], "won": ["H", " a"]})
        >>> kc.Events.from_frame(frame, odds={"H": "home", "A": "away"}, result="won").results
        array([0, 1])
        """
        layout = Layout(copy.copy(odds), result, odds_format, commission, _labels(void), group)
        return cls._of(Source(frame), layout)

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
        void: Any = (),
    ) -> "Events":
        """Read a DataFrame with one row a runner. Fields may differ in size.

        A non-runner, which has neither a price nor a place or has a code such as ``NR``, is left
        out. A whole event is left out if a runner ran without a price, or if it has no single
        winner.

        Parameters
        ----------
        frame : pandas.DataFrame
        event : column name or list of them
            What tells the events apart.
        odds : column name
            Each runner's price to win.
        result : column name
            The finishing place, or true for the winner. A code such as ``PU`` is a loss, and
            one that is not known is an error.
        runner : column name, optional
            The label that features read as ``x``. The rows are never told apart by their order,
            which is often the order of finishing.
        group, odds_format, commission, void
            As for :meth:`from_frame`.

        Examples
        --------
        >>> import pandas as pd
        >>> rows = [(1, 1.5, 2), (1, 2.5, 1), (2, 2.0, 1), (2, 3.0, 3), (2, 4.0, 2)]
        >>> frame = pd.DataFrame(rows, columns=["race", "price", "place"])
        >>> len(kc.Events.from_runners(frame, event="race", odds="price", result="place"))
        2
        """
        source, keys = Source(frame), list(event) if isinstance(event, list) else [event]
        others = [
            source.find(name, "a column") for name in (*keys, odds, runner) if name is not None
        ]
        if source.find(result, "result") in others:
            raise ModelError(f"result names {result!r}, which event, odds or runner names too")
        layout = Layout(odds, result, odds_format, commission, _labels(void), group, keys, runner)
        events = cls._of(source, layout)
        if np.median(events.margins) < _LEAST_MARGIN:
            raise ModelError(
                f"1/odds typically sum to only {1 + np.median(events.margins):.2f}, so runners are "
                "missing. Every runner of an event needs its row, the losers too"
            )
        return events

    @classmethod
    def _of(cls, source: Source, layout: Layout) -> "Events":
        column = source.find(layout.result, "result")
        records, index = layout.read(source), source.frame.index
        rows = {why: index[found].tolist() for why, found in records.skipped.items() if len(found)}
        summary = "; ".join(
            f"{len(found):,} for {why} (index {listing(found, 3)})" for why, found in rows.items()
        )
        if (records.results == VOID).all():
            raise ModelError(
                f"frame has no usable event{'. Rows left out: ' * bool(rows)}{summary}"
            )
        events = cls.__new__(cls)
        vars(events).update(
            outcomes=layout.outcomes,
            odds=read_only(records.odds),
            results=read_only(records.results),
            skipped={why: len(found) for why, found in rows.items()},
            skipped_rows=rows,
            compiled=Origin(
                source, layout, records.rows, column, layout.groups(source, records.rows)
            ),
        )
        origin, settled = events.compiled, events.results != VOID
        firsts, odds, won = origin.rows[settled, 0], events.odds[settled], events.results[settled]
        odds, won = (odds, won) if layout.outcomes else artefacts.by_price(odds, won)
        artefacts.refuse_winners_column(layout.outcomes, odds, won)
        groups = origin.groups.numbers[settled] if origin.groups else firsts
        artefacts.refuse_repeats(source, firsts, column, groups, odds, won)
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
            *[("void", int((self.results == VOID).sum()))] * bool(self.compiled.layout.void),
            *(("left out", f"{count:,} for {reason}") for reason, count in self.skipped.items()),
        ]
        return Summary("Events", facts)


def _labels(void: Any) -> dict[Any, Any]:
    return cells.by_key(void if isinstance(void, list | tuple | set) else [void], "void")
