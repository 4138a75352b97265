"""Check irl-benchmark 0.1.0's soft value iteration, and the occupancy of its causal IRL.

pip install sparse msgpack msgpack-numpy cloudpickle six
pip install --no-deps irl-benchmark==0.1.0 gym==0.17.3
"""

from types import SimpleNamespace

import numpy as np
from gym.envs.toy_text.discrete import DiscreteEnv
from irl_benchmark.irl.algorithms.mce_irl import MaxCausalEntIRL
from irl_benchmark.rl.algorithms.value_iteration import ValueIteration

import kelly_cvx as kc


def soft_policy(case):
    states, actions = case.reward.shape
    table = {
        s: {
            a: [(p, n, case.reward[s, a], False) for n, p in enumerate(case.transitions[s, a])]
            for a in range(actions)
        }
        for s in range(states)
    }
    env = DiscreteEnv(states, actions, table, case.initial)
    agent = ValueIteration(env, {"gamma": case.discount, "temperature": 1.0, "epsilon": 1e-10})
    agent.train(1)
    return agent.policy_array()[:-1]  # it adds an absorbing state


def occupancy(case):
    """Give the routine the right policy, so that only the forward pass is under test."""
    market = kc.Market.from_mdp(case.transitions, case.initial, np.inf, discount=case.discount)
    policy = kc.plan(market, kc.table(case.reward, "y x")).strategy.to_array()
    learner = SimpleNamespace(
        n_states=len(policy),
        n_actions=len(policy[0]),
        transition_matrix=case.transitions,
        config={"gamma": case.discount},
    )
    return MaxCausalEntIRL.occupancy_measure(learner, policy, case.initial)


if __name__ == "__main__":
    print("ValueIteration:", kc.testing.check_solver(soft_policy, horizon="infinite"))
    print("occupancy_measure:", kc.testing.check_solver(occupancy, "occupancy", horizon="infinite"))
