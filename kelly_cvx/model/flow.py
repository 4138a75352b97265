"""The flow of probability through the rounds, and the two recursions over it.

A flow is a stack of *layers*. A layer has *nodes* (what the bettor knows) and *cells* (a node
and an outcome). A *field* holds one array a layer, of shape (outcomes, nodes), with length 1
along an axis that it does not depend on. Every method and every audit is written against this
interface, so each works on Markov states, on whole histories and on very long horizons alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from kelly_cvx.model.base import Array, log
from kelly_cvx.model.step import Step, closure
from kelly_cvx.model.values import Needs, Values

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market

Field: TypeAlias = list[Array]
Backup: TypeAlias = Callable[[int, Array], tuple[Array, Any]]
"""Takes a layer and its Q, which it may overwrite. Gives V, and the law that attains it."""

FAIR = 1e-12
"""A book whose 1/odds sum to no more than 1 + FAIR has no margin."""


class Repeated(list[Any]):
    """A field that is the same array in every layer, and so is computed only once."""


def each(function: Callable[..., Any], *fields: Sequence[Any]) -> Field:
    """Apply a function layer by layer."""
    if all(isinstance(field, Repeated) for field in fields):
        return Repeated([function(*(field[0] for field in fields))] * len(fields[0]))
    return list(map(function, *fields))


class Mass(NamedTuple):
    """Where a law puts its probability."""

    nodes: Field
    law: Field
    pooled: Array | None
    """The cells' mass, weighted and summed over layers, where all layers have the same nodes."""

    def cells(self, layer: int) -> Array:
        """Give the probability of each cell of a layer."""
        return np.asarray(self.law[layer] * self.nodes[layer])


@dataclass(frozen=True)
class Sweep:
    """The result of a backward pass. V in layer i is ``values[i] + levels[i]``."""

    values: Field
    levels: list[float]
    choices: list[Any]
    total: float
    """E[V] at the start. Where a layer stands for many rounds, an upper bound on it."""
    drift: float = 0.0
    """How far such a layer is from adding one constant to V each round."""


