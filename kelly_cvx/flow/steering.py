"""Signals whose law is known only between bounds, so that the adversary *steers* them.

In Theorem 5, E[V'] becomes the greatest over the bounds: start each next signal at its least
chance, and fill the spare probability in order of falling V'. That is the filling of the cash
backup, with the same kink and the same smoothing. Arrays are (next signals, outcomes, nodes).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.transition import Transition
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.filling import Threshold, add_shifts
from kelly_cvx.numerics.hessians import GramSum

_NO_CHOICE = 1e-15  # bounds that leave less room than this state one law, but for rounding


@dataclass(frozen=True, eq=False)
class SignalBounds:
    """The bounds in the cells of one layer. Both are zero where a signal cannot follow."""

    lower: Array
    upper: Array
    successors: Array
    """The node that each signal leads to."""
    next_nodes: int

    @classmethod
    def of(
        cls, transition: Transition, next_signals: Array, lower: Array, upper: Array
    ) -> "SignalBounds":
        """Lay bounds out on the edges of a transition, whose next nodes show ``next_signals``."""
        edges, successors = transition.explicit.tocoo(), np.full(lower.shape, -1)
        successors.reshape(len(lower), -1)[next_signals[edges.col], edges.row] = edges.col
        follows = successors >= 0
        return cls(lower * follows, upper * follows, successors * follows, len(next_signals))

    @cached_property
    def free(self) -> Array:
        """Mark the cells in which there is a choice."""
        room = np.minimum(1 - self.lower.sum(axis=0), self.upper.sum(axis=0) - 1)
        return np.asarray(room > _NO_CHOICE)

    @cached_property
    def _spare(self) -> Array:
        return np.asarray(1 - self.lower[:, self.free].sum(axis=0))

    @cached_property
    def _room(self) -> Array:
        """How much of the spare probability each signal can take."""
        return np.asarray((self.upper - self.lower)[:, self.free] / self._spare)

    def steer(self, V: Array, smoothing: float) -> tuple[Array, "Steering"]:
        """Give the greatest E[V], less the smoothing's charge, and the choice that attains it."""
        ahead, chances = V[self.successors], self.lower.copy()
        gains = ahead[:, self.free]
        log_filled = Threshold.of(gains, self._room, smoothing).log_filled(gains)
        shares = self._room * np.exp(log_filled)
        added = shares * (self._spare / shares.sum(axis=0))
        chances[:, self.free] += added
        expected = (chances * ahead).sum(axis=0)
        expected[self.free] -= smoothing * (added * log_filled).sum(axis=0)
        return expected, Steering(self, chances, added * (log_filled < 0), smoothing)

    def miss(self, chances: Array) -> float:
        """Give how far some chances are from a law within the bounds."""
        beyond = np.maximum(self.lower - chances, chances - self.upper).max()
        return float(max(beyond, np.abs(chances.sum(axis=0) - 1)[self.free].max(initial=0)))

    @cached_property
    def edges(self) -> tuple[Array, Array, Array]:
        """The signal and the cell of each edge, cell by cell, and where each cell's edges start."""
        follows = self.upper.reshape(len(self.upper), -1).T > 0
        cell, signal = np.nonzero(follows)
        return signal, cell, np.r_[0, follows.sum(axis=1).cumsum()]

    def on_edges(self, numbers: Array) -> Array:
        """Pick a number for each edge."""
        signal, cell, _ = self.edges
        return np.asarray(numbers.reshape(len(numbers), -1)[signal, cell])


class Steering(Transition):
    """The transition under some chances within the bounds."""

    def __init__(
        self,
        bounds: SignalBounds,
        chances: Array,
        unfilled: Array | None = None,
        smoothing: float = 0.0,
    ) -> None:
        _, outcomes, nodes = chances.shape
        entries = bounds.on_edges(chances), bounds.on_edges(bounds.successors), bounds.edges[2]
        matrix = sparse.csr_array(entries, (outcomes * nodes, bounds.next_nodes))
        super().__init__(matrix, (outcomes, 1, nodes), (outcomes, 1, nodes))
        self.bounds, self.chances = bounds, chances
        self._unfilled, self._smoothing = unfilled, smoothing

    def add_curvature(self, hessian: GramSum, mass: Array, V: Array) -> None:
        """Add the choice's share of the Hessian, from the cells' mass and directions of V'."""
        assert self._unfilled is not None
        free = self.bounds.free
        ahead = V[self.bounds.successors[:, free]]
        add_shifts(hessian, self._unfilled, mass[free] / self._smoothing, ahead)


class Steered(list[Array]):
    """A law of the outcomes, with the adversary's choice of the signals that follow."""

    def __init__(self, law: Field, moves: Sequence[Steering]) -> None:
        super().__init__(law)
        self.moves = list(moves)


class Lookahead:
    """Takes E[V'] in one backward pass, and keeps any choices that it makes on the way."""

    def __init__(
        self, transitions: list[Transition], bounds: list[SignalBounds], smoothing: float
    ) -> None:
        self._transitions, self._bounds, self._smoothing = transitions, bounds, smoothing
        self._moves: dict[int, Steering] = {}

    def expect(self, layer: int, V: Array) -> Array | float:
        """Give E[V] over the node that follows each cell of a layer."""
        if layer >= len(self._transitions):
            return 0.0
        if not self._bounds:
            return self._transitions[layer].expect(V)
        expected, self._moves[layer] = self._bounds[layer].steer(V, self._smoothing)
        return expected

    def steered(self, law: Field) -> Field:
        """Join a law with the choices."""
        moves = [self._moves[layer] for layer in range(len(self._bounds))]
        return Steered(law, moves) if moves else law
