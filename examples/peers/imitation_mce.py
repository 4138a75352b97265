"""Check imitation 1.0.1's maximum causal entropy routines.

pip install torch gymnasium pandas matplotlib tqdm rich
pip install --no-deps imitation==1.0.1 seals stable-baselines3
"""

import numpy as np
import torch
from imitation.algorithms import mce_irl
from imitation.rewards.reward_nets import BasicRewardNet
from seals.base_envs import TabularModelPOMDP

import kelly_cvx as kc


def environment(transitions, initial, horizon, features):
    return TabularModelPOMDP(
        transition_matrix=transitions,
        observation_matrix=features,
        reward_matrix=np.zeros(len(initial)),
        horizon=horizon,
        initial_state_dist=initial,
    )


def fit(env, visits, tol, steps):
    """Train a linear reward in double precision. Give the policy and the residual it reports."""
    torch.manual_seed(0)
    net = BasicRewardNet(
        env.observation_space, env.action_space, use_action=False, hid_sizes=[]
    ).double()
    learner = mce_irl.MCEIRL(
        visits, env, net, np.random.default_rng(0), linf_eps=0, grad_l2_eps=tol, log_interval=None
    )
    found = learner.train(steps)
    return learner.policy.pi, np.abs((found - visits) @ env.observation_matrix).max()


def of(case):
    return environment(case.transitions, case.initial, case.horizon, case.features[:, 0])


def partition(case):
    return mce_irl.mce_partition_fh(of(case), reward=case.reward[:, 0], discount=case.discount)[2]


def occupancy(case):
    mass, _ = mce_irl.mce_occupancy_measures(
        of(case), reward=case.reward[:, 0], discount=case.discount
    )
    return mass[:-1]  # it adds the state after the last action


def irl(case):
    # It takes state visits rather than feature counts, so any with the right counts and total do.
    features = np.column_stack([case.features[:, 0], np.ones(len(case.initial))])
    visits = np.linalg.lstsq(features.T, [*case.targets, case.horizon + 1])[0]
    return fit(of(case), visits, 1e-6, steps=20_000)[0]


if __name__ == "__main__":
    print("mce_partition_fh:", kc.testing.check_solver(partition, "policy", supports=["discount"]))
    print(
        "mce_occupancy_measures:",
        kc.testing.check_solver(occupancy, "occupancy", supports=["discount"]),
    )
    print("MCEIRL:", kc.testing.check_solver(irl, "fit"))
