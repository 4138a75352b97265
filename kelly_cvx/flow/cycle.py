"""A long horizon whose middle is one period, repeated, where each cell has one successor.

The worst law of given bets then goes round some cycles of nodes, and never comes to rest as a fold
needs. Here nothing has to: the mass crosses the middle by the powers of a matrix, and the greatest
reward does so as a longest path. A soft maximum is not served.
"""

from functools import reduce

import numpy as np

from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.numerics import powers
from kelly_cvx.numerics.arrays import Array


class Cycle(Chain):
    """The layers are the first ``depth`` rounds, one period, and at least ``depth`` last rounds."""

    repeats = True

    def __init__(self, process: Process, previous: bool, depth: int, period: int) -> None:
        self.turns, left_over = divmod(int(process.horizon) - 2 * depth, period)
        self.middle = slice(depth, depth + period)
        self._skipped = (self.turns - 1) * period
        super().__init__(process, previous, layers=int(process.horizon) - self._skipped)
        self.depends = Dependence(previous=previous, depth=depth + left_over, period=period)
        self.weights[self.middle] = [float(self.turns)] * period

    def layer_of(self, t: int) -> int:
        first, after = self.middle.start, self.middle.stop
        if first <= t < after + self._skipped:
            return int(first + (t - first) % self.depends.period)
        return t if t < first else t - self._skipped

    def round_of(self, layer: int) -> int:
        return layer if layer < self.middle.stop else layer + self._skipped

    def begin_sweep(self, smoothing: float = 0.0) -> Sweep:
        return _LongestPath(self)

    def reach(self, usable: Field) -> Field:
        reached, first, after = super().reach(usable), self.middle.start, self.middle.stop
        while (reached[after] & ~reached[first]).any():  # a turn begins where the last one ended
            reached[first] = reached[first] | reached[after]
            for layer in range(first, len(self) - 1):
                ahead = self.transitions[layer].successors(usable[layer] & reached[layer])
                reached[layer + 1] = ahead
        return reached

    def _entering(self, layer: int, carried: Array, nodes: Field, law: Field) -> Array:
        if layer not in (self.middle.start, self.middle.stop):
            return carried
        moves = self.transitions[0]
        turn = reduce(np.matmul, (moves.under(p).toarray() for p in law[self.middle]))
        before = self.middle.start - 1
        start = moves.carry(law[before] * nodes[before])
        in_all_turns, after = powers.summed(start, turn, 1.0, self.turns)
        return in_all_turns / self.turns if layer == self.middle.start else after


class _LongestPath(Sweep):
    """A recursion with a hard maximum. In the middle it holds the last turn, and V of the first."""

    needs_start = True

    def __init__(self, cycle: Cycle) -> None:
        super().__init__(cycle.initial, 1.0, cycle.reachable, cycle.lookahead())
        self._cycle = cycle

    def start_from(self, law: Field, reward: Field) -> None:
        cycle = self._cycle
        moves = cycle.transitions[0].explicit.toarray().reshape(cycle.outcomes, cycle.sizes[0], -1)
        edges = (np.where(moves, r[..., None], -np.inf).max(axis=0) for r in reward[cycle.middle])
        self._turn = reduce(powers.longest, edges)

    def record(self, layer: int, V: Array, law: Array | None) -> None:
        if layer == self._cycle.middle.start:
            V = powers.longest_repeated(self._turn, self._cycle.turns - 1, V)
            V = np.where(self._reachable[layer], V, 0.0)  # the others may have no path at all
        super().record(layer, V, law)
