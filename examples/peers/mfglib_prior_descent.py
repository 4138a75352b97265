"""Check mfglib 0.3.0's Prior Descent, on games in which the population changes nothing.

pip install mfglib==0.3.0
"""

import torch
from mfglib.alg import PriorDescent
from mfglib.env import Environment

import kelly_cvx as kc

torch.set_default_dtype(torch.float64)


def prior_descent(case):
    states, actions = case.reward.shape
    game = Environment(
        T=case.horizon - 1,  # it counts the rounds after the first
        S=(states,),
        A=(actions,),
        mu0=torch.from_numpy(case.initial),
        r_max=float(abs(case.reward).max()),
        reward_fn=lambda *_: torch.from_numpy(case.reward),
        transition_fn=lambda *_: torch.from_numpy(case.transitions.transpose(2, 0, 1)),
    )
    policies, *_ = PriorDescent(eta=1.0).solve(game, max_iter=3, atol=None, rtol=None)
    return policies[-1]


if __name__ == "__main__":
    print("PriorDescent:", kc.testing.check_solver(prior_descent, supports=["action_rewards"]))
