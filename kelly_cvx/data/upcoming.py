"""Read one upcoming event as the past ones were read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kelly_cvx.data import cells
from kelly_cvx.data.features import EventFeatures, Offers
from kelly_cvx.data.odds import converted
from kelly_cvx.errors import ModelError
from kelly_cvx.model.base import Array


def read(
    features: EventFeatures, odds: Any, columns: Mapping[str, Any]
) -> tuple[Offers, tuple[Any, ...]]:
    """Give the event, and the labels of its outcomes."""
    named = _is_labelled(odds)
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


def _is_labelled(values: Any) -> bool:
    if hasattr(values, "iloc"):
        return list(values.index) != list(range(len(values)))
    return isinstance(values, Mapping)


def _in_order(values: Any, labels: tuple[Any, ...], argument: str) -> list[Any]:
    """Give one value for each label: matched by label if they have any, and else by position."""
    if (np.ndim(values) == 0 and not isinstance(values, Mapping)) or len(values) != len(labels):
        kind = "price" if argument == "odds" else "value"
        raise ModelError(
            f"{argument} is {values!r:.80}: give one {kind} for each of {labels!r:.80}"
        )
    if not _is_labelled(values):
        return list(np.asarray(values) if hasattr(values, "iloc") else values)
    own = cells.by_key(values.keys(), argument)
    if missing := [label for label in labels if cells.key(label) not in own]:
        raise ModelError(
            f"{argument} has nothing for {missing[0]!r}: it has {list(own.values())!r:.80}"
        )
    return [values[own[cells.key(label)]] for label in labels]


def _cleaned(values: list[Any], spelling: cells.Spelling, argument: str) -> Array:
    cleaned = np.empty(len(values), dtype=object)
    for i, value in enumerate(values):
        try:
            cleaned[i] = spelling.like_the_past(value)
        except ValueError as error:
            raise ModelError(f"{argument} is {value!r}: {error}") from None
    return cleaned