class Flow(ABC):
    """The layers of one market, for quantities with given :class:`Needs`."""

    market: "Market"
    needs: Needs
    sizes: list[int]
    steps: list[Step]
    initial: Array
    weights: list[float]
    """The total discount weight of the rounds that each layer stands for."""
    middle: int | None = None
    """The layer that stands for many rounds, if there is one."""
    uniform = True
    """Whether every layer has the same nodes."""

    def __len__(self) -> int:
        return len(self.sizes)

    @abstractmethod
    def spread(self, values: Values, rows: Array, at: int | None = None) -> Field:
        """Lay numbers on the rows of ``values`` out as a field, zero outside round ``at``."""

    @abstractmethod
    def collect(self, values: Values, mass: Mass, at: int | None = None) -> Array:
        """Sum the weighted mass onto the rows of ``values``: the transpose of ``spread``."""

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

    def layer_of(self, t: int) -> int:
        """Find the layer that stands for a round."""
        return t

    def round_of(self, layer: int) -> int:
        """Find the first round that a layer stands for."""
        return layer

    def settled(self, law: Field) -> bool:
        """Tell whether the layers stand exactly for their rounds, under a law."""
        return True

    def require_one_class(self, usable: Field) -> None:
        """Refuse usable cells on which the flow has no single meaning. Finite ones always do."""
        return

    @property
    def repeats(self) -> bool:
        """Whether some layer stands for many rounds."""
        return self.middle is not None or self.market.horizon == np.inf

    @property
    def cells(self) -> int:
        """The number of cells in all layers."""
        return sum(self.sizes) * len(self.market.outcomes)

    def filled(self, field: Field) -> Field:
        """Broadcast a field along the axes that it does not depend on."""
        outcomes = len(self.market.outcomes)

        def fill(array: Array, nodes: int) -> Array:
            shape = (outcomes, nodes, *array.shape[2:])
            return array if array.shape == shape else np.broadcast_to(array, shape)

        return each(fill, field, self.sizes)

    def field(self, values: Values) -> Field:
        """Lay out a quantity that has one number a cell."""
        return self.filled(self.spread(values, values.matrix[:, 0]))

    @cached_property
    def _log_prices(self) -> Field:
        prices = self.market._prices
        return self.filled(self.spread(prices, log(prices.matrix[:, 0])))

    @cached_property
    def void(self) -> Field:
        """Whether each node has no possible outcome. The market has checked that none occurs."""
        return each(lambda log_q: log_q.max(axis=0) == -np.inf, self._log_prices)

    @cached_property
    def log_q(self) -> Field:
        """The logarithm of 1/odds; minus infinity for an outcome that cannot happen."""
        if self.market._prices.matrix.all():
            return each(np.ascontiguousarray, self._log_prices)
        even = -np.log(len(self.market.outcomes))
        return each(lambda log_q, void: np.where(void, even, log_q), self._log_prices, self.void)

    @cached_property
    def implied(self) -> Field:
        """The law that the odds imply, with any margin removed in proportion."""
        return each(lambda log_q: np.exp(log_q) / np.exp(log_q).sum(axis=0), self.log_q)

    @cached_property
    def is_fair(self) -> bool:
        """Whether 1/odds sum to one everywhere, so that with nothing known no bet gains."""
        return all(each(lambda log_q: abs(np.exp(log_q).sum(axis=0) - 1).max() < 1e-15, self.log_q))

    @cached_property
    def payoffs(self) -> Field:
        """The payoff matrices, as (outcomes, nodes, assets), of a market that has them."""
        values = self.market._payoffs
        assert values is not None
        return self.filled(self.spread(values, values.matrix))

    def reach(self, usable: Field) -> Field:
        """Mark the nodes that can be reached through usable cells."""
        reached = [self.initial > 0]
        for i, step in enumerate(self.steps[: len(self) - 1]):
            same = i and step is self.steps[i - 1] and usable[i] is usable[i - 1]
            if same and (reached[i] is reached[i - 1] or (reached[i] == reached[i - 1]).all()):
                reached.append(reached[i])
                continue
            if i == self.middle:
                reached[i] = closure(reached[i], step, usable[i])
            reached.append(step.push((usable[i] & reached[i]).astype(float)) > 0)
        return reached

    @cached_property
    def reachable(self) -> Field:
        """Whether some law reaches each node."""
        return self.reach(each(np.isfinite, self.log_q))

    def forward(self, law: Field) -> Mass:
        """Carry the initial mass through the layers under a law."""
        nodes = [self.initial]
        pooled = np.zeros(law[0].shape) if self.uniform else None
        for i, weight in enumerate(self.weights):
            cells = law[i] * nodes[i]
            if pooled is not None:
                pooled += cells if weight == 1 else weight * cells
            if i < len(self.steps):
                ahead = self.steps[i].push(cells)
                # Rounding would otherwise leak mass over very many rounds.
                nodes.append(ahead / ahead.sum() if i % 32 == 31 else ahead)
        return Mass(nodes, law, pooled)

    def expectation(self, mass: Mass, field: Iterable[Array]) -> float:
        """Sum a field over the rounds, in expectation. Cells without mass count for nothing."""
        total = 0.0
        for i, values in enumerate(field):
            cells = mass.cells(i)
            finite = values if values.min() > -np.inf else np.where(cells > 0, values, 0.0)
            total += self.weights[i] * float(np.vdot(cells, finite))
        return total

    def q_values(self, reward: Field, values: Sequence[Any], layer: int) -> Array:
        """Give Q = reward + discount * E[V'] as a new array, keeping any trailing axis."""
        if layer == len(self.steps):
            return reward[layer].copy()
        ahead, discount = values[(layer + 1) % len(self.sizes)], self.market.discount
        q: Array = reward[layer] + self.steps[layer].pull(
            ahead if discount == 1 else discount * ahead
        )
        return q

    def backward(self, reward: Field, backup: Backup, guess: Field | None = None) -> Sweep:
        """Run V = backup(Q) from the last layer to the first.

        ``guess`` is a law near the answer. Only a flow that has to iterate uses it.
        """
        discount, last = self.market.discount, len(self) - 1
        values: list[Any] = [None] * len(self)
        choices: list[Any] = [None] * len(self)
        levels, level, drift = [0.0] * len(self), 0.0, 0.0
        for i in range(last, -1, -1):
            value, choices[i] = backup(i, self.q_values(reward, values, i))
            level *= discount
            if self.middle is not None and i <= self.middle:
                change = (value - values[i + 1])[self.reachable[i]]
                top, spread = float(change.max()), float(change.max() - change.min())
                if i == self.middle:
                    drift, repeats = spread, self.round_of(i + 1) - self.round_of(i)
                    each_round = top + level - levels[i + 1]
                    level += each_round * discount * rounds_weight(discount, repeats - 1)
                if spread <= 1e-15 * (4 + np.abs(value).max()):
                    # Settled values are held still, or their rounding would stir a sharp law.
                    value, level = values[i + 1], level + top
            elif (last - i) % 32 == 31 or (self.middle is not None and i == self.middle + 1):
                # Bets are differences of values, so values are kept small and the rest set aside.
                shift = float(value[self.reachable[i]].max())
                value, level = value - shift, level + shift
            values[i], levels[i] = value, level
        return Sweep(values, levels, choices, float(self.initial @ values[0]) + level, drift)

    def advantages(self, law: Field, rewards: Field) -> Iterator[tuple[int, Array]]:
        """Yield Q - V under a fixed law, last layer first, for rewards with a trailing axis."""
        values: list[Any] = [None] * (len(self) + 1)
        for i in range(len(self) - 1, -1, -1):
            q = self.q_values(rewards, values, i)
            values[i], values[i + 1] = np.einsum("xs,xsk->sk", law[i], q), None
            q -= values[i]
            yield i, q


def gram(weights: Array, vectors: Array) -> Array:
    """Sum the outer products of the vectors along the last axis, with weights."""
    rows = (np.sqrt(weights)[..., None] * vectors).reshape(-1, vectors.shape[-1])
    if rows.shape[1] > 16:
        rows[np.abs(rows) < 1e-140] = 0  # products that underflow are a hundred times slower
    return np.asarray(rows.T @ rows)


def rounds_weight(discount: float, rounds: float) -> float:
    """Sum the discount weights of the first so many rounds."""
    if discount == 1:
        return float(rounds)
    return float(np.expm1(rounds * np.log(discount)) / np.expm1(np.log(discount)))


def has_margin(log_q: Array) -> Array:
    """Tell, for each node, whether backing every outcome loses money."""
    return np.asarray(np.exp(log_q).sum(axis=0) > 1 + FAIR)
