"""Evaluate the user's features and model on a frame."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.events import Events
from kelly_cvx.events.odds import in_proportion
from kelly_cvx.events.offers import Offers
from kelly_cvx.events.source import Source
from kelly_cvx.inputs.functions import call_on, parameters
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.numerics.arrays import TINY, Array, check_entries

_PRICES = ("odds", "implied")
_TYPED = 0.005001  # the rounding of a probability that is typed to two places
_LEAST_MODEL_SUM = 0.5  # where the rest may belong to non-runners, or to a refund


class Features:
    """Named features and a model, checked against the past events that they are first read from."""

    def __init__(
        self, events: Events, features: Any, model: Any, *, takes_arbitrages: bool
    ) -> None:
        instance_of(events, "events", Events)
        self._takes_arbitrages = takes_arbitrages
        features, self.layout = {} if features is None else features, events.compiled.layout
        if not (isinstance(features, Mapping) and all(map(callable, features.values()))):
            raise ModelError(
                'features must map names to functions, as in {"draw": lambda x: x == "D"}'
            )
        if not features and model is None:
            raise ModelError("give features, or model= with the columns of your own probabilities")
        check_entries(10 * events.odds.size * len(features), "the work on these features")
        self._functions = {str(name): function for name, function in features.items()}
        self._reads = {
            name: parameters(f, f"feature {name!r}", ("x", *_PRICES))
            for name, f in self._functions.items()
        }
        self.model_columns = self._model_columns(model)
        self.spellings: dict[Any, _Spelling] = {}
        """For each column that a feature reads, by its name."""
        source, rows = events.compiled.source, events.compiled.rows
        self.columns = list(source.frame.columns)

        def known_before(name: Any, argument: str) -> int:
            if (column := source.find(name, argument)) == events.compiled.result:
                raise ModelError(
                    f"{argument} reads {name!r}, the result, which is not known before the bet"
                )
            return column

        for name in self.model_columns.values():
            known_before(name, "model")
        for feature, reads in self._reads.items():
            argument = f"feature {feature!r}"
            if events.outcomes and not {"x", *_PRICES} & set(reads):
                raise ModelError(
                    f"{argument} reads none of x, odds and implied, so it cannot tell outcomes "
                    "apart"
                )
            self._refuse_clash(argument, reads)
            if "x" in reads and not events.outcomes and self.layout.runner is None:
                raise ModelError(f"{argument} reads x, so Events.from_runners needs runner=")
            for name in set(map(self._column_of, reads)) - {None, *self.spellings}:
                found = source.read(
                    known_before(name, argument), cells.unambiguous, rows[rows >= 0]
                )
                self.spellings[name] = _Spelling(*found, events.outcomes)
        self.blanks: dict[Any, int] = {}
        """The number of past events in which each column that is read has a blank."""
        self.past = self.read(source, rows, events.odds, self.blanks)
        self._refuse_twins()

    @property
    def names(self) -> list[str]:
        """The features' names."""
        return list(self._functions)

    def _refuse_clash(self, argument: str, reads: Sequence[str]) -> None:
        """Refuse a parameter that the book supplies, if it also names a column of other data."""
        layout = self.layout
        of_prices = layout.odds.values() if layout.outcomes else [layout.odds]
        of_book = {cells.key(name) for name in (*of_prices, layout.result, layout.runner)}
        others = {cells.key(cells.plain(column)) for column in self.columns} - of_book
        if "x" not in self.columns:  # X is a common name for the draw's price
            others.discard("x")
        for name in sorted(others & {"x", *_PRICES} & set(reads))[:1]:
            raise ModelError(
                f"{argument} reads {name}, which could be the book's or the frame's own column of "
                "that name. Rename the column"
            )

    def _column_of(self, parameter: str) -> Any:
        return (
            self.layout.runner if parameter == "x" else None if parameter in _PRICES else parameter
        )

    def _model_columns(self, model: Any) -> dict[int, Any]:
        """Give the column of each outcome's probability, or at 0 that of each runner's."""
        outcomes = self.layout.outcomes
        if model is None or not (outcomes or isinstance(model, Mapping)):
            return {} if model is None else {0: model}
        places = {key: i for i, key in enumerate(cells.by_key(outcomes, "odds"))}
        keys = cells.by_key(model, "model") if isinstance(model, Mapping) else {}
        if not keys or len(keys) < len(places) - 1 or keys.keys() - places.keys():
            raise ModelError(
                f"model is {model!r:.80}: map each outcome ({listing(outcomes)}) to the column of "
                "its probability or, with one row a runner, name one column"
            )
        return {places[key]: model[label] for key, label in keys.items()}

    def read(self, source: Source, rows: Array, odds: Array, blanks: dict[Any, int]) -> Offers:
        """Evaluate everything on some events of a frame, and count its blanks."""
        offered, implied = rows >= 0, in_proportion(odds)
        labels = np.fromiter(self.layout.outcomes, dtype=object)
        # Prices are rounded, so that no threshold depends on their last digit.
        arguments = {
            name: np.unique(prices[offered].round(12), return_inverse=True)[::-1]
            for name, prices in zip(_PRICES, (odds, implied))
            if any(name in reads for reads in self._reads.values())
        } | {"x": (np.nonzero(offered)[1], labels)}
        for name, spelling in self.spellings.items():
            codes, values = source.read(source.find(name, "a feature"), spelling, rows[offered])
            is_blank = np.array([value is None for value in values], dtype=bool)[codes]
            blanks[name] = len(np.unique(np.nonzero(offered)[0][is_blank]))
            arguments[name] = codes, values
        arguments["x"] = arguments.get(self.layout.runner, arguments["x"])
        values = np.full((*odds.shape, len(self._reads)), np.nan)
        for k, (name, reads) in enumerate(self._reads.items()):
            values[offered, k] = self._values(name, [arguments[p] for p in reads], offered.sum())

        model = self._model(source, rows) if self.model_columns else implied
        unknown = np.isnan(model).any(axis=1, keepdims=True)
        blanks["The model"] = int(unknown.sum())
        return Offers(
            odds,
            _blanks_filled(values, implied),
            np.where(unknown, implied, model),
            self._takes_arbitrages,
        )

    def _values(self, name: str, arguments: list[tuple[Array, Array]], count: int) -> Array:
        """Call a feature once for each distinct combination of its arguments."""
        reads, argument, combination = self._reads[name], f"feature {name!r}", np.zeros(count, int)
        for codes, values in arguments:
            _, first, combination = np.unique(combination * len(values) + codes, True, True)
        points = list(zip(*(values[codes[first]].tolist() for codes, values in arguments)))
        points = points if arguments else [()]
        # A blank says nothing, and is never passed on: NaN would count as true.
        filled = np.array([all(value is not None for value in p) for p in points], dtype=bool)
        points = list(compress(points, filled))
        returned = call_on(self._functions[name], argument, reads, points)
        results = floats(returned, f"what {argument} returns")
        if results.ndim != 1:
            raise ModelError(f"{argument} must return one number: make each component a feature")
        for i in np.flatnonzero(~np.isfinite(results))[:1]:
            where = dict(zip(reads, points[i]))
            raise ModelError(f"{argument} is {results[i]} at {where}: it must be finite")
        values = np.full(len(filled), np.nan)
        values[filled] = results
        return np.asarray(values[combination])

    def _model(self, source: Source, rows: Array) -> Array:
        """Read the user's probabilities, with NaN in an event that has a blank."""
        model, by_runner = np.zeros(rows.shape), not self.layout.outcomes
        for place, name in self.model_columns.items():
            own, column = rows >= 0, source.find(name, "model")
            own &= by_runner | (np.arange(rows.shape[1]) == place)
            model[own] = source.each(column, _probability, rows[own])
        if not by_runner:  # an outcome without a column has the rest
            rest = [place not in self.model_columns for place in range(rows.shape[1])]
            model[:, rest] = np.maximum(1 - model.sum(axis=1, keepdims=True), 0)
        sums, rounding = model.sum(axis=1), _TYPED * (rows >= 0).sum(axis=1)
        least = _LEAST_MODEL_SUM if by_runner or self.layout.void else 1 - rounding
        for event in np.flatnonzero((sums < least) | (sums > 1 + rounding))[:1]:
            cause = f"the model sums to {sums[event]:.4g} in that event, not to one. To take the "
            raise source.error(
                rows[event, 0], column, cause + "margin off prices, see implied_probabilities"
            )
        return np.asarray(model / sums[:, None])

    def _refuse_twins(self) -> None:
        for (i, a), (j, b) in combinations(enumerate(self._functions), 2):
            # Two rare features may both never occur, and then only their code can tell.
            first, second = self.past.values[..., i], self.past.values[..., j]
            one_recipe = _recipe(self._functions[a]) == _recipe(self._functions[b])
            if np.array_equal(first, second) and (first.any() or one_recipe):
                raise ModelError(
                    f"features {a!r} and {b!r} have the same values. Lambdas made in a loop all "
                    "see its last value: bind it with a default, as in lambda x, label=label: x "
                    "== label"
                )


