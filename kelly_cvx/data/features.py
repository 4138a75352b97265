"""Features of events: functions of ``x``, ``odds``, ``implied`` and any column."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.data import cells
from kelly_cvx.data.events import Events
from kelly_cvx.data.odds import decimal_odds
from kelly_cvx.errors import ModelError
from kelly_cvx.model.base import Array, floats, instance_of
from kelly_cvx.model.quantity import call_on, parameters
from kelly_cvx.model.values import check_entries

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
            events._format,
            events._source.columns,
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

    def _column(self, events: Events, parameter: str, argument: str) -> tuple[Array, Array]:
        if parameter == "x" and events.outcomes:
            codes = np.broadcast_to(np.arange(len(events.outcomes)), events.odds.shape)
            return codes, np.fromiter(events.outcomes, dtype=object)
        column = (
            events._runner
            if parameter == "x"
            else cells.find_column(self.known, parameter, argument)
        )
        if column is None:
            raise ModelError(f"{argument} reads x, so Events.from_runners needs runner=")
        if column == events._result:
            raise ModelError(
                f"{argument} reads {parameter!r}, the result, which is not known before the bet"
            )
        self.spellings[parameter] = spelling = events._spelling(column)
        ran, codes = events._rows >= 0, np.zeros(events._rows.shape, dtype=int)
        codes[ran], values = events._source.read(column, spelling, events._rows[ran])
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
        return np.asarray(results[combination])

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

    def offer(self, odds: Any, columns: Mapping[str, Any]) -> tuple[Offers, tuple[Any, ...]]:
        """Read one new event as the past ones were read. Give it with its outcomes' labels."""
        labelled = isinstance(odds, Mapping) or (
            hasattr(odds, "iloc") and not odds.index.equals(odds.reset_index().index)
        )
        prices = np.atleast_1d(
            decimal_odds([v for _, v in odds.items()] if labelled else odds, *self.format)
        )
        labels = tuple(odds.keys()) if labelled else self.outcomes or tuple(range(len(prices)))
        if prices.ndim != 1 or len(prices) < 2 or len(prices) != len(self.outcomes or labels):
            raise ModelError(
                f"odds has shape {prices.shape}: give one price for each outcome "
                f"{self.outcomes or ''}"
            )
        if self.outcomes:
            positions = {key: i for i, key in enumerate(cells.by_key(labels, "odds"))}
            if missing := [label for label in self.outcomes if cells.key(label) not in positions]:
                raise ModelError(f"odds has no price for {missing[0]!r}: its labels are {labels}")
            prices, labels = (
                prices[[positions[cells.key(label)] for label in self.outcomes]],
                self.outcomes,
            )
        given = {
            cells.find_column(self.known, name, "bet"): value for name, value in columns.items()
        }
        places, read = np.arange(len(prices))[None], {}
        for parameter in self.offers.columns:
            if parameter == "x":
                if not (labelled or self.outcomes):
                    raise ModelError(
                        "a feature reads x, so give odds as a mapping from each runner to its price"
                    )
                values: Any = labels
            elif (column := cells.find_column(self.known, parameter, "bet")) in given:
                values = given[column]
            else:
                raise ModelError(f"a feature reads {parameter}, so give {parameter}= with the odds")
            read[parameter] = places, self._cleaned(parameter, values, len(prices))
        return Offers(prices[None], read), labels

    def _cleaned(self, parameter: str, values: Any, places: int) -> Array:
        by_place = (np.ndim(values) == 1 and not self.outcomes) or parameter == "x"
        values = list(values) if by_place else [values] * places
        if len(values) != places:
            raise ModelError(f"{parameter} has {len(values)} values for {places} runners")
        try:
            return np.fromiter(
                map(self.spellings.get(parameter, lambda x: x), values), dtype=object
            )
        except ValueError as error:
            raise ModelError(
                f"{parameter} is {values if by_place else values[0]!r}: {error}"
            ) from None


def _recipe(function: Any) -> tuple[int, ...]:
    parts = (
        getattr(function, "__code__", function),
        *(getattr(function, "__closure__", None) or ()),
    )
    return (*map(id, parts), *map(id, getattr(function, "__defaults__", None) or ()))
