"""A small solver in plain arrays, which reproduces each fault on request."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kelly_cvx.flow.layers import Repeated
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import TINY, Array, finite_log
from kelly_cvx.numerics.softmax import evenly
from kelly_cvx.testing.variants import RIGHT, Variant

MAX_WORK = 30_000_000
"""The largest rounds * states² * actions * (components + 1) at which variants are tried."""
MAX_ROUNDS = 400
_ENDLESS = 150  # further rounds after which a policy is taken to have stopped changing
_NEWTON_STEPS = 40
_CONVERGED = 1e-13  # a relative change in V
_UNDISCOUNTED = 1 - 1e-7  # stands for no discount at an infinite horizon: relative value iteration
_TIE = 1e-9
_MOST_ITERATIONS = 3000  # after which a solver may have stopped


class _Backup(NamedTuple):
    """Arrays have a leading axis over the sets of multipliers."""

    V: Array
    policy: Array
    weights: Array
    """The derivative of V along each Q."""


@dataclass(frozen=True, eq=False)
class PlainProcess:
    """A small Markov problem, as the solvers under test see one.

    ``log_prior`` is [t, s, a], ``features`` [t, s, a, k] and ``transitions`` [t, s, a, s'], each
    with one entry along t if it does not depend on the round. A state is (x_prev, y), of which
    ``signals`` counts the y. An infinite horizon has one round, which stands for them all.
    """

    log_prior: Array
    features: Array
    transitions: Array
    initial: Array
    horizon: float
    discount: float
    signals: int

    @classmethod
    def of(cls, problem: CompiledProblem) -> "PlainProcess | None":
        """Write a problem out, if it is Markov, has odds and a total, and is small enough."""
        market, depends, features = problem.market, problem.depends, problem.features
        process, axes = market.process, market.axes
        if process.bounds or features.yardsticks or not market.offer.closed_form:
            return None
        if depends.history or process.endless:
            return None
        actions = len(axes.outcomes)
        states = len(axes.signals) * (actions if depends.previous else 1)
        # An infinite horizon takes a few solves, each as costly as a round for every state.
        rounds = axes.horizon if axes.horizon < math.inf else min(states, MAX_ROUNDS)
        if rounds > MAX_ROUNDS or rounds * states**2 * actions * (features.size + 1) > MAX_WORK:
            return None
        flow, identity = market.layouts.exact(depends), np.eye(features.size)
        centring = np.array([features.centring(flow, row) for row in identity]).reshape(
            -1, len(flow)
        )
        rewards = np.array(features.reward(flow, identity)) + centring.T[:, None, None]
        distinct = flow.transitions[:1] if len(set(flow.transitions)) == 1 else flow.transitions
        moves = [each.explicit.toarray().reshape(actions, states, states) for each in distinct]
        log_prior = (
            flow.log_p_odds[:1] if isinstance(flow.log_p_odds, Repeated) else flow.log_p_odds
        )
        return cls(
            np.array(log_prior).swapaxes(1, 2),
            rewards.swapaxes(1, 2),
            np.array(moves or [np.full((actions, states, states), 1 / states)]).swapaxes(1, 2),
            flow.initial,
            axes.horizon,
            process.discount,
            len(axes.signals),
        )

    @property
    def infinite(self) -> bool:
        """Whether the horizon is."""
        return math.isinf(self.horizon)

    @property
    def rounds(self) -> int:
        """The length of a policy along t."""
        return 1 if self.infinite else int(self.horizon)

    @property
    def length(self) -> float:
        """The horizon, or what stands for it when it is infinite."""
        return 1 / (1 - self.discount) if self.infinite else self.horizon

    # The backward pass.

    def policy(self, thetas: Array, variant: Variant) -> Array:
        """Run the backward pass for each row of multipliers, and give [row, t, s, a]."""
        if self.infinite:
            *_, last = self._policy_iteration(thetas, variant)
            return last.policy[:, None]
        stacked = np.stack(
            [b.policy for b in self._backups(thetas, variant)][:: variant.order], axis=1
        )
        if variant.one_policy == "mean":
            stacked = stacked.mean(axis=1, keepdims=True)
        elif variant.one_policy:
            stacked = stacked[:, [-1 if variant.one_policy == "last" else 0]]
        return stacked[:, np.minimum(np.arange(self.rounds), stacked.shape[1] - 1)]

    def unconverged(self, theta: Array) -> Iterator[Array]:
        """Yield the policies that value iteration, and then policy iteration, pass on the way."""
        step = self._stepper(theta[None], RIGHT)
        V, before = np.zeros((1, len(self.initial))), np.zeros(())
        for _ in range(_MOST_ITERATIONS):
            V, policy, _ = step(V, 0)[0]
            if np.abs(policy - before).max() < _TIE:
                break
            yield (before := policy)
        # Solvers start from the uniform policy, which is greedy for no reward at all.
        uniform = evenly((self.log_prior[0] > -np.inf).T).T
        surprise = np.where(uniform > 0, self.log_prior[0] - finite_log(uniform), 0)
        earned = (uniform * (self.features[0] @ theta + surprise)).sum(axis=1)
        start = np.linalg.solve(self._system(uniform, self.transitions[0], self.discount), earned)
        yield from (backup.policy for backup in self._policy_iteration(theta[None], RIGHT, start))

    def _backups(self, thetas: Array, variant: Variant) -> list[_Backup]:
        """Give the backup of each round of a finite horizon, first round first."""
        rounds = self.rounds + variant.extra_rounds + _ENDLESS * (variant.one_policy == "endless")
        step, V, backups = (
            self._stepper(thetas, variant),
            np.zeros((len(thetas), len(self.initial))),
            [],
        )
        for t in reversed(range(max(rounds, 1))):
            backups.append(step(V, t)[0])
            V = backups[-1].V
        return backups[::-1]

    def _policy_iteration(
        self, thetas: Array, variant: Variant, start: Array | float = 0.0
    ) -> Iterator[_Backup]:
        """Take Newton's steps to the fixed point of a variant's backup, at any discount."""
        step, V = self._stepper(thetas, variant), np.zeros((len(thetas), len(self.initial))) + start
        for _ in range(_NEWTON_STEPS):
            backup, moves = step(V, 0)
            yield backup
            change = backup.V - V
            if not np.abs(change).max() > _CONVERGED * (1 + np.abs(V).max()):
                return
            system = self._system(backup.weights, moves, self._discount_of(variant))
            V = V + np.linalg.solve(system, change[..., None])[..., 0]

    def _system(self, policy: Array, moves: Array, discount: float) -> Array:
        return np.asarray(
            np.eye(len(self.initial)) - discount * (policy[..., None] * moves).sum(axis=-2)
        )

    def _discount_of(self, variant: Variant) -> float:
        if variant.discount not in ("dropped", "rewards only"):
            return self.discount
        return _UNDISCOUNTED if self.infinite else 1.0

    def _stepper(
        self, thetas: Array, variant: Variant
    ) -> Callable[[Array, int], tuple[_Backup, Array]]:
        """Give the backup of round t from the next V, with the moves that it averaged over."""
        transitions, discount = self._transitions(variant.backward_axes), self._discount_of(variant)
        rewards = variant.sign * np.einsum("tsak,bk->tbsa", self.features, thetas)

        def step(V: Array, t: int) -> tuple[_Backup, Array]:
            moves, reward = _at(transitions, t), _at(rewards, t)
            if variant.reward_at == "next":
                reward = np.einsum("san,bna->bsa", moves, reward)
            elif variant.reward_at != "this":
                reward = np.einsum("san,bn->bsa", moves, reward.mean(axis=2))
            power = {"rewards too": 1, "rewards only": t, "twice": t}.get(variant.discount, 0)
            if variant.ahead == "expected":
                ahead = np.tensordot(V, moves, (1, 2))
            else:
                inside = discount if "inside" in variant.ahead else 1.0
                ahead, moves = _tilted(moves, inside * V[:, None, None])
                ahead /= inside
            Q = self.discount**power * reward + discount * ahead
            return _backup(Q, _at(self.log_prior, t), variant), moves

        return step

    # The forward pass.

    def _mass(self, policy: Array, variant: Variant, theta: Array | None = None) -> Array:
        """Give [t, s] for one round more than the policy. At an infinite horizon, weighted sums."""
        transitions, mass = self._transitions(variant.forward_axes), [self.initial]
        values = []
        if variant.tilted and theta is not None:
            values = [backup.V[0] for backup in self._backups(theta[None], variant)]
        if values and "start" in variant.tilted:
            mass = [_tilted(self.initial, values[0])[1]]
        if self.infinite:
            discount = _UNDISCOUNTED if variant.counts == "discount confused" else self.discount
            mass = [
                np.linalg.solve(self._system(policy[0], transitions[0], discount).T, self.initial)
            ]
        for t in range(self.rounds):
            moves = _at(transitions, t)
            if t + 1 < len(values):
                moves = _tilted(moves, values[t + 1])[1]
            mass.append(np.einsum("s,sa,san->n", mass[-1], policy[t], moves))
        return np.array(mass)

    def _weighted(self, by_round: Array, variant: Variant) -> tuple[Array, Array]:
        """Give the rounds that a variant adds up, and their weights."""
        spans = {"one more": slice(None), "one fewer": slice(-2), "next": slice(1, None)}
        counted = by_round[spans.get(variant.counts, slice(-1))]
        discount = 1.0 if variant.counts == "discount confused" else self.discount
        return counted, discount ** np.arange(len(counted))

    def _factor(self, variant: Variant, total: float) -> float:
        factors = {
            "to one": 1 / max(total, TINY),
            "by 1 - discount": 1 - self.discount,
            "per round": 1 / self.length,
            "times rounds": self.length,
            "negated": -1.0,
        }
        return factors.get(variant.scale, 1.0)

    def occupancy(self, policy: Array, variant: Variant, theta: Array | None = None) -> Array:
        """Give what a solver reports: the mass of each round and state, or its sum over rounds."""
        mass = self._mass(policy, variant, theta)
        if variant.summed or self.infinite:
            counted, weights = self._weighted(mass, variant)
            mass = weights @ counted
        else:
            mass = mass[1:] if variant.counts == "next" else mass[:-1]
            if variant.counts == "discount confused":
                mass = mass * self.discount ** np.arange(self.rounds)[:, None]
        return np.asarray(mass * self._factor(variant, mass.sum()))

    def partial_sums(self, policy: Array) -> Iterator[Array]:
        """Yield the discounted visits of an infinite horizon, summed over ever more rounds."""
        chain = self.discount * (policy[0, ..., None] * self.transitions[0]).sum(axis=1)
        visits = self.initial
        for _ in range(min(_MOST_ITERATIONS, math.ceil(-math.log(_TIE) * self.length))):
            yield visits
            visits = self.initial + visits @ chain

    def counts(self, policy: Array, variant: Variant) -> Array:
        """Give what a solver takes for the expected sums of the features."""
        mass = self._mass(policy, variant)
        by_round = [
            np.einsum("s,sa,sak->k", here, _at(policy, t), _at(self.features, t))
            for t, here in enumerate(mass)
        ]
        counted, weights = self._weighted(np.array(by_round), variant)
        total = weights.sum() * mass[0].sum()
        return np.asarray(self._factor(variant, total) * weights @ counted)

    def _transitions(self, axes: str) -> Array:
        moves = self.transitions
        rounds, states, actions, _ = moves.shape
        if axes == "reshaped":
            return moves.reshape(rounds, actions, states, states).transpose(0, 2, 1, 3)
        if axes != "right":
            split = (states // self.signals, self.signals)
            moves = (
                moves.reshape(rounds, *split, actions, *split).swapaxes(2, 5).reshape(moves.shape)
            )
        if "normalised" in axes:
            moves = moves / np.maximum(moves.sum(axis=3, keepdims=True), TINY)
        return moves


def _at(array: Array, t: int) -> Array:
    return np.asarray(array[min(t, len(array) - 1)])


def _tilted(chances: Array, V: Array) -> tuple[Array, Array]:
    """Give log E[e^V] along the last axis, and the chances in proportion to e^V."""
    top = V.max(axis=-1, keepdims=True)
    weights = chances * np.exp(V - top)
    total = np.maximum(weights.sum(axis=-1, keepdims=True), TINY)
    return (np.log(total) + top)[..., 0], weights / total


def _backup(Q: Array, prior: Array, variant: Variant) -> _Backup:
    allowed = prior > -np.inf
    none = np.where(allowed, 0.0, -np.inf)
    if variant.prior == "unmasked":
        prior = np.where(allowed, prior, prior.max(axis=1, keepdims=True))
    if variant.prior == "none" or "no prior" in variant.backward_axes:
        prior = none
    if variant.prior == "uniform":
        prior = none - np.log(allowed.sum(axis=1, keepdims=True))
    ones = np.ones(())
    V, weights = _tilted(ones, Q + (none if variant.prior == "policy only" else prior))
    policy = weights
    if variant.prior.endswith("only"):
        policy = _tilted(ones, Q + (none if variant.prior == "values only" else prior))[1]
    if variant.backup == "mean":
        V = (weights * Q).sum(axis=2)
    elif variant.backup != "soft":
        top = (Q + none).max(axis=2)
        best = Q + none >= top[..., None] - _TIE
        if variant.backup != "greedy on soft values":
            V, weights = top, best / best.sum(axis=2, keepdims=True)
        if variant.backup.startswith("greedy"):
            # Solvers break ties as they please, so a tie says nothing.
            policy = np.where(best & (best.sum(axis=2, keepdims=True) > 1), np.nan, best)
    return _Backup(V, policy, weights)
