"""The faults that a diagnosis can name, and the faulty solver that reproduces them."""

from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from kelly_cvx.numerics.arrays import Array

CAUSES = MappingProxyType(
    {
        "noncausal": (
            "The backup takes log E exp(V) where E[V] belongs, as if the bettor could choose the "
            "next state."
        ),
        "hard-max": "A maximum over actions stands where the log-sum-exp belongs.",
        "horizon": (
            "A pass runs one round too many or too few; T actions visit T rewarded states, not T "
            "+ 1."
        ),
        "reward-timing": (
            "The reward is read at the next state, not this one; with state-only rewards that "
            "equals one round too many."
        ),
        "stationary": (
            "One policy serves all rounds, though the right one changes as the end nears."
        ),
        "reversed": "The rounds come last first, as the backward pass produced them.",
        "reward-ignored": "The output is that of the prior alone, as if every reward were zero.",
        "discount": (
            "The discount is dropped or misplaced: it multiplies E[V] alone, and weighs round t "
            "of the counts by discount**t."
        ),
        "prior-ignored": (
            "The backup leaves out the prior (1/odds), and so treats all actions alike."
        ),
        "mask-ignored": "Actions that are not allowed get probability.",
        "cash-ignored": (
            "Everything is staked, as in the paper, though the book has a margin and cash is "
            "allowed."
        ),
        "unguarded": (
            "The payouts are right where the worst-case law has mass, but another allowed law "
            "exploits them elsewhere: a best reply to that one law is not enough."
        ),
        "sign": "The reward is taken for a cost, or the fit steps the wrong way.",
        "axes": "The transitions are transposed: transitions[s, a, s'] goes from s to s'.",
        "count-scale": "A mean over the rounds stands where their sum belongs, or the reverse.",
        "overflow": (
            "Values leave the range of the arithmetic, usually because exp is taken without first "
            "subtracting the maximum, or because they are clipped."
        ),
        "unconverged": (
            "The backward pass is right but its multipliers are not the best: the fit stopped "
            "early, is regularised, or matches counts from a wrong forward pass."
        ),
        "negative": (
            "Some entries are below zero, usually because logarithms or advantages were returned."
        ),
        "unnormalised": (
            "Some rows do not sum to one, usually because the wrong axis was normalised."
        ),
        "shape": "The output does not have the shape that the task asks for.",
        "exception": "The solver raised an exception.",
        "infeasible": "The solver returned a policy for targets that no policy can meet.",
        "unknown": "The answer is wrong, and matches no known fault.",
    }
)
"""For each name in a diagnosis, a sentence on its usual cause."""

_ENDLESS = 150  # further rounds after which a policy is taken to have stopped changing


@dataclass(frozen=True)
class Variant:
    """One way to run the two passes. The defaults are right, and each other value is a fault."""

    ahead: str = "expected"
    backup: str = "soft"
    extra_rounds: int = 0
    reward_at: str = "this"
    one_policy: str = ""
    discount: str = "values"
    prior: str = "given"
    sign: int = 1
    order: int = 1
    backward_axes: str = "right"
    forward_axes: str = "right"
    counts: str = "right"

    def __or__(self, other: "Variant") -> "Variant":
        right = vars(Variant())
        return replace(self, **{k: v for k, v in vars(other).items() if v != right[k]})


def _variants(name: str, **choices: tuple[Any, ...]) -> list[tuple[str, Variant]]:
    return [(name, Variant(**{key: value})) for key, values in choices.items() for value in values]


_TRANSPOSED = ("transposed", "transposed, no prior", "transposed, normalised", "reshaped")
BACKWARD_FAULTS = [
    *_variants("noncausal", ahead=("optimistic", "optimistic, discount inside")),
    *_variants("hard-max", backup=("hard values", "greedy", "greedy on soft values")),
    *_variants("horizon", extra_rounds=(1, -1)),
    *_variants("reward-timing", reward_at=("next", "next, averaged over actions")),
    *_variants("stationary", one_policy=("first", "last", "mean", "endless")),
    *_variants("discount", discount=("dropped", "rewards too", "rewards only", "twice")),
    *_variants("prior-ignored", prior=("uniform", "policy only", "values only")),
    *_variants("mask-ignored", prior=("unmasked",)),
    *_variants("sign", sign=(-1,)),
    *_variants("reversed", order=(-1,)),
    *_variants("axes", backward_axes=_TRANSPOSED),
]
FORWARD_FAULTS = [
    *_variants("horizon", counts=("one more", "one fewer")),
    *_variants("reward-timing", counts=("next",)),
    *_variants("discount", counts=("discount confused",)),
    *_variants("count-scale", counts=("mean", "times rounds")),
    *_variants("sign", counts=("negated",)),
    *_variants("axes", forward_axes=("transposed", "transposed, normalised", "reshaped")),
]


