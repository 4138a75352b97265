"""The flow of probability through the rounds.

A flow is a stack of *layers*. A layer has *nodes* (what the bettor knows) and *cells* (a node and
an outcome). Every method and every audit is written against this interface, so each works on
Markov states, on whole histories and on very long horizons alike.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np

from kelly_cvx.flow.layers import Field, Repeated, each, finite, side_by_side
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.steering import Lookahead, SignalBounds, Steered, Steering
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.flow.transition import Transition
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.numerics.arrays import Array, log

T = TypeVar("T")

_RENORMALISE_EVERY = 32  # layers: rounding would otherwise leak mass over very many rounds


class Mass(NamedTuple):
    """Where a law puts its probability."""

    nodes: Field
    law: Field
    pooled: Array | None
    """The cells' mass, weighted and summed over layers, where all layers have the same nodes."""
    error: float = 0.0
    """Set by ``Flow.checked``: the most that can be misplaced, as a share of all the mass."""

    def cells(self, layer: int) -> Array:
        """Give the probability of each cell of a layer."""
        return np.asarray(self.law[layer] * self.nodes[layer])


class Flow(ABC):
    """The layers of one process, for quantities with a given :class:`Dependence`."""

    depends: Dependence
    sizes: list[int]
    """The number of nodes in each layer."""
    transitions: list[Transition]
    initial: Array
    """The law of the first node."""
    weights: list[float]
    """The total discount weight of the rounds that each layer stands for."""
    uniform = True
    """Whether every layer has the same nodes."""
    repeats = False
    """Whether some layer stands for many rounds."""
    exact = True
    """Whether the layers stand for their rounds under every law. See ``settled``."""

    survival = 1.0
    """Multiplies the chain in a solver's linear system, to keep it regular. No bound uses it."""
    initial_error = 0.0
    """The share of ``initial`` that can be misplaced, where that had to be computed."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.discount = process.discount
        self.outcomes = len(process.axes.outcomes)
        self.unrestricted = self
        """This flow before any call of ``restricted``."""

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def cells(self) -> int:
        """The number of cells in all layers."""
        return sum(self.sizes) * self.outcomes

    # What each kind of flow supplies.

    @abstractmethod
    def spread(self, values: Values, numbers: Array, at: int | None = None) -> Field:
        """Lay numbers at the points of ``values`` out as a field, zero outside round ``at``."""

    @abstractmethod
    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        """Sum the weighted mass onto the points of ``values``: the transpose of ``spread``."""

    @abstractmethod
    def states(self, layer: int) -> tuple[Array, Array]:
        """Give each node's previous outcome and signal, by position."""

    @abstractmethod
    def describe(self, layer: int, node: int) -> dict[str, Any]:
        """Give a node as the keyword arguments that name it."""

    @abstractmethod
    def locate(self, other: "Flow") -> Iterator[tuple[int, Array | slice]]:
        """For each layer of a finer flow, find the layer and the nodes here that it reads."""

    @abstractmethod
    def node_axes(self, layer: int) -> tuple[tuple[int, ...], Array]:
        """Give the shape of the table that users see for a layer, and each node's place in it."""

    # What a flow overrides if a layer stands for many rounds.

    def layer_of(self, t: int) -> int:
        """Find the layer that stands for a round."""
        return t

    def round_of(self, layer: int) -> int:
        """Find the first round that a layer stands for."""
        return layer

    def begin_sweep(self, smoothing: float = 0.0) -> Sweep:
        """Begin a backward recursion. The smoothing is that of any choice of signals."""
        return Sweep(self.initial, self.discount, self.reachable, self.lookahead(smoothing))

    def settled(self, law: Field) -> bool:
        """Test quickly whether the layers stand for their rounds, under a law.

        This only picks the flow. What a bound relies on is ``checked``.
        """
        return True

    def checked(self, mass: Mass) -> Mass:
        """Bound the error of a mass from ``forward``, and correct the mass if that helps."""
        return mass._replace(error=self.initial_error)

    def stands_for(self, marked: Field) -> bool:
        """Tell whether what a backward recursion marked holds in all the rounds of each layer."""
        return True

    def require_well_posed(self, usable: Field) -> None:
        """Refuse usable cells on which the flow has no single meaning. Finite ones always do."""
        return

    def everywhere(self) -> "Flow":
        """Give a flow whose values are exact in the nodes that cannot be reached, too."""
        return self

    def unbounded_gain(self, solve: Callable[[Array], Array], change: Array, step: Array) -> float:
        """Give what a law earns each round for ever, if Newton's step in V shows that it does.

        Only an episode can. ``solve`` is the law's own solve, which gave ``step`` for ``change``.
        """
        return 0.0

    def sampled(self, law: Field) -> Sequence[Transition]:
        """Give the transitions that a simulation draws from."""
        return self.moves(law)

    def _within(self, layer: int, entered: Array, usable: Array) -> Array:
        """Mark the nodes that are reached in any round of a layer, from those entered."""
        return entered

    def _entering(self, layer: int, carried: Array, nodes: Field, law: Field) -> Array:
        """Give a layer's mass, on average over its rounds, from what the layer before it passes."""
        return carried

    # What a flow overrides if it lays the rounds side by side.

    @property
    def by_round(self) -> "Flow":
        """The flow that has the rounds one after another, which is how results are read."""
        return self

    def from_rounds(self, items: Sequence[T], join: Callable[[Sequence[T]], T]) -> list[T]:
        """Restate something that has an item for each layer of ``by_round``."""
        return cast(list[T], items)

    def to_rounds(self, items: list[T], cut: Callable[[T, slice], T]) -> list[T]:
        """Restate something for each layer of ``by_round``. ``cut`` picks some of its nodes."""
        return items

    @property
    def key(self) -> tuple[type, Dependence]:
        """Tells the flows of one process apart."""
        return type(self), self.depends

    # Fields.

    def dependence_of(self, layers: Sequence[Any]) -> Dependence:
        """Give what something depends on that has an item for each layer."""
        alike = isinstance(layers, Repeated) and self.uniform
        return Dependence(previous=self.depends.previous) if alike else self.depends

    def filled(self, field: Field) -> Field:
        """Broadcast a field along the axes that it does not depend on."""

        def fill(array: Array, nodes: int) -> Array:
            shape = (self.outcomes, nodes, *array.shape[2:])
            return array if array.shape == shape else np.broadcast_to(array, shape)

        return each(fill, field, self.sizes)

    def columns(self, values: Values) -> Field:
        """Lay out a quantity that has a vector in each node, as (columns, nodes)."""

        def transposed(array: Array, nodes: int) -> Array:
            return np.broadcast_to(array[0].T, (array.shape[2], nodes))

        return each(transposed, self.spread(values, values.array), self.sizes)

    def restate(self, field: Field, other: "Flow") -> Field:
        """Restate a field on a flow that remembers at least as much."""
        if other is self:
            return field
        if other.by_round is not other:
            return other.from_rounds(self.restate(field, other.by_round), side_by_side)
        if isinstance(field, Repeated) and other.uniform:
            return Repeated([field[0][..., next(self.locate(other))[1]]] * len(other))
        return [field[layer][..., nodes] for layer, nodes in self.locate(other)]

    def restate_law(self, law: Field, other: "Flow") -> Field:
        """Restate a law, and any choice of signals that comes with it."""
        restated = self.restate(law, other)
        if other is self or not isinstance(law, Steered):
            return restated
        places = zip(other.bounds, self.locate(other))
        moves = [Steering(own, law.moves[t].chances[..., nodes]) for own, (t, nodes) in places]
        return Steered(restated, moves)

    # The signals.

    @cached_property
    def bounds(self) -> list[SignalBounds]:
        """The bounds on each transition, if the dynamics are uncertain, and else nothing."""
        if self.process.bounds is None:
            return []
        lower, upper = (self.filled(self.spread(side, side.array)) for side in self.process.bounds)
        made: dict[Transition, SignalBounds] = {}
        for layer, transition in enumerate(self.transitions):
            if transition not in made:
                sides = (np.moveaxis(side[layer], 2, 0) for side in (lower, upper))
                _, next_signals = self.states((layer + 1) % len(self))
                made[transition] = SignalBounds.of(transition, next_signals, *sides)
        return [made[transition] for transition in self.transitions]

    def lookahead(self, smoothing: float = 0.0) -> Lookahead:
        """Give the means to take the greatest E[V] that the dynamics allow."""
        return Lookahead(self.transitions, self.bounds, smoothing)

    def moves(self, law: Field) -> Sequence[Transition]:
        """Give the transitions under a law: those that it chose, or else the market's own."""
        return law.moves if isinstance(law, Steered) else self.transitions

    # The odds.

    @cached_property
    def _given_log_p_odds(self) -> Field:
        p_odds = self.process.p_odds
        return self.filled(self.spread(p_odds, log(p_odds.array[:, 0])))

    @cached_property
    def void(self) -> Field:
        """Whether each node has no possible outcome. The market has checked that none occurs."""
        return each(lambda layer: layer.max(axis=0) == -np.inf, self._given_log_p_odds)

    @cached_property
    def log_p_odds(self) -> Field:
        """The logarithm of 1/odds; minus infinity for an outcome that cannot happen."""
        given = self._given_log_p_odds
        if self.process.p_odds.array.all():
            return each(np.ascontiguousarray, given)
        even = -np.log(self.outcomes)
        return each(lambda layer, void: np.where(void, even, layer), given, self.void)

    @cached_property
    def implied(self) -> Field:
        """The law that the odds imply, with any margin removed in proportion."""
        return each(lambda p_odds: p_odds / p_odds.sum(axis=0), each(np.exp, self.log_p_odds))

    # Reach.

    def reach(self, usable: Field) -> Field:
        """Mark the nodes that can be reached through usable cells."""
        reached = [self._within(0, self.initial > 0, usable[0])]
        for layer, transition in enumerate(self.transitions[: len(self) - 1]):
            here = reached[layer]
            alike = layer and transition is self.transitions[layer - 1]
            if alike and usable[layer] is usable[layer - 1] and _same(here, reached[layer - 1]):
                entered = here  # the same step from the same nodes
            else:
                entered = transition.successors(usable[layer] & here)
            reached.append(self._within(layer + 1, entered, usable[layer + 1]))
        return reached

    @cached_property
    def reachable(self) -> Field:
        """Whether some law reaches each node."""
        return self.reach(finite(self.log_p_odds))

    def doomed(self, usable: Field) -> tuple[Field, Field]:
        """Mark the nodes from which no law can keep to usable cells, and the cells that lead there.

        Give the nodes, and the usable cells that remain.
        """
        doomed: Field = [np.zeros(size, dtype=bool) for size in self.sizes]
        safe = list(usable)
        while True:
            first = doomed[0]
            for layer in reversed(range(len(self))):
                risk = self.lookahead().expect(layer, doomed[(layer + 1) % len(self)].astype(float))
                safe[layer] = usable[layer] & (risk == 0)
                doomed[layer] = np.asarray(~safe[layer].any(axis=0))
            if len(self.transitions) < len(self) or _same(doomed[0], first):  # only a loop repeats
                return doomed, safe

    def restricted(self, reached: Field) -> Self:
        """Give this flow for laws that reach only some nodes, which alone need then settle."""
        if not self.repeats:
            return self
        narrower = copy.copy(self)
        narrower.reachable, narrower.unrestricted = reached, self.unrestricted
        return narrower

    # Expectations.

    def discounted(self, V: Array) -> Array:
        """Give discount * V."""
        return V if self.discount == 1 else self.discount * V

    def Q(self, layer: int, reward: Field, V_next: Array) -> Array:
        """Give a layer's reward plus the discounted value that follows it, as a new array."""
        return reward[layer] + self.lookahead().expect(layer, self.discounted(V_next))

    def forward(self, law: Field) -> Mass:
        """Carry the initial mass through the layers under a law."""
        nodes, moves = [self.initial], self.moves(law)
        pooled = np.zeros(law[0].shape) if self.uniform else None
        for layer, weight in enumerate(self.weights):
            cells = law[layer] * nodes[layer]
            if pooled is not None:
                pooled += cells if weight == 1 else weight * cells
            if layer < len(moves):
                ahead = self._entering(layer + 1, moves[layer].carry(cells), nodes, law)
                nodes.append(ahead if (layer + 1) % _RENORMALISE_EVERY else ahead / ahead.sum())
        return Mass(nodes, law, pooled)

    def expectation(self, mass: Mass, field: Iterable[Array]) -> float:
        """Sum a field over the rounds, in expectation. Cells without mass count for nothing."""
        total = 0.0
        for layer, values in enumerate(field):
            cells = mass.cells(layer)
            counted = values if values.min() > -np.inf else np.where(cells > 0, values, 0.0)
            total += self.weights[layer] * float(np.vdot(cells, counted))
        return total

    def advantages(self, law: Field, rewards: Field) -> Iterator[tuple[int, Array]]:
        """Yield Q - V under a fixed law, last layer first, for rewards with a trailing axis."""
        return ((layer, advantage) for layer, advantage, _ in self.evaluated(law, rewards))

    def evaluated(self, law: Field, rewards: Field) -> Iterator[tuple[int, Array, Array]]:
        """Yield each layer's advantages together with the discounted V that follows it."""
        V, moves = np.zeros(()), self.moves(law)
        for layer in reversed(range(len(self))):
            V_next = self.discounted(V)
            Q = rewards[layer] + (moves[layer].expect(V_next) if layer < len(moves) else 0.0)
            V = mean_over_x(law[layer], Q)
            Q -= V
            yield layer, Q, V_next


def mean_over_x(law: Array, vectors: Array) -> Array:
    """Average vectors of shape (outcomes, nodes, length) under a law, in each node."""
    return np.asarray(np.einsum("xs,xsk->sk", law, vectors))


def at_nodes(array: Array, nodes: slice) -> Array:
    """Pick some nodes out of one layer of a field."""
    return array[..., nodes]


def _same(first: Array, second: Array) -> bool:
    return first is second or bool((first == second).all())
