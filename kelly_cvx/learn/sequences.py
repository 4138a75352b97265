"""Read observed sequences of outcomes and signals, and count what happened in them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labelled import arrange, keys_of
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import Array, check_entries


def rounds(
    outcomes: Labels, signals: Labels, xs: Any, ys: Any, previous: Any, *, run_on: bool = False
) -> dict[str, tuple[Array, int]]:
    """Give each axis's position in every observed round, -1 where unknown, and its length.

    With ``run_on``, each of ``ys`` may also hold the signal after its last round.
    """
    ys = _paired(xs, ys)
    x, lengths = _sequences(xs, outcomes, "xs")
    if ys is None and len(signals) > 1:
        raise ModelError("ys is needed: give the signal of each observed round")
    y, others = (np.zeros_like(x), lengths) if ys is None else _sequences(ys, signals, "ys")
    final = None
    if run_on and others == [length + 1 for length in lengths]:
        last = np.cumsum(others) - 1
        final, y = y[last][np.array(lengths) > 0], np.delete(y, last)
    elif lengths != others:
        raise ModelError(
            f"xs and ys must pair up, but their lengths are {lengths!r:.60} and {others!r:.60}"
        )
    ends = np.cumsum([length for length in lengths if length])
    x_prev, y_next = np.roll(x, 1), np.roll(y, -1)
    x_prev[ends % len(x)] = -1 if previous is None else outcomes.index(previous, "previous")
    y_next[ends - 1] = -1 if final is None else final
    sizes = len(outcomes), len(signals)
    return {
        "t": (np.arange(len(x)) - np.repeat(np.cumsum(lengths) - lengths, lengths), max(lengths)),
        "x": (x, sizes[0]),
        "x_prev": (x_prev, sizes[0]),
        "y": (y, sizes[1]),
        "y_next": (y_next, sizes[1]),
    }


def _paired(xs: Any, ys: Any) -> Any:
    """Put the signals in the order of the outcomes' index, where both are pandas Series."""
    if isinstance(xs, list | tuple) and isinstance(ys, list | tuple) and len(xs) == len(ys):
        return list(map(_paired, xs, ys)) if any(map(keys_of, xs[:1])) else ys
    rounds, own = keys_of(xs), keys_of(ys)
    if rounds == own or not all(hasattr(data, "iloc") and data.ndim == 1 for data in (xs, ys)):
        return ys
    return arrange(ys.to_numpy(), 0, own[0], Labels(rounds[0], "index labels of xs"), "ys")


def _sequences(data: Any, labels: Labels, argument: str) -> tuple[Array, list[int]]:
    if (
        not isinstance(data, Iterable)
        or isinstance(data, Mapping | set)
        or hasattr(data, "columns")
    ):
        raise ModelError(f"{argument} must be a sequence of labels, or a list of such sequences")
    items = data.tolist() if hasattr(data, "tolist") else list(data)
    if not items:
        raise ModelError(f"{argument} is empty")
    if items[0] in labels or isinstance(items[0], str) or not isinstance(items[0], Iterable):
        return labels.indices(items, argument), [len(items)]
    parts = [_sequences_part(item, labels, f"{argument}[{i}]") for i, item in enumerate(items)]
    if not any(map(len, parts)):
        raise ModelError(f"{argument} is empty")
    return np.concatenate(parts), list(map(len, parts))


def _sequences_part(item: Any, labels: Labels, argument: str) -> Array:
    if not isinstance(item, Iterable):
        raise ModelError(f"{argument} is {item!r}, where the others are sequences")
    return labels.indices(item, argument)


def count(observed: dict[str, tuple[Array, int]], names: list[str]) -> Array:
    """Tabulate the rounds over the named axes, leaving out those in which one is unknown."""
    index, shape = (
        np.array([observed[name][0] for name in names]),
        [observed[name][1] for name in names],
    )
    check_entries(math.prod(shape), "the table of counts")
    cells = np.ravel_multi_index(tuple(index[:, (index >= 0).all(axis=0)]), shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
