"""The flow of an infinite horizon: one layer that leads back to itself.

The recursions become fixed points. A linear one is a single solve with I - discount * P, where P
is the chain that a law induces on the nodes. A nonlinear one is Newton's method on that solve,
which is policy iteration. Without a discount, values are relative and totals are per round.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.flow import Mass, mean_over_x
from kelly_cvx.flow.layers import Field, finite
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.linear import solver
from kelly_cvx.numerics.markov import ALMOST_ONE, discounted_shares, long_run_shares
from kelly_cvx.numerics.matrices import Sparse

MAX_ITERATIONS = 200
_ROUNDING = 2e-15  # a relative change in V that is rounding
_NEAR = 1e-11  # below this, a change that has stopped halving is rounding too


class Loop(Chain):
    """A stationary layer whose mass is the discounted, or long-run, share of the rounds."""

    repeats = True

    def __init__(self, process: Process, previous: bool) -> None:
        super().__init__(process, previous, layers=1)
        self.depends = Dependence(previous=previous)
        self.weights = [process.weight]
        self.transitions = self._transitions(1)
        self.require_well_posed(finite(self.log_p_odds))

    def layer_of(self, t: int) -> int:
        return 0

    def describe(self, layer: int, node: int) -> dict[str, Any]:
        return {name: label for name, label in super().describe(layer, node).items() if name != "t"}

    def _within(self, layer: int, entered: Array, usable: Array) -> Array:
        return self.transitions[0].closure(entered, usable)

    def begin_sweep(self, smoothing: float = 0.0) -> Sweep:
        return _PolicyIteration(self, smoothing)

    def forward(self, law: Field) -> Mass:
        source = self._anchor if self.process.long_run else self.initial
        nodes = np.maximum(solver(self._system(law).T.tocsr())(source), 0.0)
        nodes *= self.reachable[0]
        return self._mass(law, nodes / nodes.sum())

    def checked(self, mass: Mass) -> Mass:
        law, estimate = mass.law, mass.nodes[0]
        chain = self.moves(law)[0].under(law[0])
        if not self.process.long_run:
            return self._mass(law, *discounted_shares(chain, self.discount, self.initial, estimate))
        # Within one end component any mixture of the law's closed classes can be attained, by
        # taking ever longer turns in each. Uncertain signals may leave no way between them.
        start = self.initial if self.bounds else estimate
        here = np.flatnonzero(self.reachable[0])
        shares = np.zeros(len(estimate))
        shares[here], error = long_run_shares(chain[here][:, here], start[here], estimate[here])
        return self._mass(law, shares, error)

    def _mass(self, law: Field, nodes: Array, error: float = 0.0) -> Mass:
        return Mass([nodes], law, self.weights[0] * law[0] * nodes, error)

    def evaluate(self, law: Field, earned: Array) -> Array:
        """Give V under a law, from what each node earns in a round."""
        return solver(self._system(law))(earned)

    def evaluated(self, law: Field, rewards: Field) -> Iterator[tuple[int, Array, Array]]:
        V_next = self.discounted(self.evaluate(law, mean_over_x(law[0], rewards[0])))
        Q = rewards[0] + self.moves(law)[0].expect(V_next)
        yield 0, Q - mean_over_x(law[0], Q), V_next

    def require_well_posed(self, usable: Field) -> None:
        """Refuse a long-run rate unless the reachable nodes have one maximal end component."""
        if not self.process.long_run:
            return
        cells, transition = usable[0] & self.reach(usable)[0], self.transitions[0]
        edges = transition.explicit.tocoo()
        source = edges.row % self.sizes[0]
        while True:  # drop the cells that can leave their class, until none can
            _, classes = connected_components(transition.under(cells) > 0, connection="strong")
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

    def _system(self, law: Field) -> Sparse:
        """Build I - discount * P."""
        nodes, transition = self.sizes[0], self.moves(law)[0]
        identity = sparse.eye_array(nodes, format="csr")
        if not self.process.long_run:
            return identity - self.discount * transition.under(law[0])
        # Values are fixed only up to a constant: one column takes up the gain instead.
        gain = sparse.csr_array(np.ones((nodes, 1))) @ sparse.csr_array(self._anchor[None])
        moved: Sparse = ALMOST_ONE * transition.under(law[0] * self.reachable[0]) - gain
        return identity - moved


def earned_under(law: Array, reward: Array) -> Array:
    """Give each node's expected reward. A cell without mass may have minus infinity."""
    return np.asarray((law * np.where(law > 0, reward, 0)).sum(axis=0))


def at_fixed_point(change: float, change_before: float) -> bool:
    """Tell whether the relative change in V is down to rounding."""
    return change <= _ROUNDING or _NEAR > change > change_before / 2


class _PolicyIteration(Sweep):
    """Visits the one layer until V is a fixed point, solving for each law's own V in between."""

    iterates = True
    bounds = True

    def __init__(self, loop: Loop, smoothing: float) -> None:
        super().__init__(loop.initial, loop.discount, loop.reachable, loop.lookahead(smoothing))
        self._loop = loop
        self._guess = self._change = self._law = np.zeros(loop.sizes[0])

    def start_from(self, law: Field, reward: Field) -> None:
        self._guess = self._loop.evaluate(law, earned_under(law[0], reward[0]))

    def __iter__(self) -> Iterator[int]:
        reached, V, drift_before = self._reachable[0], self._guess, np.inf
        for _ in range(MAX_ITERATIONS):
            V = self.values[0] = V - V[reached].max()
            yield 0
            watched = self._change[reached] if self._loop.process.long_run else self._change
            self.drift = float(np.ptp(watched))
            size = 1 + np.abs((V + self._change)[reached]).max()
            if at_fixed_point(self.drift / size, drift_before / size):
                return
            law = self.lookahead.steered([self._law])
            V = V + self._loop.evaluate(law, self._change - watched.max())
            drift_before = self.drift

    def V_after(self, layer: int) -> Array:
        return self.values[0]

    def record(self, layer: int, V: Array, law: Array | None) -> None:
        assert law is not None
        self._change, self._law = V - self.values[0], law
        # Every round is charged the greatest step of V, which keeps the total an upper bound.
        self._gain = float(self._change[self._reachable[0]].max())
        self.offsets[0] = 0.0 if self._loop.process.long_run else self._gain * self._loop.weights[0]

    @property
    def total(self) -> float:
        return self._gain if self._loop.process.long_run else super().total
