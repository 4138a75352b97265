"""Decision processes with achievable targets, in plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tests.benchmarks import baseline


@dataclass(frozen=True)
class Work:
    transitions: object  # (states * actions, states), sparse or dense
    initial: np.ndarray
    horizon: int
    features: object  # (states, k), sparse if one-hot
    reward: np.ndarray
    targets: np.ndarray = None

    @property
    def shape(self):
        states = len(self.initial)
        return states, self.transitions.shape[0] // states


def grid_moves(side, slip=0.3):
    """Give a grid's transitions: with probability ``slip`` the move is drawn at random."""
    row, column = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (1, 0), (0, -1), (0, 1)]
    lands = np.array(
        [np.clip(row + i, 0, side - 1) * side + np.clip(column + j, 0, side - 1) for i, j in steps]
    )
    state, action, move = np.indices((side * side, 4, 4)).reshape(3, -1)
    chances = slip / 4 + (1 - slip) * (action == move)
    return sparse.csr_array((chances, (4 * state + action, lands[move, state])))


def _work(transitions, horizon, components, rng):
    states = transitions.shape[1]
    if components:
        features = rng.normal(size=(states, components))
        reward = features @ rng.normal(size=components) * 0.5 / components**0.5
    else:
        features, reward = sparse.eye_array(states, format="csr"), 0.5 * rng.normal(size=states)
    work = Work(transitions, np.full(states, 1 / states), horizon, features, reward)
    return replace(work, targets=features.T @ baseline.passes(work, reward)[1])


def grid(side, horizon, components, seed):
    """Give a slippery grid with random features, or with one-hot ones if ``components`` is 0."""
    return _work(grid_moves(side), horizon, components, np.random.default_rng(seed))


def dense(states, actions, horizon, components, seed):
    rng = np.random.default_rng(seed)
    return _work(rng.dirichlet(np.full(states, 0.3), states * actions), horizon, components, rng)
