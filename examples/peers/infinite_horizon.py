"""Check the discounted infinite-horizon solvers of msdm 0.11 and econirl 0.1.1.

pip install msdm==0.11 econirl==0.1.1
"""

import jax
import torch
from econirl.core.bellman import SoftBellmanOperator
from econirl.core.occupancy import compute_state_visitation
from econirl.core.solvers import value_iteration
from econirl.core.types import DDCProblem
from msdm.algorithms.entregpolicyiteration import entropy_regularized_policy_iteration

import kelly_cvx as kc

jax.config.update("jax_enable_x64", True)
torch.set_default_dtype(torch.float64)


def msdm_policy(case):
    return entropy_regularized_policy_iteration(
        torch.from_numpy(case.transitions),
        torch.from_numpy(case.reward[..., None]),
        case.discount,
        entropy_weight=1.0,
        n_planning_iters=100,
        policy_prior=torch.from_numpy(case.allowed * case.prior),
    ).policy


def econirl_model(case):
    by_action = jax.numpy.asarray(case.transitions.swapaxes(0, 1))
    return DDCProblem(*case.reward.shape, case.discount), by_action


def econirl_policy(case):
    return value_iteration(SoftBellmanOperator(*econirl_model(case)), case.reward).policy


def econirl_occupancy(case):
    problem, transitions = econirl_model(case)
    return compute_state_visitation(econirl_policy(case), transitions, problem, case.initial)


def check(solver, task="policy", supports=("action_rewards",), **options):
    report = kc.testing.check_solver(solver, task, supports=supports, horizon="infinite", **options)
    print(f"{solver.__name__}: {report}")


if __name__ == "__main__":
    check(msdm_policy, supports=["action_rewards", "prior", "mask", "terminal"])
    check(econirl_policy)
    check(econirl_occupancy, "occupancy")
    check(econirl_occupancy, "occupancy", conventions=["normalised"])
