"""Expectations of features, before anything is asked of them."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import each
from kelly_cvx.flow.stack import Stack
from kelly_cvx.inputs.labelled import arrange, as_pandas, by_label, keys_of
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.laws import CompiledLaw
from kelly_cvx.numerics.arrays import Array

_MIXING_ROUNDS = 16  # a fold keeps this many rounds between one that is singled out and its middle


class Term(NamedTuple):
    """``factor * values``, summed with discount weights over all rounds, or in round ``at``."""

    values: Values
    at: int | None
    factor: Array
    """The numbers that the user multiplied the statistic by."""
    weight: float | None = None
    """For a mean, the discount weight of those rounds, which divides the sum."""
    of_paths: Values | None = None
    """For ``linear``, the coefficients before they were divided by the chance of the signals."""

    @property
    def coefficient(self) -> Array:
        """What multiplies the discounted sum of the values."""
        return self.factor if self.weight is None else self.factor * (1 / self.weight)


@dataclass(frozen=True, eq=False)
class Yardstick:
    """A model, and a kind of deviation from it."""

    model: CompiledLaw
    kind: Callable[[Array], Deviation]
    unit: float
    """What a deviation of one is, in the user's units."""
    definite: bool
    """Whether only the model itself has no deviation."""
    _laid_out: dict[Hashable, list[Deviation]] = field(default_factory=dict)

    def on(self, flow: Flow) -> list[Deviation]:
        """Give the deviation of each layer."""
        if flow.key not in self._laid_out:
            self._laid_out[flow.key] = each(self.kind, self.model.on(flow))
        return self._laid_out[flow.key]

    def is_left_by(self, flow: Flow, mass: Mass) -> bool:
        """Tell whether a law uses an outcome that the model rules out, at an infinite deviation."""
        layers = enumerate(self.on(flow))
        return any(own.confines and mass.cells(t)[own.model == 0].any() for t, own in layers)

    def stacked(self, stack: Stack, nodes: Array | slice = slice(None)) -> Deviation:
        """Give one deviation over some nodes of all the layers."""
        return self.kind(stack.join(self.model.on(stack.flow))[:, nodes])


@dataclass(frozen=True, eq=False, repr=False)
class Expectation:
    """Some terms and a constant, with one entry for each component."""

    owner: CompiledMarket
    name: str
    terms: tuple[Term, ...]
    constant: Array | float = 0.0
    yardstick: Yardstick | None = None
    """If there is one, this is the mean deviation from its model, and the one term is zero."""

    @property
    def size(self) -> int:
        """The number of components."""
        return self.terms[0].values.width

    @property
    def components(self) -> tuple[Any, ...]:
        """The labels of the components, in order: those that the feature gave, or 0, 1, 2, ..."""
        return self.labels.names

    @property
    def given_labels(self) -> Labels | None:
        """The labels that some feature gave the components."""
        return next((term.values.components for term in self.terms if term.values.components), None)

    @property
    def labels(self) -> Labels:
        """What labelled numbers are matched with."""
        return self.given_labels or Labels(self.size, f"components of {self.name}")

    @property
    def is_vector(self) -> bool:
        """Whether users see an array, even of one component."""
        return any(term.values.last for term in self.terms)

    @property
    def depends(self) -> Dependence:
        """What a flow must remember in order to evaluate it."""
        depends = self.yardstick.model.depends if self.yardstick else Dependence()
        for values, at, *_ in self.terms:
            if at is None:
                depends |= values.depends
            else:
                from_an_end = min(at, int(self.owner.axes.horizon) - 1 - at)
                depends |= replace(values.depends, timed=False, depth=from_an_end + _MIXING_ROUNDS)
        return depends

    def numbers(self, value: Any, argument: str) -> Array:
        """Read one number, or one for each component."""
        array = by_label(
            value, [self.labels] if keys_of(as_pandas(value, argument)) else [], argument
        )
        if array.shape not in ((), (self.size,)):
            raise ModelError(
                f"{argument} has shape {array.shape}, but the statistic has {self.size} "
                "component(s)"
            )
        return array

    def linear_parts(self, allowed: ConvexSet) -> Iterator[tuple["Expectation", ConvexSet]]:
        """Write "this lies in the set" as linear statistics, each in a set of its own."""
        yield self, allowed


def component_order(given: Labels | None, wanted: Labels | None, argument: str) -> Array | slice:
    """Match one vector's components with another's: by label if both have some."""
    if given is None or wanted is None:
        return slice(None)
    return arrange(np.arange(len(given)), 0, list(given.names), wanted, argument)


def reordered(values: Values, order: Array | slice, labels: Labels | None) -> Values:
    """Put some values' components in that order."""
    matrix = values.matrix if isinstance(order, slice) else values.matrix[:, order]
    return replace(values, matrix=matrix, components=labels or values.components)
