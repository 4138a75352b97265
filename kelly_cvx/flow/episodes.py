"""An infinite horizon without a discount, which ends on entering a terminal state.

The laws are those under which the episode ends. V is finite only if going round a loop costs more
than the entropy that it earns. Otherwise Newton's steps in V lead to a law that never ends.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.loop import MAX_ITERATIONS, Loop, at_fixed_point, earned_under
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.flow.transition import Transition
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.linear import solver
from kelly_cvx.numerics.markov import ALMOST_ONE, expected_visits
from kelly_cvx.numerics.matrices import Sparse, fastest, multiply

_LONGEST = 1e10  # rounds: floats cannot tell an episode that lasts longer from an endless one
_IMPROVEMENT = 1e-12  # a relative gain in V below this may be a tie, and does not change the law


class Episodes(Loop):
    """A loop out of which the mass drains. A node's mass is its expected number of visits."""

    survival = ALMOST_ONE

    def __init__(self, process: Process, *, from_anywhere: bool = False) -> None:
        super().__init__(process, previous=False)
        (self._absorbing,) = self.transitions
        if from_anywhere:
            self.reachable = [self._can_end(np.isfinite(self.log_p_odds[0]))]
        # Nothing follows a terminal state, and what follows an unreachable one must not matter.
        goes_on = np.tile(self.reachable[0] & ~self._terminal, self.outcomes)
        matrix = fastest(multiply(self._absorbing.explicit, goes_on[:, None]))
        self.transitions = [Transition(matrix, self.shape, self.shape)]

    @property
    def _terminal(self) -> Array:
        assert self.process.terminal is not None
        return self.process.terminal

    def everywhere(self) -> Flow:
        return Episodes(self.process, from_anywhere=True)

    def sampled(self, law: Field) -> list[Transition]:
        return [self._absorbing]

    def begin_sweep(self, smoothing: float = 0.0) -> Sweep:
        return _EndingSweep(self)

    def forward(self, law: Field) -> Mass:
        visits = np.maximum(solver(self._system(law).T.tocsr())(self.initial), 0.0)
        return self._mass(law, visits * self.reachable[0])

    def checked(self, mass: Mass) -> Mass:
        law = mass.law
        here = np.flatnonzero(self.reach([law[0] > 0])[0])
        chain = self.transitions[0].under(law[0])[here][:, here]
        found = expected_visits(chain, 1.0 * self._terminal[here], self.initial[here])
        if math.isinf(found.total):
            return mass._replace(error=math.inf)
        visits = np.zeros(self.sizes[0])
        visits[here] = found.total * found.shares
        return self._mass(law, visits, found.error)

    def unbounded_gain(self, solve: Callable[[Array], Array], change: Array, step: Array) -> float:
        node = np.argmax(step)
        if step[node] <= _LONGEST * np.abs(change).max():
            return 0.0
        return float(step[node] / solve(np.ones(len(step)))[node])

    def require_well_posed(self, usable: Field) -> None:
        """Refuse usable cells that can reach a state from which the episode cannot end."""
        if len(stuck := np.flatnonzero(self.reach(usable)[0] & ~self._can_end(usable[0]))):
            raise ModelError(
                f"an episode can reach the state {self.process.axes.signals.names[stuck[0]]!r}, "
                "and from there no terminal state. Make it terminal, or give a discount below 1 "
                "or a finite horizon"
            )

    def _can_end(self, usable: Array) -> Array:
        can_end = self._terminal
        while True:
            leads_there = self.transitions[0].expect(can_end.astype(float)) > 0
            grown = can_end | (usable & leads_there).any(axis=0)
            if (grown == can_end).all():
                return can_end
            can_end = grown

    def solver_for(self, law: Array) -> Callable[[Array], Array]:
        """Give the map from what each node earns in a round to V under a law."""
        return solver(self._system([law]))

    def _system(self, law: Field) -> Sparse:
        chain = self.transitions[0].under(law[0] * self.reachable[0])
        return sparse.eye_array(self.sizes[0], format="csr") - self.survival * chain


class _EndingSweep(Sweep):
    """Policy iteration that changes a node's law only for a clear gain, and so keeps it ending."""

    iterates = True
    needs_start = True

    def __init__(self, episodes: Episodes) -> None:
        super().__init__(episodes.initial, 1.0, episodes.reachable, episodes.lookahead())
        self._episodes = episodes
        self._unbounded = False
        self.values[0] = self._change = self._proposed = np.zeros(episodes.sizes[0])

    def start_from(self, law: Field, reward: Field) -> None:
        self.attaining = law
        self.values[0] = self._episodes.evaluate(law, earned_under(law[0], reward[0]))

    def __iter__(self) -> Iterator[int]:
        drift_before = np.inf
        for _ in range(MAX_ITERATIONS):
            yield 0
            V, change = self.values[0], self._change
            size = 1 + np.abs(V).max()
            law = self._proposed
            if self.attaining is not None:
                law = np.where(np.abs(change) > _IMPROVEMENT * size, law, self.attaining[0])
            self.attaining = [law]
            self.drift = float(np.abs(change).max())
            if at_fixed_point(self.drift / size, drift_before / size):
                return
            solve = self._episodes.solver_for(law)
            step = solve(change)
            if gain := self._episodes.unbounded_gain(solve, change, step):
                self.drift = gain
                break
            self.values[0], drift_before = V + step, self.drift
        self._unbounded = True

    def V_after(self, layer: int) -> Array:
        return self.values[0]

    def record(self, layer: int, V: Array, law: Array | None) -> None:
        assert law is not None
        self._change = np.where(self._reachable[0], V - self.values[0], 0.0)
        self._proposed, self.uncounted_rise = law, np.maximum(self._change, 0.0)

    @property
    def bounds(self) -> bool:
        return self._unbounded

    @property
    def total(self) -> float:
        return math.inf if self._unbounded else super().total
