"""The dual function and its derivatives at some multipliers: values backward, then mass forward.

The gradient of E[V_0] is the moments E[Σ f]. Its Hessian is Σ_t E[A Aᵀ] with A = ∇Q - ∇V. That is
less than the covariance of Σ f, which also holds the noise of the signals.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from kelly_cvx.ascent.cost import FEW_ROWS, MOST_DENSE_ROWS
from kelly_cvx.books.book import Bets, Bettor, Opponent, Reply
from kelly_cvx.dual.theorem_5 import backward_pass
from kelly_cvx.flow.flow import mean_over_x
from kelly_cvx.flow.layers import Repeated, each
from kelly_cvx.flow.steering import Steered
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.penalised import PenalisedReply
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.hessians import GramSum, gram
from kelly_cvx.numerics.matrices import DIRECT_NODES, Sparse, fastest, picking

_MOST_PERSISTENT = 1 - 1e-7  # the average round must stop some time, or its solve is singular
_EXACTLY_FAIR = 1e-15


class Passes:
    """The adversary's best reply to some multipliers, by default against the instance's book."""

    def __init__(
        self,
        instance: Instance,
        theta: Array,
        smoothing: float = 0.0,
        book: Sequence[Opponent] | None = None,
    ) -> None:
        self.instance, self.theta = instance, theta
        flow = instance.flow
        self._reward = instance.features.reward(flow, theta)
        self._backups = instance.penalised(book or instance.book, theta)
        if book is None and not theta.any() and _is_fair(instance):
            self.sweep, self.replies = _at_the_odds(instance)
        else:
            self.sweep, self.replies = backward_pass(flow, self._reward, self._backups, smoothing)
        self.total, self.drift = self.sweep.total, self.sweep.drift
        self.law = self.sweep.lookahead.steered([reply.law for reply in self.replies])
        self.mass = flow.forward(self.law)
        amounts = [reply.amounts() for reply in self._penalised_replies]
        self.moments, self.magnitudes = instance.features.measure(flow, self.mass, amounts)

    @property
    def _penalised_replies(self) -> list[PenalisedReply]:
        return cast(list[PenalisedReply], self.replies) if self.instance.features.yardsticks else []

    @property
    def settled(self) -> bool:
        """Whether the layers stand exactly for all the rounds, in both the values and the mass."""
        return self.sweep.settled and self.instance.flow.settled(self.law)

    def bets(self) -> list[Bets]:
        """Give the best bets at these multipliers, if there was no smoothing."""
        flow, book = self.instance.flow, cast(Sequence[Bettor], self._backups)
        return [
            book[t].bets(partial(flow.Q, t, self._reward, self.sweep.V_after(t)), reply)
            for t, reply in enumerate(self.replies)
        ]

    def advantages(self, directions: Array) -> Iterator[tuple[int, Array]]:
        """Yield each layer's ∇Q - ∇V along the columns of ``directions``."""
        flow = self.instance.flow
        return flow.advantages(self.law, self.instance.features.reward(flow, directions))

    def curvature(self, directions: Array) -> Array:
        """Give the Hessian of E[V_0] along the columns of ``directions``."""
        flow, features = self.instance.flow, self.instance.features
        rewards, replies = features.reward(flow, directions), self.replies
        if penalised := self._penalised_replies:
            of_weights = directions[list(features.yardsticks)]
            rewards = [own + reply.reward(of_weights) for own, reply in zip(rewards, penalised)]
            replies = [reply.along(of_weights) for reply in penalised]
        moves = self.law.moves if isinstance(self.law, Steered) else []
        hessian = GramSum(directions.shape[1])
        for t, advantage, V_next in flow.evaluated(self.law, rewards):
            mass = flow.weights[t] * self.mass.nodes[t]
            replies[t].add_curvature(hessian, mass, advantage)
            if t < len(moves):
                moves[t].add_curvature(hessian, mass * self.law[t], V_next)
        return hessian.total()

    def sketch(self, rows: Array) -> Array | None:
        """Approximate the Hessian by that of one average round, under the rounds' average law."""
        flow, features, pooled = self.instance.flow, self.instance.features, self.mass.pooled
        few = len(rows) <= FEW_ROWS
        if not few and (len(rows) > MOST_DENSE_ROWS or flow.sizes[0] > DIRECT_NODES):
            return None
        directions = picking(rows, features.size).T.toarray()
        alike = (
            isinstance(self._reward, Repeated)
            and len(flow) > 1
            and not flow.bounds
            and flow.transitions[0] is flow.transitions[-1]
        )
        if pooled is None or not alike or type(self.replies[0]) is not Reply:
            return self.curvature(directions) if few else None
        reward, transition = features.reward(flow, directions)[0], flow.transitions[0]
        law = pooled / np.maximum(pooled.sum(axis=0), TINY)
        ahead = self._half_the_rounds if few else self._until_stopped
        advantage = reward + transition.expect(
            ahead(transition.under(law), mean_over_x(law, reward))
        )
        advantage -= mean_over_x(law, advantage)
        return gram(pooled / self.replies[0].temperature, advantage)

    def _half_the_rounds(self, moves: Sparse, reward: Array) -> Array:
        """Give the discounted V that follows the middle round, if every round is alike."""
        flow = self.instance.flow
        step, V = fastest(flow.discount * moves), reward
        for _ in range(len(flow) // 2):
            V = step @ V
            V += reward
        return flow.discounted(V)

    def _until_stopped(self, moves: Sparse, reward: Array) -> Array:
        """Give the same where the rounds stop by chance, which takes one linear solve."""
        from kelly_cvx.numerics import linear  # loads SciPy's solvers, which takes a while

        flow = self.instance.flow
        goes_on = flow.discount * min(1 - flow.weights[-1] / self.instance.weight, _MOST_PERSISTENT)
        system = sparse.eye_array(flow.sizes[0], format="csr") - goes_on * moves
        return np.asarray(goes_on * linear.solver(system)(reward))


def _is_fair(instance: Instance) -> bool:
    """Tell, if it takes one look, whether P_odds is a law and the whole of it is staked."""
    if not isinstance(instance.book, Repeated) or instance.kinked or instance.features.yardsticks:
        return False
    return bool(np.abs(np.exp(instance.log_p_odds[0]).sum(axis=0) - 1).max() < _EXACTLY_FAIR)


def _at_the_odds(instance: Instance) -> tuple[Sweep, list[Reply]]:
    """Skip the backward pass without a reward at fair odds: V is zero, and the law is P_odds."""
    flow = instance.flow
    sweep = Sweep.of(flow.initial, each(np.zeros, flow.sizes))
    return sweep, each(partial(Reply, temperature=1.0), flow.implied, instance.log_p_odds)
