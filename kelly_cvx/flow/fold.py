"""A long horizon on which nothing depends on the round, folded.

Only the first and the last ``depth`` rounds get layers of their own, and one middle layer stands
for all the others. That is exact once the process has forgotten its start and cannot yet see its
end: the mass is then at rest, and each round adds one constant to V.
"""

import numpy as np

from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.process import Process, rounds_weight
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.numerics.arrays import EPSILON, Array

NO_WEIGHT = 1e-17
"""The share of all the rounds' weight that no sum can show."""
_SETTLED = 1e-12  # the relative change in a round that counts as none
_ROUNDING = 1e-15
_FORGOTTEN = 100 * _SETTLED  # how much of a function of the start may be left at the middle
_NEGLIGIBLE = 1e-12  # an error in the mass that is not worth a linear solve to bound more tightly
_EXTRA_ROUNDS = 8  # a function of the start gets these too, since it begins far from rest
# After this many rounds, a decay that is this many times too slow is given up on.
_TRIAL_ROUNDS, _TOO_SLOW = 6, 30


class Fold(Chain):
    """The layers are the first ``depth`` rounds, the middle, and the last ``depth`` rounds."""

    repeats = True
    exact = False

    def __init__(self, process: Process, previous: bool, depth: int) -> None:
        self.middle = depth
        self.folded = int(process.horizon) - 2 * depth
        """The number of rounds that the middle layer stands for."""
        super().__init__(process, previous, layers=2 * depth + 1)
        self.depends = Dependence(previous=previous, depth=depth)
        self.weights[self.middle] *= rounds_weight(self.discount, self.folded)

    def layer_of(self, t: int) -> int:
        return t if t <= self.middle else max(t - self.folded + 1, self.middle)

    def round_of(self, layer: int) -> int:
        return layer if layer <= self.middle else layer + self.folded - 1

    def begin_sweep(self, smoothing: float = 0.0) -> Sweep:
        return _FoldedSweep(self, smoothing)

    def everywhere(self) -> Flow:
        return self.restricted([np.ones(self.sizes[0], dtype=bool)] * len(self))

    def stands_for(self, marked: Field) -> bool:
        return bool((marked[self.middle] == marked[self.middle + 1]).all())

    def _within(self, layer: int, entered: Array, usable: Array) -> Array:
        return self.transitions[0].closure(entered, usable) if layer == self.middle else entered

    def settled(self, law: Field) -> bool:
        middle = self.middle
        if sum(self.weights[middle:]) < NO_WEIGHT * sum(self.weights):
            return True
        # A leak too slow to see in one round still adds up, so the chain must forget a generic
        # function of where it started, and the mass must also be at rest node by node.
        memory = np.sin(np.arange(1.0, self.sizes[0] + 1) ** 2)
        rounds = middle + _EXTRA_ROUNDS
        on_course = _TOO_SLOW * _SETTLED ** (_TRIAL_ROUNDS / rounds)
        for count in range(1, rounds + 1):
            memory = (law[middle] * self.moves(law)[middle].expect(memory)).sum(axis=0)
            if count == _TRIAL_ROUNDS and np.ptp(memory[self.reachable[middle]]) > on_course:
                return False
        before, after = self.forward(law).nodes[middle : middle + 2]
        at_rest = np.abs(after - before) <= _SETTLED * (before + 1 / self.folded)
        return bool(at_rest.all() and np.ptp(memory[before > 0]) <= _FORGOTTEN)

    def checked(self, mass: Mass) -> Mass:
        """Bound how far the mass can move during the middle rounds, where it is taken to rest.

        A chain never takes two laws further apart. So k rounds move the mass at most k times as far
        as one does, and no number of them further than twice its distance from a stationary law.
        """
        middle, law = self.middle, mass.law
        before, after = mass.nodes[middle : middle + 2]
        weight = sum(self.weights[middle:]) / sum(self.weights)
        moved = min(self.folded * (np.abs(after - before).sum() + EPSILON), 2.0)
        if weight * moved > _NEGLIGIBLE:
            from kelly_cvx.numerics.markov import long_run_shares  # loads SciPy's solvers

            chain = self.moves(law)[middle].under(law[middle])
            stationary, error = long_run_shares(chain, before, before)
            moved = min(moved, 2 * (np.abs(stationary - before).sum() + error))
        return mass._replace(error=float(weight * moved))


class _FoldedSweep(Sweep):
    """Charges each folded round the greatest step of V, which keeps the total an upper bound."""

    bounds = True

    def __init__(self, fold: Fold, smoothing: float) -> None:
        super().__init__(fold.initial, fold.discount, fold.reachable, fold.lookahead(smoothing))
        self._middle, self._folded = fold.middle, fold.folded

    def record(self, layer: int, V: Array, law: Array | None) -> None:
        if layer > self._middle:
            super().record(layer, V, law)
            if layer == self._middle + 1:
                self._recentre(layer)
            return
        V_next, offset_next = self.values[layer + 1], self.offsets[layer + 1]
        change = (V - V_next)[self._reachable[layer]]
        greatest = float(change.max())
        spread = greatest - float(change.min())
        offset = self._discount * offset_next
        if layer == self._middle:
            gain = greatest + offset - offset_next
            offset += gain * self._discount * rounds_weight(self._discount, self._folded - 1)
            self.drift = spread
            self.settled = spread <= _SETTLED * (1 + np.ptp(V[self._reachable[layer]]))
        if spread <= _ROUNDING * (4 + np.abs(V).max()):
            # Held still, since rounding in V would change a nearly deterministic law.
            V, offset = V_next, offset + greatest
        self.values[layer], self.offsets[layer] = V, offset

    def V(self, layer: int, t: int) -> Array:
        if layer != self._middle:
            return super().V(layer, t)
        # Each folded round adds the same constant, discounted.
        change = (self.values[layer] - self.values[layer + 1])[self._reachable[layer]].max()
        at_end, at_start = self.offsets[layer + 1] - change, self.offsets[layer]
        left = rounds_weight(self._discount, layer + self._folded - t)
        share = left / rounds_weight(self._discount, self._folded)
        return np.asarray(self.values[layer] + at_end + share * (at_start - at_end))
