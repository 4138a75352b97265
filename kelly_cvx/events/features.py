"""Features of events: functions of ``x``, ``odds``, ``implied`` and any column."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.events import Events
from kelly_cvx.inputs.functions import call_on, parameters
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.numerics.arrays import Array, check_entries

_PRICES = ("odds", "implied")


@dataclass(frozen=True, eq=False)
class Offers:
    """Events before their results, in arrays of shape (events, places)."""

    odds: Array
    columns: Mapping[str, tuple[Array, Array]]
    """For each parameter, every cell's position among the distinct values, and those values."""

    def __getitem__(self, events: Array | slice) -> "Offers":
        columns = {name: (codes[events], values) for name, (codes, values) in self.columns.items()}
        return Offers(self.odds[events], columns)

    @property
    def overround(self) -> Array:
        """Each event's sum of 1/odds, as a column."""
        return np.asarray((1 / self.odds).sum(axis=1, keepdims=True))

    @property
    def implied(self) -> Array:
        """The probabilities that the odds imply, with the margin removed in proportion."""
        return np.asarray(1 / (self.odds * self.overround))

    def at_overround(self, overround: Array | float) -> "Offers":
        """Scale each event's odds to another margin."""
        return replace(self, odds=np.maximum(self.odds * (self.overround / overround), 1.0))


class EventFeatures:
    """Named features, checked against the events that they are first read from."""

    def __init__(self, events: Events, features: Mapping[Any, Callable[..., Any]]) -> None:
        instance_of(events, "events", Events)
        if (
            not isinstance(features, Mapping)
            or not features
            or not all(map(callable, features.values()))
        ):
            raise ModelError(
                'features must map names to functions, as in {"draw": lambda x: x == "D"}'
            )
        check_entries(10 * events.odds.size * len(features), "the work on these features")
        self.functions = {str(name): function for name, function in features.items()}
        self.outcomes, self.format, self.known = (
            events.outcomes,
            events.compiled.format,
            events.compiled.source.columns,
        )
        self.reads = {
            name: parameters(f, f"feature {name!r}", ("x", *_PRICES))
            for name, f in self.functions.items()
        }
        self.spellings: dict[str, cells.Spelling] = {}
        columns: dict[str, tuple[Array, Array]] = {}
        for name, reads in self.reads.items():
            if events.outcomes and not {"x", *_PRICES} & set(reads):
                raise ModelError(
                    f"feature {name!r} reads none of x, odds and implied, so it cannot tell "
                    "outcomes apart"
                )
            for parameter in set(reads) - {*_PRICES, *columns}:
                columns[parameter] = self._column(events, parameter, f"feature {name!r}")
        self.offers = Offers(events.odds, columns)
        self.values = self.evaluate(self.offers)
        self._refuse_twins()

    def blanks(self) -> dict[str, int]:
        """Count the events in which each column that a feature reads has a blank."""
        offered, counts = np.isfinite(self.offers.odds), {}
        for name, (codes, values) in self.offers.columns.items():
            blank = np.array([value is None for value in values])
            counts[name] = int((blank[codes] & offered).any(axis=1).sum())
        return {name: count for name, count in counts.items() if count}

    def _column(self, events: Events, parameter: str, argument: str) -> tuple[Array, Array]:
        if parameter == "x" and events.outcomes:
            codes = np.broadcast_to(np.arange(len(events.outcomes)), events.odds.shape)
            labels = cells.by_key(events.outcomes, "odds")
            self.spellings["x"] = spelling = cells.Spelling(
                dict.fromkeys(events.outcomes, 1), labels
            )
            return codes, np.fromiter(map(spelling, events.outcomes), dtype=object)
        column = (
            events.compiled.runner
            if parameter == "x"
            else cells.find_column(self.known, parameter, argument)
        )
        if column is None:
            raise ModelError(f"{argument} reads x, so Events.from_runners needs runner=")
        if column == events.compiled.result:
            raise ModelError(
                f"{argument} reads {parameter!r}, the result, which is not known before the bet"
            )
        self.spellings[parameter] = spelling = events.compiled.spelling(column, events.outcomes)
        ran, codes = events.compiled.rows >= 0, np.zeros(events.compiled.rows.shape, dtype=int)
        codes[ran], values = events.compiled.source.read(
            column, spelling, events.compiled.rows[ran]
        )
        return codes, values

    def evaluate(self, offers: Offers, known: Array | None = None) -> Array:
        """Give the values as (events, places, features).

        ``known`` holds them at another margin, so only those that read ``odds`` are evaluated.
        """
        values = np.zeros((*offers.odds.shape, len(self.reads))) if known is None else known.copy()
        offered = np.isfinite(offers.odds)
        for k, (name, reads) in enumerate(self.reads.items()):
            if known is None or "odds" in reads:
                values[offered, k] = self._one(name, offers, offered)
        return values

    def _one(self, name: str, offers: Offers, offered: Array) -> Array:
        reads, argument = self.reads[name], f"feature {name!r}"
        arguments, combination = [], np.zeros(offered.sum(), dtype=int)
        for parameter in reads:
            if parameter in _PRICES:
                # Rounded, so that no threshold depends on the last digit of a rescaling.
                values, codes = np.unique(
                    getattr(offers, parameter)[offered].round(12), return_inverse=True
                )
            else:
                codes, values = offers.columns[parameter][0][offered], offers.columns[parameter][1]
            arguments.append((codes, values))
            _, first, combination = np.unique(combination * len(values) + codes, True, True)
        points = list(zip(*(values[codes[first]].tolist() for codes, values in arguments))) or [()]
        # A blank says nothing, and is never passed on: NaN would count as true.
        filled = np.array([all(value is not None for value in point) for point in points])
        points = list(itertools.compress(points, filled))
        results = floats(
            call_on(self.functions[name], argument, reads, points), f"what {argument} returns"
        )
        if results.ndim != 1:
            raise ModelError(f"{argument} must return one number: make each component a feature")
        if not np.isfinite(results).all():
            i = int(np.argmin(np.isfinite(results)))
            raise ModelError(
                f"{argument} is {results[i]} at {dict(zip(reads, points[i]))}: it must be finite"
            )
        values = np.zeros(len(filled))
        values[filled] = results
        return np.asarray(values[combination])

    def _refuse_twins(self) -> None:
        for (i, a), (j, b) in itertools.combinations(enumerate(self.functions), 2):
            # Two rare features may both never occur, and then only their code can tell.
            same = np.array_equal(self.values[..., i], self.values[..., j])
            if same and (
                self.values[..., i].any()
                or _recipe(self.functions[a]) == _recipe(self.functions[b])
            ):
                raise ModelError(
                    f"features {a!r} and {b!r} have the same values. Lambdas made in a loop all "
                    "see its last value: bind it with a default, as in lambda x, label=label: x "
                    "== label"
                )


def _recipe(function: Any) -> tuple[int, ...]:
    parts = (
        getattr(function, "__code__", function),
        *(getattr(function, "__closure__", None) or ()),
    )
    return (*map(id, parts), *map(id, getattr(function, "__defaults__", None) or ()))
