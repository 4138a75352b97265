"""The names along one axis."""

import reprlib
from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.numerics.arrays import Array

MAX_LABELS = 10_000_000


class Labels:
    """The distinct names along one axis."""

    def __init__(self, labels: Any, argument: str) -> None:
        self.argument = argument
        if isinstance(labels, str | bytes | set | frozenset):
            raise ModelError(f"{argument} must be a list of labels or a count, not {labels!r}")
        if not isinstance(labels, Iterable):
            labels = range(whole_number(labels, argument))
        if isinstance(labels, Sequence | Set) and len(labels) > MAX_LABELS:
            raise TooLargeError(f"{argument} has {len(labels):,} labels; {MAX_LABELS:,} fit")
        self.names: tuple[Any, ...] = tuple(
            labels.tolist() if hasattr(labels, "tolist") else labels
        )
        if not self.names:
            raise ModelError(f"{argument} has no labels")
        if not isinstance(labels, range):
            self._check_distinct()

    def _check_distinct(self) -> None:
        seen: dict[Any, int] = {}
        for i, name in enumerate(self.names):
            if not isinstance(name, Hashable) or name != name:
                raise ModelError(f"{self.argument}[{i}] is {name!r}, which cannot be a label")
            if seen.setdefault(name, i) != i:
                raise ModelError(
                    f"{self.argument}[{i}] repeats the label {name!r} of position {seen[name]}"
                )

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: i for i, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, label: Any) -> bool:
        try:
            return label in self._positions
        except TypeError:
            return False

    def index(self, label: Any, argument: str) -> int:
        """Find the position of a label."""
        if label not in self:
            raise ModelError(
                f"{argument} has the unknown label {reprlib.repr(label)}: the {self.argument} "
                f"are {listing([repr(name) for name in self.names[:7]], 7)}"
                + (", ..." if len(self) > 7 else "")
            )
        return self._positions[label]

    def indices(self, labels: Iterable[Any], argument: str) -> Array:
        """Find the position of each label in a sequence."""
        labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        try:
            return np.array([self._positions[label] for label in labels], dtype=int)
        except (KeyError, TypeError):
            return np.array([self.index(v, f"{argument}[{i}]") for i, v in enumerate(labels)])

    def take(self, positions: Array) -> Array:
        """Turn an array of positions into an array of labels."""
        kinds = {type(name) for name in self.names}
        plain = len(kinds) == 1 and kinds <= {int, float, bool, str}
        names = np.array(self.names) if plain else np.fromiter(self.names, dtype=object)
        return np.asarray(names[positions])
