"""The likelihood of observed choices under the policy of Theorem 5.

    log L(θ) = Σ over observed rounds of log P_θ(x | state)

The score of one choice is A = ∇Q - ∇V. With random dynamics this is not the dual function at the
sample's counts, which also holds the luck of the signals, and it need not be concave.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.books.book import Bets
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.inputs.values import at
from kelly_cvx.learn import sequences
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import gram


class Choices(NamedTuple):
    """Observed rounds, by position along each axis."""

    t: Array
    x_prev: Array
    y: Array
    x: Array
    y_next: Array
    """It is -1 in the last round of a sequence."""

    @classmethod
    def read(cls, market: CompiledMarket, xs: Any, ys: Any) -> "Choices":
        """Read sequences that start in round 0. A round in a terminal state is no choice."""
        axes = market.axes
        previous = None if axes.previous is None else axes.outcomes.names[axes.previous]
        observed = sequences.rounds(axes.outcomes, axes.signals, xs, ys, previous, run_on=True)
        choices = cls(*(observed[name][0] for name in cls._fields))
        if choices.t.max() >= axes.horizon:
            raise ModelError(
                f"xs has a sequence of {choices.t.max() + 1:,} rounds, but the horizon is "
                f"{axes.horizon:,}"
            )
        if (terminal := market.process.terminal) is not None:
            choices = cls(*(axis[~terminal[choices.y]] for axis in choices))
        return choices

    def counts(self, flow: Flow) -> dict[int, Array]:
        """Count the choices in each cell, for the layers that have any."""
        axes = flow.process.axes
        rounds, inverse = np.unique(self.t, return_inverse=True)
        layer = np.array([flow.layer_of(t) for t in rounds.tolist()], dtype=int)[inverse]
        node = self.y + len(axes.signals) * self.x_prev * flow.depends.previous
        layers, layer = np.unique(layer, return_inverse=True)
        shape = (len(layers), flow.outcomes, flow.sizes[0])
        cells = np.bincount(
            np.ravel_multi_index((layer, self.x, node), shape), minlength=math.prod(shape)
        )
        counts = dict(zip(layers.tolist(), cells.reshape(shape), strict=True))
        for layer, seen in counts.items():
            impossible = (flow.log_p_odds[layer] == -np.inf) | flow.void[layer]
            for x, node in np.argwhere(impossible & (seen > 0)).tolist():
                where = at(flow.describe(layer, node) | {"x": axes.outcomes.names[x]})
                raise ModelError(f"xs has a round{where}, whose odds are inf: that cannot happen")
        return counts

    def surprises(self, flow: Flow) -> int:
        """Count the observed moves to a next signal that the dynamics rule out."""
        process, moved = flow.process, self.y_next >= 0
        if not moved.any():
            return 0
        dynamics = process.markov_dynamics
        index = [
            axis[moved] % size
            for axis, size in zip((self.t, self.x, self.x_prev, self.y), dynamics.shape)
        ]
        chances = dynamics.matrix[np.ravel_multi_index(index, dynamics.shape), self.y_next[moved]]
        return int(np.count_nonzero(np.asarray(chances) == 0))


def log_likelihood(counts: dict[int, Array], bets: Sequence[Bets]) -> float:
    """Sum the log probabilities of the choices."""
    return sum(float(seen[seen > 0] @ bets[t].log_stakes[seen > 0]) for t, seen in counts.items())


class Likelihood:
    """The log-likelihood and its derivatives at some weights, in the features' scaled units."""

    def __init__(self, passes: Passes, counts: dict[int, Array]) -> None:
        self.passes, self._counts = passes, counts
        self.theta = passes.theta
        self.value = -math.inf
        if math.isfinite(passes.total):
            self.bets = passes.bets()
            self.value = log_likelihood(counts, self.bets)

    @cached_property
    def _scores(self) -> list[tuple[Array, Array, Array]]:
        """The counts, the law and the score of each cell, in the nodes that were visited."""
        found = []
        for t, advantage in self.passes.advantages(np.eye(len(self.theta))):
            if t in self._counts:
                visited = self._counts[t].any(axis=0)
                found.append(
                    (
                        self._counts[t][:, visited],
                        self.passes.law[t][:, visited],
                        advantage[:, visited],
                    )
                )
        return found

    @cached_property
    def gradient(self) -> Array:
        """The sum of the scores."""
        return np.asarray(sum(np.tensordot(seen, score, 2) for seen, _, score in self._scores))

    @cached_property
    def information(self) -> Array:
        """Fisher's information, given the states that were visited."""
        return np.asarray(
            sum(gram(law * seen.sum(axis=0), score) for seen, law, score in self._scores)
        )

    @cached_property
    def outer_product(self) -> Array:
        """The sum of the outer products of the scores that were observed."""
        return np.asarray(sum(gram(seen, score) for seen, _, score in self._scores))
