"""The flow of an infinite horizon: one layer that leads back to itself.

The recursions become fixed points. A linear one is a single solve with I - discount * P, where P
is the chain that a law induces on the nodes. A nonlinear one is Newton's method on that solve,
which is policy iteration. Without a discount, values are relative and totals are per round.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from kelly_cvx.errors import ModelError
from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array
from kelly_cvx.model.chain import Chain
from kelly_cvx.model.flow import Backup, Field, Mass, Sweep, each
from kelly_cvx.model.linear import solver
from kelly_cvx.model.step import closure
from kelly_cvx.model.values import Needs

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market

# Keeps the solve regular when a deterministic law splits the chain. Results are checked exactly.
_ALMOST_ONE = 1 - 1e-14


class Loop(Chain):
    """A stationary layer whose mass is the discounted, or long-run, share of the rounds."""

    def __init__(self, market: "Market", previous: bool) -> None:
        super().__init__(market, previous, rounds=1)
        self.needs = Needs(previous=previous)
        self.weights, self.steps = [market._weight], self._steps(1)
        self.average = market.discount == 1
        self.require_one_class(each(np.isfinite, self.log_q))

    def layer_of(self, t: int) -> int:
        return 0

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        return {k: v for k, v in super().describe(layer, node).items() if k != "t"}

    def reach(self, usable: Field) -> Field:
        return [closure(self.initial > 0, self.steps[0], usable[0])]

    def forward(self, law: Field) -> Mass:
        solve = self._solver(law[0], transposed=True)
        nodes = np.maximum(solve(self._anchor if self.average else self.initial), 0.0)
        nodes *= self.reachable[0]
        nodes /= nodes.sum()
        return Mass([nodes], law, self.weights[0] * law[0] * nodes)

    def backward(self, reward: Field, backup: Backup, guess: Field | None = None) -> Sweep:
        reached, earned = self.reachable[0], reward[0]
        value, before = np.zeros(self.sizes[0]), np.inf
        if guess is not None:
            value = self._solver(guess[0])((guess[0] * np.where(guess[0] > 0, earned, 0)).sum(0))
        for _ in range(200):
            start = value - value[reached].max()
            value, choice = backup(0, self.q_values(reward, [start], 0))
            change = value - start
            watched = change[reached] if self.average else change
            drift, size = float(np.ptp(watched)), 1 + np.abs(value[reached]).max()
            if drift <= 2e-15 * size or 1e-11 * size > drift > before / 2:
                break
            law: Any = getattr(choice, "law", choice)
            value, before = start + self._solver(law)(change - watched.max()), drift
        gain = float(change[reached].max())
        level = 0.0 if self.average else gain * self.weights[0]
        total = gain if self.average else float(self.initial @ start) + level
        return Sweep([start], [level], [choice], total, drift)

    def advantages(self, law: Field, rewards: Field) -> Iterator[tuple[int, Array]]:
        value = self._solver(law[0])(np.einsum("xs,xsk->sk", law[0], rewards[0]))
        q = self.q_values(rewards, [value], 0)
        yield 0, q - np.einsum("xs,xsk->sk", law[0], q)

    def require_one_class(self, usable: Field) -> None:
        """Refuse a long-run rate unless the reachable nodes have one maximal end component."""
        if not self.average:
            return
        cells = usable[0] & self.reach(usable)[0]
        edges = self.steps[0].explicit.tocoo()
        source = edges.row % self.sizes[0]
        while True:
            _, classes = connected_components(self.steps[0].chain(cells) > 0, connection="strong")
            leaves = np.zeros(cells.size, dtype=bool)
            leaves[edges.row[classes[source] != classes[edges.col]]] = True
            if not (cells.ravel() & leaves).any():
                break
            cells = cells & ~leaves.reshape(cells.shape)
        recurrent = np.flatnonzero(cells.any(axis=0))
        other = recurrent[classes[recurrent] != classes[recurrent[0]]]
        if len(other):
            raise ModelError(
                "the long-run growth rate has no single value here: the process is multichain, "
                f"since it can stay for ever around {self.describe(0, recurrent[0])} or around "
                f"{self.describe(0, other[0])}, and cannot always pass between them. Give a "
                "discount below 1, or a finite horizon"
            )

    @property
    def _anchor(self) -> Array:
        return np.eye(1, self.sizes[0], int(np.argmax(self.initial))).ravel()

    def _solver(self, law: Array, *, transposed: bool = False) -> Callable[[Array], Array]:
        size = self.sizes[0]
        if self.average:
            # Values are fixed only up to a constant: one column takes up the gain instead.
            anchor = sparse.csr_array(np.ones((size, 1))) @ sparse.csr_array(self._anchor[None])
            moved = _ALMOST_ONE * self.steps[0].chain(law * self.reachable[0]) - anchor
        else:
            moved = self.market.discount * self.steps[0].chain(law)
        system = sparse.eye_array(size) - moved
        return solver(system.T if transposed else system)
