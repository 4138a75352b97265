"""Trajectories whose own frequencies are exactly a case's dynamics, in every round.

Only then do matching their counts and maximising their likelihood give one policy. So the dynamics
are taken from the trajectories. Those are cut from the moves of one closed walk, which arrive in
each state exactly as often as they leave it.
"""

import math
from typing import NamedTuple

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.softmax import evenly

_WALK = 1500  # steps, at least
_SHORT_WALK = 150  # with terminal states, where each round doubles the number of trajectories
_EXPLORATION = 0.1  # the share of actions taken at random, so that every one is seen
_WINDOW = 5  # rounds of an infinite horizon


class Demonstrations(NamedTuple):
    """Trajectories of equal length, as integer arrays with a row each.

    At a finite horizon, round t weighs ``discount**t`` in the counts and in the likelihood. At an
    infinite one, the plain likelihood of any of the rounds has the same maximum.

    Attributes
    ----------
    states : numpy.ndarray, shape (N, rounds + 1)
        With the state after the last action.
    actions : numpy.ndarray, shape (N, rounds)
    """

    states: Array
    actions: Array


class Demonstrated(NamedTuple):
    """Demonstrations, with the dynamics, the first state's law and the policy that they follow."""

    demonstrations: Demonstrations
    transitions: Array
    initial: Array
    policy: Array


def demonstrate(
    rng: np.random.Generator, transitions: Array, policy: Array, terminal: Array, horizon: float
) -> Demonstrated:
    """Follow a policy [s, a] under dynamics near these. At most the last state is terminal."""
    live = int((~terminal).sum())
    moves = np.zeros(transitions.shape, dtype=int)
    steps = _SHORT_WALK if terminal.any() else _WALK
    moves[:live, :, :live] = _closed_walk(rng, transitions[:live, :, :live], policy[:live], steps)
    if terminal.any():  # as many moves again end the episode, so that half go on each round
        ending = (moves.sum(axis=2) * transitions[:, :, -1])[:live]
        moves[:live, :, -1] = rng.multinomial(
            moves.sum(axis=(1, 2))[:live], ending / ending.sum(axis=1, keepdims=True)
        )
    rounds = _WINDOW if math.isinf(horizon) else int(horizon)
    shrinkage = 2 if terminal.any() else 1
    by_round = [moves * shrinkage ** (rounds - 1 - t) for t in range(rounds)]

    taken = moves.sum(axis=2)
    visits = taken.sum(axis=1)
    return Demonstrated(
        _trajectories(rng, by_round, terminal),
        np.where(taken[..., None] > 0, moves / np.maximum(taken, 1)[..., None], transitions),
        visits / visits.sum(),
        np.where(terminal[:, None], policy, taken / np.maximum(visits, 1)[:, None]),
    )


def _closed_walk(rng: np.random.Generator, transitions: Array, policy: Array, steps: int) -> Array:
    """Count the moves [s, a, s'] of a closed walk that takes every allowed action."""
    allowed = policy > 0
    mixed = (1 - _EXPLORATION) * policy + _EXPLORATION * evenly(allowed.T).T
    chances = mixed[..., None] * transitions / transitions.sum(axis=2, keepdims=True)
    cumulative = chances.reshape(len(policy), -1).cumsum(axis=1)
    moves, state = np.zeros(transitions.shape, dtype=int), 0
    while steps > 0 or state != 0 or (allowed & ~moves.any(axis=2)).any():
        drawn = cumulative[state].searchsorted(rng.random() * cumulative[state, -1])
        action, following = divmod(int(drawn), len(policy))
        moves[state, action, following] += 1
        state, steps = following, steps - 1
    return moves


def _trajectories(
    rng: np.random.Generator, by_round: list[Array], terminal: Array
) -> Demonstrations:
    """Deal each round's moves out at random among the trajectories that are in their state."""
    states = [np.repeat(np.arange(len(terminal)), by_round[0].sum(axis=(1, 2)))]
    states[0], actions = rng.permutation(states[0]), []
    for moves in by_round:
        here = states[-1]
        playing = rng.permutation(np.flatnonzero(~terminal[here]))
        playing = playing[np.argsort(here[playing], kind="stable")]
        dealt = np.unravel_index(np.repeat(np.arange(moves.size), moves.ravel()), moves.shape)
        action, following = np.zeros_like(here), here.copy()
        _, action[playing], following[playing] = dealt
        states.append(following)
        actions.append(action)
    return Demonstrations(np.transpose(states), np.transpose(actions))
