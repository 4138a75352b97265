"""Rounds whose signals ignore the outcomes, laid side by side as one round.

No outcome then changes what follows, so E[V'] adds the same to all of a node's Q, and changes no
bet. What remains is one round whose nodes are those of all the rounds, weighed by their known
chances. That needs no recursion, and no mixing.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar, cast, overload

import numpy as np

from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.fold import Fold
from kelly_cvx.flow.layers import Field, Repeated
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.numerics import powers
from kelly_cvx.numerics.arrays import TINY, Array

T = TypeVar("T")

MAX_FOLDED_SIGNALS = 500
"""A fold's chances take powers of a dense matrix."""


class Decoupled(Flow):
    """One layer. A node is numbered ``layer * signals + y``, by the layers of ``rounds``.

    Rounds that are all ``alike`` share their nodes, which are then just the signals.
    """

    def __init__(self, rounds: Chain, alike: bool) -> None:
        super().__init__(rounds.process)
        self.rounds, self._signals, self._alike = rounds, rounds.sizes[0], alike
        self.depends = Dependence() if alike else rounds.depends
        # These are discounted visit counts, so they do not sum to one.
        visits, self.initial_error = _visits(rounds)
        self.initial = visits.sum(axis=0) if alike else visits.ravel()
        self.sizes, self.transitions, self.weights = [len(self.initial)], [], [1.0]

    @property
    def by_round(self) -> Flow:
        return self.rounds

    def from_rounds(self, items: Sequence[T], join: Callable[[Sequence[T]], T]) -> list[T]:
        if self._alike:
            return [items[0]]
        return [items.whole if isinstance(items, _Cut) else join(items)]

    def to_rounds(self, items: list[T], cut: Callable[[T, slice], T]) -> list[T]:
        if self._alike:
            return Repeated(items * len(self.rounds))
        return cast(list[T], _Cut(items[0], cut, len(self.rounds), self._signals))

    def _nodes_of(self, t: int) -> slice:
        first = 0 if self._alike else self.rounds.layer_of(t) * self._signals
        return slice(first, first + self._signals)

    def spread(self, values: Values, numbers: Array, at: int | None = None) -> Field:
        (rounds, outcomes, _, signals), trailing = values.shape, numbers.shape[1:]
        by_round = numbers.reshape(rounds, outcomes, signals, *trailing)
        layers = self.sizes[0] // self._signals
        field = np.zeros((outcomes, layers, self._signals, *trailing), numbers.dtype)
        if at is None:
            field[:] = by_round.swapaxes(0, 1)
        else:
            field[:, self.rounds.layer_of(at)] = by_round[at % rounds]
        return [field.reshape(outcomes, -1, *trailing)]

    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        assert mass.pooled is not None
        rounds, outcomes, _, signals = values.shape
        cells = mass.pooled if at is None else mass.pooled[:, self._nodes_of(at)]
        kept = "t" * (rounds > 1) + "x" * (outcomes > 1) + "y" * (signals > 1)
        sums = np.einsum(f"xty->{kept}", cells.reshape(self.outcomes, -1, self._signals))
        if at is None or rounds == 1:
            return np.asarray(sums).ravel()
        return np.outer(np.arange(rounds) == at, sums).ravel()

    def states(self, layer: int) -> tuple[Array, Array]:
        signals = np.arange(self.sizes[0]) % self._signals
        return 0 * signals, signals

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        where = self.rounds.describe(*divmod(node, self._signals))
        return {name: label for name, label in where.items() if name != "t" or not self._alike}

    def locate(self, other: Flow) -> Iterator[tuple[int, Array | slice]]:
        for layer in range(len(other)):
            yield 0, self._nodes_of(other.round_of(layer)).start + other.states(layer)[1]

    def node_axes(self, layer: int) -> tuple[tuple[int, ...], Array]:
        return (self.sizes[0] // self._signals, self._signals), np.arange(self.sizes[0])


class _Cut(Sequence[T], Generic[T]):
    """The layers of something that covers all the rounds, each cut out only when it is read."""

    def __init__(self, whole: T, cut: Callable[[T, slice], T], layers: int, nodes: int) -> None:
        self.whole, self._cut, self._starts = whole, cut, range(0, layers * nodes, nodes)

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, layer: int) -> T: ...
    @overload
    def __getitem__(self, layer: slice) -> list[T]: ...

    def __getitem__(self, layer: int | slice) -> T | list[T]:
        if isinstance(layer, slice):
            return [self[each] for each in range(len(self))[layer]]
        first = self._starts[layer]
        return self._cut(self.whole, slice(first, first + self._starts.step))


def _visits(rounds: Chain) -> tuple[Array, float]:
    """Give the discounted visits to each signal in each layer, and the share that may be wrong."""
    dynamics, weights = rounds.process.markov_dynamics, np.maximum(rounds.weights, TINY)[:, None]
    signals = rounds.sizes[0]
    by_powers = not dynamics.depends.timed and signals <= MAX_FOLDED_SIGNALS
    if not isinstance(rounds, Fold) and (rounds.repeats or not by_powers or len(rounds) < signals):
        mass = rounds.checked(rounds.forward(rounds.implied))
        return np.asarray(weights * mass.nodes), mass.error
    P = np.broadcast_to(dynamics.array, (signals, signals))
    if not isinstance(rounds, Fold):
        return np.asarray(weights * powers.chances(rounds.initial, P, len(rounds))), 0.0
    first = powers.chances(rounds.initial, P, rounds.middle + 1)
    in_middle, after = powers.summed(first[-1], P, rounds.discount, rounds.folded)
    chances = np.vstack(
        [first[:-1], in_middle / in_middle.sum(), powers.chances(after, P, rounds.middle)]
    )
    return np.asarray(weights * chances), 0.0