class _Spelling:
    """Gives text in its commonest spelling, or as an outcome's label if it is never other text."""

    def __init__(self, codes: Array, values: Array, outcomes: tuple[Any, ...]) -> None:
        votes: Counter[str] = Counter()
        for value, count in zip(values, np.bincount(codes).tolist()):
            if isinstance(value, str):
                votes[value] += count
        self._spellings = {cells.key(text): text for text, _ in reversed(votes.most_common())}
        self._kinds = {_kind(value) for value in values if value is not None}
        labels = cells.by_key(outcomes, "odds")
        self._are_labels = bool(votes) and all(v is None or cells.key(v) in labels for v in values)
        if self._are_labels:
            self._spellings = labels

    def __call__(self, value: Any) -> Any:
        if value is None:
            return None
        if self._are_labels and cells.key(value) not in self._spellings:
            raise ValueError(
                f"the column held only the labels {listing([*self._spellings.values()])}"
            )
        if not self._are_labels and self._kinds and _kind(value) not in self._kinds:
            raise ValueError(f"the column held {' and '.join(sorted(self._kinds))}")
        respelled = self._are_labels or isinstance(cells.unambiguous(value), str)
        return self._spellings.get(cells.key(value), value) if respelled else value


def _blanks_filled(values: Array, implied: Array) -> Array:
    """Give a blank the mean of its event's other values under the odds, which favours no side."""
    known = ~np.isnan(values)
    least = np.nan_to_num(np.fmin.reduce(values, axis=1, keepdims=True))  # so that ties stay exact
    weights = implied[..., None] * known
    excess = (weights * np.nan_to_num(values - least)).sum(axis=1, keepdims=True)
    return np.where(known, values, least + excess / (weights.sum(axis=1, keepdims=True) + TINY))


def _kind(value: Any) -> str:
    if isinstance(value, int | float):
        return "numbers"
    return "text" if isinstance(value, str) else "objects, such as dates"


def _probability(value: Any) -> float:
    if value is not None and not 0 <= cells.number(value) <= 1:
        raise ValueError("a model's probability lies between 0 and 1")
    return np.nan if value is None else float(value)


def _recipe(function: Callable[..., Any]) -> list[int]:
    bound = (getattr(function, name, None) or () for name in ("__closure__", "__defaults__"))
    return [
        id(getattr(function, "__code__", function)),
        *(id(part) for own in bound for part in own),
    ]
