"""Check irl-maxent 0.1.0's two backward passes.

pip install irl-maxent
"""

import numpy as np
from irl_maxent import maxent

import kelly_cvx as kc

np.float = float  # noqa: NPY001 (the package still uses this name, which NumPy removed)


def unrolled(case):
    """Put the round into the state, since the package knows terminal states but no horizon."""
    states, actions = case.reward.shape
    size = case.horizon * states + 1
    moves = np.zeros((size, size, actions))  # its order is [from, to, action]
    for t in range(case.horizon - 1):
        here, there = (slice(u * states, (u + 1) * states) for u in (t, t + 1))
        moves[here, there] = case.transitions.transpose(0, 2, 1)
    moves[-1 - states :, -1] = 1
    return moves, [size - 1], np.append(np.tile(case.reward[:, 0], case.horizon), 0)


def by_round(policy, case):
    return policy[:-1].reshape(case.horizon, *case.reward.shape)


def noncausal(case):
    return by_round(maxent.local_action_probabilities(*unrolled(case)), case)


def causal(case):
    moves, terminal, reward = unrolled(case)
    moves[-1] = 0  # the episode ends there, and its value is the terminal reward alone
    reward[-1] = -np.inf
    return by_round(
        maxent.local_causal_action_probabilities(moves, terminal, reward, 1.0, 1e-9), case
    )


if __name__ == "__main__":
    print("local_action_probabilities:", kc.testing.check_solver(noncausal))
    print("local_causal_action_probabilities:", kc.testing.check_solver(causal))
