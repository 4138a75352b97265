"""The values V that a backward recursion leaves in the layers of a flow.

A recursion iterates over a sweep, reads the values after each layer, and records the layer's own.
What a kind of flow must do besides, such as folding or iterating, is in its own subclass.
"""

from collections.abc import Iterator

import numpy as np

from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.steering import Lookahead
from kelly_cvx.numerics.arrays import Array

_RECENTRE_EVERY = 32  # layers: V grows by a reward a round, and bets are differences of V


class Sweep:
    """V in a layer is ``values[layer] + offsets[layer]``, so that the values stay small."""

    iterates = False
    """Whether ``record`` needs the law that attains V."""
    needs_start = False
    """Whether a recursion with a hard maximum must be offered a law to start from."""
    attaining: Field | None = None
    """A law that attains V, where not every way of breaking ties does."""
    mass: Field | None = None
    """Where the worst law's mass lies, if known. V is then kept smallest there, to round least."""
    drift = 0.0
    """How far a layer that stands for many rounds is from adding one constant to V each round."""
    uncounted_rise: Array | float = 0.0
    """How far one more backup would raise each node's V, where ``total`` does not allow for it."""
    settled = True
    """Whether the values stand exactly for all the rounds."""

    def __init__(
        self, initial: Array, discount: float, reachable: Field, lookahead: Lookahead
    ) -> None:
        self.lookahead = lookahead
        self._initial, self._discount, self._reachable = initial, discount, reachable
        self._last = len(reachable) - 1
        # One more than the layers: after the last round V is zero.
        self.values: Field = [np.zeros(())] * (len(reachable) + 1)
        self.offsets = [0.0] * (len(reachable) + 1)

    @classmethod
    def of(cls, initial: Array, values: Field) -> "Sweep":
        """Hold values that were found without a recursion."""
        sweep = cls(initial, 1.0, values, Lookahead([], [], 0.0))
        # Like a loop, the last layer leads back to the first. Only a loop looks there.
        sweep.values = [*values, values[0]]
        return sweep

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._last, -1, -1))

    def start_from(self, law: Field, reward: Field) -> None:
        """Offer a law near the answer, which only a sweep that iterates can use."""

    def V_after(self, layer: int) -> Array:
        """Give V, up to a constant, in the nodes that follow a layer."""
        return self.values[layer + 1]

    def expect_next(self, layer: int) -> Array | float:
        """Give discount * E[V] after each cell of a layer. If that is uncertain, the greatest."""
        V = self.V_after(layer)
        return self.lookahead.expect(layer, V if self._discount == 1 else self._discount * V)

    def record(self, layer: int, V: Array, law: Array | None) -> None:
        """Keep a layer's V, as computed from ``V_after``."""
        self.values[layer] = V
        self.offsets[layer] = self._discount * self.offsets[layer + 1]
        if (self._last - layer + 1) % _RECENTRE_EVERY == 0:
            self._recentre(layer)

    def _recentre(self, layer: int) -> None:
        V = self.values[layer]
        centre = V[self.mass[layer].argmax()] if self.mass else V[self._reachable[layer]].max()
        self.values[layer] = V - centre
        self.offsets[layer] += float(centre)

    @property
    def total(self) -> float:
        """E[V] at the start. Where a layer stands for many rounds, an upper bound on it."""
        return float(self._initial @ self.values[0]) + self.offsets[0]

    @property
    def bounds(self) -> bool:
        """Whether ``total`` may exceed what any one law attains."""
        return False

    def V(self, layer: int, t: int) -> Array:
        """Give V in round ``t``, which the layer stands for."""
        return self.values[layer] + self.offsets[layer]
