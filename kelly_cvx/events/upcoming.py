"""Read one upcoming event as the past ones were read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.features import EventFeatures, Offers
from kelly_cvx.events.odds import converted
from kelly_cvx.inputs.labelled import arrange, as_pandas, has_labels, keys_of
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import Array


def read(
    features: EventFeatures, odds: Any, columns: Mapping[str, Any]
) -> tuple[Offers, tuple[Any, ...]]:
    """Give the event, and the labels of its outcomes."""
    odds = as_pandas(odds, "odds")
    named = has_labels(odds)
    labels = features.outcomes or (tuple(odds.keys()) if named else tuple(range(np.size(odds))))
    prices = converted(_in_order(odds, labels, "odds"), "odds", *features.format)
    if len(labels) < 2 or prices.ndim != 1:
        raise ModelError(f"odds is {odds!r:.80}: give one price for each outcome")
    given = {cells.find_column(features.known, name, "bet"): v for name, v in columns.items()}
    found = {}
    for parameter, spelling in features.spellings.items():
        if parameter == "x":
            if not (named or features.outcomes):
                raise ModelError(
                    "a feature reads x, so give odds as a mapping from each runner to its price"
                )
            values = list(labels)
        elif (column := cells.find_column(features.known, parameter, "bet")) not in given:
            raise ModelError(f"a feature reads {parameter}, so give {parameter}= with the odds")
        elif np.ndim(given[column]) == 0 and not isinstance(given[column], Mapping):
            values = [given[column]] * len(labels)
        elif features.outcomes:
            raise ModelError(f"{parameter} is {given[column]!r:.80}: give one value for the event")
        else:
            values = _in_order(given[column], labels, parameter)
        found[parameter] = np.arange(len(labels))[None], _cleaned(values, spelling, parameter)
    return Offers(prices[None], found), labels


def _in_order(values: Any, labels: tuple[Any, ...], argument: str) -> list[Any]:
    """Give one value for each label: matched by label if they have any, and else by position."""
    if (np.ndim(values) == 0 and not isinstance(values, Mapping)) or len(values) != len(labels):
        kind = "price" if argument == "odds" else "value"
        raise ModelError(
            f"{argument} is {values!r:.80}: give one {kind} for each of {labels!r:.80}"
        )
    values = as_pandas(values, argument)
    if not (axes := keys_of(values)):
        return list(values)
    given = list(values.values() if isinstance(values, Mapping) else np.asarray(values))
    keys, spelled = axes[0], cells.by_key(labels, argument)
    if isinstance(keys, list):
        keys = [spelled.get(cells.key(key), key) for key in keys]
    order = arrange(np.arange(len(given)), 0, keys, Labels(labels, "outcomes"), argument)
    return [given[i] for i in order]


def _cleaned(values: list[Any], spelling: cells.Spelling, argument: str) -> Array:
    cleaned = np.empty(len(values), dtype=object)
    for i, value in enumerate(values):
        try:
            cleaned[i] = spelling.like_the_past(value)
        except ValueError as error:
            raise ModelError(f"{argument} is {value!r}: {error}") from None
    return cleaned
