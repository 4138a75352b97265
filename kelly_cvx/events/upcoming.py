"""Read one upcoming event, given by keywords, as a frame would be read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.events.features import Features
from kelly_cvx.events.odds import converted
from kelly_cvx.events.offers import Offers
from kelly_cvx.events.source import Source
from kelly_cvx.inputs.labelled import arrange, as_pandas, has_labels, keys_of
from kelly_cvx.inputs.labels import Labels


def read(
    features: Features, odds: Any, columns: Mapping[str, Any]
) -> tuple[Offers, tuple[Any, ...]]:
    """Give the event, and the labels of its outcomes."""
    import pandas as pd

    layout, odds = features.layout, as_pandas(odds, "odds")
    labels = layout.outcomes or tuple(odds.keys() if has_labels(odds) else range(np.size(odds)))
    prices = converted(
        _in_order(odds, labels, "odds"), "odds", layout.odds_format, layout.commission
    )
    if len(labels) < 2 or prices.ndim != 1:
        raise ModelError(f"odds is {odds!r:.80}: give one price for each outcome")

    given = {cells.find_column(features.columns, name, "bet"): v for name, v in columns.items()}
    frame = {}
    for name in (*features.spellings, *features.model_columns.values()):
        if name == layout.runner and has_labels(odds):
            values = list(labels)
        elif (column := cells.find_column(features.columns, name, "bet")) not in given:
            also = ", or the odds as a mapping from each runner" * (name == layout.runner)
            raise ModelError(f"the policy reads {name}, so give {name}= with the odds{also}")
        elif np.ndim(given[column]) == 0 and not isinstance(given[column], Mapping):
            values = [given[column]] * len(labels)
        elif layout.outcomes:
            raise ModelError(f"{name} is {given[column]!r:.80}: give one value for the event")
        else:
            values = _in_order(given[column], labels, name)
        frame[name] = np.fromiter(values, dtype=object)
    source = Source(pd.DataFrame(frame, pd.Index(labels, tupleize_cols=False), dtype=object))
    return features.read(source, np.arange(len(labels))[None], prices[None], {}), labels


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
        keys = [spelled.get(cells.key(cells.plain(key)), key) for key in keys]
    order = arrange(np.arange(len(given)), 0, keys, Labels(labels, "outcomes"), argument)
    return [given[i] for i in order]
