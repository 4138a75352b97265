"""Read a quantity in any of the forms that users write, and give its :class:`Values`."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.axes import HISTORIES, POINT_AXES, VOCABULARY, Axes, Quantity
from kelly_cvx.inputs.functions import call_on, parameters
from kelly_cvx.inputs.histories import Histories
from kelly_cvx.inputs.labelled import Labelled, as_pandas, floats, has_labels, keys_of, rounds_of
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.roles import Role
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array, check_entries
from kelly_cvx.numerics.matrices import dense

MAX_CALLS = 5_000_000


class Reader:
    """Reads one argument of one call."""

    def __init__(self, axes: Axes, argument: str, role: Role) -> None:
        self.axes, self.argument, self.role = axes, argument, role
        self._components: Labels | None = None

    def markov(self, quantity: Quantity) -> Values:
        """Tabulate a quantity that does not read the history."""
        if isinstance(quantity, Table):
            if quantity.numbers is None:
                return self._sparse(quantity)
            return self._table(quantity.numbers, quantity.axes)
        if callable(quantity):
            return self._function(quantity)
        given = Labelled.read(quantity, self.argument)
        array = given.array
        if array.ndim > 1:
            example = " ".join([axis for axis in self.role.axes if axis != "k"][-array.ndim :])
            raise ModelError(
                f"{self.argument} is a bare array of shape {array.shape}, whose axes could be in "
                f'any order. Name them, as in kc.table({self.argument}, "{example}")'
            )
        array = given.along([self.axes.labels(self.role.natural)], self.argument, self.role.missing)
        return self._dense(array, [self.role.natural][: array.ndim])

    def history(self, function: Callable[..., Any], levels: Sequence[Histories]) -> Values:
        """Evaluate a function of the history on some levels of the tree."""
        arrays, lasts = zip(*(self._on_level(function, level) for level in levels), strict=True)
        if len({array.shape[::2] for array in arrays}) > 1:
            raise ModelError(f"{self.argument} returns vectors of different lengths")
        return replace(Values.on_levels(arrays, levels, lasts[0]), components=self._components)

    def _on_level(self, function: Callable[..., Any], level: Histories) -> tuple[Array, str | None]:
        names = self._parameters(function)
        outcomes = self.axes.outcomes.names if {"x", "xs"} & set(names) else [None]
        last = self.role.last if self.role.last in names else None
        columns = self.axes.labels(last).names if last else [None]
        points = list(itertools.product(outcomes, range(len(level)), columns))
        pasts = level.tuples("xs_prev") if {"xs", "xs_prev"} & set(names) else []
        by_node: dict[str, Callable[[], list[Any]]] = {
            "t": lambda: [level.t] * len(level),
            "y": lambda: self.axes.signals.take(level.signal).tolist(),
            "x_prev": lambda: self.axes.outcomes.take(level.previous).tolist(),
            "ys": lambda: level.tuples("ys"),
            "xs_prev": lambda: pasts,
        }

        def column(name: str) -> list[Any]:
            if name in by_node:
                known = by_node[name]()
                return [known[node] for _, node, _ in points]
            if name == "xs":
                return [(*pasts[node], x) for x, node, _ in points]
            return [x if name == "x" else other for x, _, other in points]

        results = call_on(function, self.argument, names, zip(*map(column, names), strict=True))
        array, returned = self._results(results, ["x", *names] if "xs" in names else names)
        array = array.reshape(len(outcomes), len(level), -1)
        if returned == "x":
            array, returned = array.transpose(2, 1, 0), None
        return array, last or returned

    def _function(self, function: Callable[..., Any]) -> Values:
        names = self._parameters(function)
        sizes = [self._size(name) for name in names]
        if math.prod(sizes) > MAX_CALLS:
            raise TooLargeError(
                f"{self.argument} would be called {math.prod(sizes):,} times, and the limit is "
                f"{MAX_CALLS:,}. Drop the parameters that it does not use, or give it as a "
                "kc.table (a sparse one if need be) and use method='dual'"
            )
        grids = [range(n) if a == "t" else self.axes.labels(a).names for a, n in zip(names, sizes)]
        points = itertools.product(*grids)
        results = call_on(function, self.argument, names, itertools.islice(points, 1))
        check_entries(math.prod(sizes) * np.size(np.array(results, dtype=object)), self.argument)
        results += call_on(function, self.argument, names, points)
        array, returned = self._results(results, names)
        axes = [*names, returned] if returned else names
        values = self._dense(array.reshape(*sizes, *array.shape[1:]) if axes else array[0], axes)
        return replace(values, components=self._components)

    def _parameters(self, function: Callable[..., Any]) -> list[str]:
        names = parameters(function, self.argument, VOCABULARY)
        allowed = [axis for axis in self.role.axes if axis != "k"]
        if "t" in allowed:
            allowed += [name for name in HISTORIES if name != "xs" or "x" in allowed]
        for name in names:
            if name not in allowed:
                raise ModelError(
                    f"{self.argument} has the unknown parameter {name!r}: it may take "
                    + ", ".join(allowed)
                )
        if "x_prev" in names:
            self._size("x_prev")
        return names

    def _results(self, results: list[Any], names: Sequence[str]) -> tuple[Array, str | None]:
        """Stack what a function returned, and name the axis of its vectors if it gave any."""
        axis = self.role.last or self.role.natural
        if keys_of(as_pandas(results[0], self.argument)):
            results = [self._returned(result, axis) for result in results]
        array = floats(results, f"what {self.argument} returns")
        if array.ndim == 1:
            return array, None
        if array.ndim > 2 or axis in names or (axis != "k" and array.shape[1] != self._size(axis)):
            raise ModelError(
                f"{self.argument} returns an array of shape {array.shape[1:]}: return a number, "
                f"or take no parameter {axis} and return one number for each {axis}"
            )
        return array, axis

    def _returned(self, result: Any, axis: str) -> Array:
        """Put a labelled vector that a function returned in the order of its axis."""
        given = Labelled.read(result, self.argument)
        if axis != "k":
            return given.along([self.axes.labels(axis)], self.argument, self.role.missing)
        if self._components is None and has_labels(as_pandas(result, self.argument)):
            # The first result names the components. Outcomes keep the market's order.
            keys, outcomes = given.keys[0], self.axes.outcomes
            names = outcomes.names if set(keys) == set(outcomes.names) else keys
            self._components = Labels(names, "components")
        return given.along([self._components], self.argument)

    def _table(self, given: Labelled, axes: Sequence[str]) -> Values:
        labels: list[Labels | None] = []
        for axis, keys in zip(axes, given.keys, strict=False):
            if axis == "k":
                self._components = Labels(keys, "components") if isinstance(keys, list) else None
                labels.append(None)
            else:
                labels.append(
                    rounds_of(keys, self.argument) if axis == "t" else self.axes.labels(axis)
                )
        values = self._dense(given.along(labels, self.argument), axes)
        return replace(values, components=self._components)

    def _size(self, axis: str) -> int:
        if axis not in self.role.axes:
            allowed = ", ".join(self.role.axes)
            raise ModelError(f"{self.argument} has the axis {axis!r}: it may have {allowed}")
        if axis == "x_prev" and self.axes.previous is None:
            raise ModelError(
                f"{self.argument} reads x_prev, so the market needs previous=, the outcome "
                "before the first round"
            )
        if axis != "t":
            return len(self.axes.labels(axis))
        if math.isinf(self.axes.horizon):
            raise ModelError(f"{self.argument} cannot depend on t when the horizon is infinite")
        return int(self.role.rounds(self.axes))

    def _layout(self, sizes: dict[str, int]) -> tuple[tuple[int, ...], str | None]:
        """Check each axis's length, and give the shape of the points and the last axis."""
        for axis, length in sizes.items():
            expected = max(length, 1) if axis == "k" == self.role.last else self._size(axis)
            if length != expected:
                raise ModelError(
                    f"{self.argument} has {length} entries along {axis}, where {expected} are "
                    "needed"
                )
        last = self.role.last if self.role.last in sizes else None
        return tuple(sizes.get(axis, 1) for axis in POINT_AXES), last

    def _dense(self, array: Array, axes: Sequence[str]) -> Values:
        shape, last = self._layout(dict(zip(axes, array.shape, strict=True)))
        order = [axes.index(axis) for axis in (*POINT_AXES, last) if axis in axes]
        matrix = np.ascontiguousarray(array.transpose(order)).reshape(math.prod(shape), -1)
        return Values(matrix, shape, last)

    def _sparse(self, table: Table) -> Values:
        *leading, final = table.axes
        entries = table.array
        sizes = {axis: self._size(axis) for axis in leading if axis != "k"}
        if "k" in leading:
            sizes["k"] = entries.shape[0] // math.prod(sizes.values())
        if math.prod(sizes.values()) != entries.shape[0]:
            raise ModelError(
                f"{self.argument} has {entries.shape[0]} rows, where the axes "
                f"{' '.join(leading)!r} need {math.prod(sizes.values())}"
            )
        sizes[final] = entries.shape[1]
        shape, last = self._layout(sizes)
        check_entries(math.prod(shape), self.argument)
        index = dict(zip(leading, np.unravel_index(entries.row, [sizes[a] for a in leading])))
        index[final], zeros = entries.col, np.zeros(entries.nnz, dtype=int)
        points = np.ravel_multi_index([index.get(axis, zeros) for axis in POINT_AXES], shape)
        matrix = sparse.csr_array(
            (entries.data, (points, index[last] if last else zeros)),
            shape=(math.prod(shape), sizes[last] if last else 1),
        )
        matrix.eliminate_zeros()
        return Values(matrix if last in ("y_next", "k") else dense(matrix), shape, last)


def listed(features: Any) -> list[tuple[Any, Any]]:
    """Read one feature, a list or a mapping of them as (name or None, feature) pairs."""
    if isinstance(features, Mapping):
        pairs = list(features.items())
    else:
        pairs = [
            (None, f) for f in (features if isinstance(features, list | tuple) else [features])
        ]
    if not pairs:
        raise ModelError("features is empty")
    return pairs
