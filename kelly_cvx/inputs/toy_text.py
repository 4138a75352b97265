"""Read one of Gymnasium's toy-text environments, without importing Gymnasium."""

from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labelled import Labelled, floats
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Sparse


class ToyText(NamedTuple):
    """An environment's table ``P[state][action]`` of (chance, next state, reward, terminated)."""

    transitions: Sparse
    """With the row ``state * actions + action``."""
    initial: Array
    terminal: Array
    reward: Array
    """The expected reward, as (states, actions). It is zero once an episode has ended."""

    @classmethod
    def read(cls, env: Any, initial: Any) -> "ToyText":
        """Take the states that a terminating move enters to be terminal."""
        inner = getattr(env, "unwrapped", env)
        if not hasattr(inner, "P"):
            raise ModelError(
                f"env is a {type(inner).__name__}, which has no table P of transitions. Toy-text "
                "environments such as FrozenLake, CliffWalking and Taxi do"
            )
        if initial is None and not hasattr(inner, "initial_state_distrib"):
            raise ModelError("env has no initial_state_distrib: give initial=")
        if getattr(inner, "fickle_passenger", False):
            raise ModelError("env has a fickle passenger, whom its table P leaves out")
        states, actions = len(inner.P), len(inner.P[0])
        moves = [
            (state * actions + action, *move)
            for state in range(states)
            for action in range(actions)
            for move in inner.P[state][action]
        ]
        table = floats(moves, "env.P")
        pair, chance, following, reward, ends = table[table[:, 1] > 0].T
        pair, following = pair.astype(int), following.astype(int)
        transitions = sparse.csr_array((chance, (pair, following)), (states * actions, states))
        terminal = np.isin(np.arange(states), following[ends > 0])
        expected = np.bincount(pair, chance * reward, states * actions).reshape(states, actions)
        given = Labelled.read(
            inner.initial_state_distrib if initial is None else initial, "initial"
        )
        start = given.along([Labels(states, "states")], "initial", missing=0.0)
        if start.shape not in ((), (states,)):
            raise ModelError(f"initial has shape {start.shape}, but env has {states} states")
        _refuse_half_terminal(start, terminal, pair // actions, following, ends > 0)
        return cls(transitions, start, terminal, expected * ~terminal[:, None])


def _refuse_half_terminal(
    initial: Array, terminal: Array, source: Array, following: Array, ends: Array
) -> None:
    """Refuse a state that an episode can both end in and pass through."""
    reached, count = np.broadcast_to(initial > 0, terminal.shape).copy(), -1
    while count != reached.sum():
        count = reached.sum()
        passed = following[reached[source] & ~terminal[source] & ~ends]
        reached[passed] = True
    if terminal[passed].any():
        raise ModelError(
            f"some moves into state {passed[terminal[passed]][0]} of env end the episode and some "
            "do not. Add a state for the end, and use Market.from_mdp"
        )
