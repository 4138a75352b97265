"""Lists with one item for each layer of a flow."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from kelly_cvx.numerics.arrays import Array

T = TypeVar("T")

_BATCH_ENTRIES = 50_000

Field: TypeAlias = list[Array]
"""One array a layer. Over cells it is (outcomes, nodes), with length 1 where nothing varies."""


class Repeated(list[T]):
    """The same item in every layer, which is therefore computed only once."""


def marking_repeats(items: list[T]) -> list[T]:
    """Mark a list as repeated if every layer holds the very same item."""
    return Repeated(items) if all(item is items[0] for item in items) else items


def each(function: Callable[..., T], *lists: Sequence[Any]) -> list[T]:
    """Apply a function layer by layer."""
    if all(isinstance(items, Repeated) for items in lists):
        return Repeated([function(*(items[0] for items in lists))] * len(lists[0]))
    return list(map(function, *lists))


def finite(field: Field) -> Field:
    """Mark the entries of a field of logarithms that are not minus infinity."""
    return each(np.isfinite, field)


def batches(field: Field) -> Iterator[slice]:
    """Group the layers, since one NumPy call on many small ones is far quicker than many calls."""
    length = max(_BATCH_ENTRIES // field[-1].size, 1)  # no layer is larger than the last
    return (slice(first, first + length) for first in range(0, len(field), length))


def side_by_side(field: Sequence[Array]) -> Array:
    """Join the nodes of some layers."""
    return field[0] if len(field) == 1 else np.concatenate(field, axis=-1)