@dataclass(frozen=True, eq=False)
class PlainProcess:
    """A small Markov problem in plain arrays, as the solvers under test see one.

    ``log_prior`` is [t, s, a], ``features`` [t, s, a, k] and ``transitions`` [t, s, a, s'], each
    with one entry along t if it does not depend on the round. A state is (x_prev, y), of which
    ``signals`` counts the y.
    """

    log_prior: Array
    features: Array
    transitions: Array
    initial: Array
    horizon: int
    discount: float
    signals: int

    def policy(self, thetas: Array, variant: Variant) -> Array:
        """Run the backward pass for each row of multipliers, and give [row, t, s, a]."""
        rounds = self.horizon + variant.extra_rounds + _ENDLESS * (variant.one_policy == "endless")
        transitions = self._transitions(variant.backward_axes)
        rewards = variant.sign * np.einsum("tsak,bk->tbsa", self.features, thetas)
        gamma = 1.0 if variant.discount in ("dropped", "rewards only") else self.discount
        value, policies = np.zeros((len(thetas), len(self.initial))), []
        for t in reversed(range(max(rounds, 1))):
            moves, reward, prior = (
                _at(array, t) for array in (transitions, rewards, self.log_prior)
            )
            if variant.reward_at == "next":
                reward = np.einsum("san,bna->bsa", moves, reward)
            elif variant.reward_at != "this":
                reward = np.einsum("san,bn->bsa", moves, reward.mean(axis=2))
            powers = {"rewards too": 1, "rewards only": t, "twice": t}
            Q = self.discount ** powers.get(variant.discount, 0) * reward
            if variant.ahead == "expected":
                Q = Q + gamma * np.tensordot(value, moves, (1, 2))
            else:
                inside = gamma if "inside" in variant.ahead else 1.0
                top = inside * value.max(axis=1, keepdims=True)
                hoped = np.tensordot(np.exp(inside * value - top), moves, (1, 2))
                Q = Q + gamma / inside * (np.log(np.maximum(hoped, 1e-300)) + top[..., None])
            value, policy = _backup(Q, prior, variant)
            policies.append(policy)
        stacked = np.stack(policies[:: -variant.order], axis=1)
        if variant.one_policy:
            one = (
                stacked.mean(axis=1)
                if variant.one_policy == "mean"
                else stacked[:, -(variant.one_policy == "last")]
            )
            stacked = one[:, None]
        return stacked[:, np.minimum(np.arange(self.horizon), stacked.shape[1] - 1)]

    def mass(self, policy: Array, variant: Variant) -> Array:
        """Run the forward pass, and give [t, s] for one round more than the horizon."""
        transitions, masses = self._transitions(variant.forward_axes), [self.initial]
        for t in range(self.horizon):
            masses.append(np.einsum("s,sa,san->n", masses[-1], policy[t], _at(transitions, t)))
        return np.array(masses)

    def visits(self, policy: Array, variant: Variant) -> Array:
        """Give what a solver reports as the mass of each round and state."""
        mass = self.mass(policy, variant)
        mass = mass[1:] if variant.counts == "next" else mass[:-1]
        if variant.counts == "discount confused":
            return np.asarray(mass * self.discount ** np.arange(self.horizon)[:, None])
        return np.asarray(mass / self.horizon if variant.counts == "mean" else mass)

    def counts(self, policy: Array, variant: Variant) -> Array:
        """Give what a solver takes for the expected sums of the features."""
        mass, horizon, kind = self.mass(policy, variant), self.horizon, variant.counts
        by_round = [
            np.einsum("s,sa,sak->k", m, _at(policy, t), _at(self.features, t))
            for t, m in enumerate(mass)
        ]
        spans = {
            "one more": (0, horizon + 1),
            "one fewer": (0, horizon - 1),
            "next": (1, horizon + 1),
        }
        counted = np.array(by_round)[slice(*spans.get(kind, (0, horizon)))]
        weights = (1.0 if kind == "discount confused" else self.discount) ** np.arange(len(counted))
        factor = {"mean": 1 / horizon, "times rounds": horizon, "negated": -1}.get(kind, 1)
        return np.asarray(factor * weights @ counted)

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
            moves = moves / np.maximum(moves.sum(axis=3, keepdims=True), 1e-300)
        return moves


def _at(array: Array, t: int) -> Array:
    return np.asarray(array[min(t, len(array) - 1)])


def _backup(Q: Array, prior: Array, variant: Variant) -> tuple[Array, Array]:
    flat = np.where(prior > -np.inf, 0.0, -np.inf)
    if variant.prior == "unmasked":
        prior = np.where(prior > -np.inf, prior, prior.max(axis=1, keepdims=True))
    if variant.prior == "uniform" or "no prior" in variant.backward_axes:
        prior = flat
    value = _soft(Q + (flat if variant.prior == "policy only" else prior))[0]
    policy = _soft(Q + (flat if variant.prior == "values only" else prior))[1]
    if variant.backup in ("hard values", "greedy"):
        value = (Q + flat).max(axis=2)
    if variant.backup.startswith("greedy"):
        # Solvers break ties as they please, so a tie says nothing.
        best = Q + flat >= (Q + flat).max(axis=2, keepdims=True) - 1e-9
        policy = np.where(best & (best.sum(axis=2, keepdims=True) > 1), np.nan, best)
    return value, policy


def _soft(scores: Array) -> tuple[Array, Array]:
    top = scores.max(axis=2, keepdims=True)
    total = np.exp(scores - top).sum(axis=2, keepdims=True)
    return (top + np.log(total))[..., 0], np.exp(scores - top) / total
