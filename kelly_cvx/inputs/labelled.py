"""The one door for users' numbers. Whatever carries labels is matched by label, or refused.

Mappings, pandas objects and bets carry labels. So do Polars frames, Arrow tables and xarray's
arrays, which become pandas objects here.
"""

import itertools
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import Array

Keys: TypeAlias = list[Any] | range
"""The labels along one axis. A range is an index of 0, 1, 2, ..., which may be only a default."""


def as_pandas(value: Any, argument: str) -> Any:
    """Convert another library's labelled data, and pass anything else through."""
    if not (hasattr(value, "to_pandas") and hasattr(value, "columns") | hasattr(value, "coords")):
        return value
    try:
        converted = value.to_pandas()
    except ValueError as error:
        raise ModelError(f"{argument} has labels that cannot be matched: {error}") from None
    columns = list(getattr(converted, "columns", []))
    if columns and columns == [f"column_{i}" for i in range(len(columns))]:  # Polars' default
        converted.columns = range(len(columns))
    return converted


def keys_of(value: Any) -> tuple[Keys, ...]:
    """Give the labels along each axis of a mapping, a pandas object or a bet, and else nothing."""
    if isinstance(value, Mapping):
        return (list(value),)
    if hasattr(value, "iloc"):
        axes = [list(axis) for axis in value.axes]
    elif hasattr(value, "stakes") and hasattr(value, "labels"):
        axes = [list(value.labels)]
    else:
        return ()
    return tuple(map(as_keys, axes))


def as_keys(labels: Sequence[Any]) -> Keys:
    """Tell labels that may be only a default from those that were chosen."""
    default = range(len(labels))
    return default if list(labels) == list(default) else list(labels)


def has_labels(value: Any) -> bool:
    """Tell whether a value has labels other than a default index."""
    return any(isinstance(keys, list) for keys in keys_of(value))


def arrange(
    array: Array, axis: int, keys: Keys, labels: Labels, argument: str, missing: float | None = None
) -> Array:
    """Put one axis in the order of the labels. ``missing`` fills those that it leaves out."""
    if isinstance(keys, range) and not all(key in labels for key in keys):
        return array
    given = Labels(keys, argument)
    places = [labels.index(key, argument) for key in keys]
    if len(keys) == len(labels):
        return array.take(np.argsort(places), axis)
    if missing is None:
        absent = next(name for name in labels.names if name not in given)
        raise ModelError(f"{argument} has no value for the label {absent!r}")
    filled = np.full((*array.shape[:axis], len(labels), *array.shape[axis + 1 :]), missing)
    np.moveaxis(filled, axis, 0)[places] = np.moveaxis(array, axis, 0)
    return filled


@dataclass(frozen=True, eq=False)
class Labelled:
    """A private copy of some numbers, with the labels along each axis if they had any."""

    array: Array
    keys: tuple[Keys, ...]

    @classmethod
    def read(cls, value: Any, argument: str) -> "Labelled":
        """Take numbers in any form."""
        if isinstance(value, Labelled):
            return value
        value = as_pandas(value, argument)
        keys = keys_of(value)
        if isinstance(value, Mapping):
            value = list(value.values())
        elif keys and not hasattr(value, "iloc"):
            value = value.stakes
        array = _copied(value, argument)
        if keys and array.ndim != len(keys):
            raise ModelError(f"{argument} must map each label to one number; see kc.table")
        return cls(array, keys)

    def along(
        self, labels: Sequence[Labels | None], argument: str, missing: float | None = None
    ) -> Array:
        """Give the numbers with each axis in the order of its labels. None leaves an axis alone."""
        array = self.array
        for axis, (keys, wanted) in enumerate(zip(self.keys, labels, strict=False)):
            if wanted is not None:
                array = arrange(array, axis, keys, wanted, argument, missing)
        return array


def by_label(value: Any, labels: Sequence[Labels], argument: str) -> Array:
    """Read numbers whose last axes run over these labels. The caller checks the shape."""
    given = Labelled.read(value, argument)
    return given.along(labels[-given.array.ndim :], argument)


def floats(value: Any, argument: str) -> Array:
    """Read numbers whose positions mean something that has no labels."""
    given = Labelled.read(value, argument)
    for keys in given.keys:
        if isinstance(keys, list):
            raise ModelError(
                f"{argument} has the labels {reprlib.repr(keys)}, and there is nothing to match "
                "them with: give a plain array"
            )
    return given.array


def rounds_of(keys: Keys, argument: str) -> Labels | None:
    """Give what labels along ``t`` are matched with: nothing, if they are times that rise."""
    if not any(isinstance(key, str | tuple) for key in keys):
        if all(earlier < later for earlier, later in itertools.pairwise(keys)):
            return None
        if all(isinstance(key, numbers.Real) for key in keys) and min(keys) == 0:
            return Labels(len(keys), "rounds")
    raise ModelError(
        f"{argument} labels its rounds {reprlib.repr(keys)}: number them from 0, or give times "
        "that rise"
    )


def _copied(value: Any, argument: str) -> Array:
    try:
        if np.ma.is_masked(value):
            raise ValueError("some entries are masked")
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError(f"the entries are {array.dtype}")
        array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{argument} must be real numbers in a regular shape, "
            f"not {reprlib.repr(value)} ({error})"
        ) from None
    refuse_nested_labels(value, array.ndim, argument)
    return array


def refuse_nested_labels(value: Any, axes: int, argument: str) -> None:
    """Refuse nested lists, of this many axes, whose labelled rows would be read by position."""
    if axes < 2 or not isinstance(value, list | tuple):
        return
    if axes == 2 and set(map(type, value)) <= {list, tuple, np.ndarray}:
        return
    for item in value:
        if has_labels(as_pandas(item, argument)):
            raise ModelError(
                f"{argument} holds labelled rows, whose labels would be lost: join them into one "
                "DataFrame, or give plain arrays"
            )
        refuse_nested_labels(item, axes - 1, argument)
