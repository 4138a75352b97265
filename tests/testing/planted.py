"""A small maximum causal entropy solver, with a switch for each fault and no package code."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import logsumexp


def backward(case, reward, fault=None, dtype=float):
    moves, reward = case.transitions.astype(dtype), reward.astype(dtype)
    with np.errstate(divide="ignore"):
        prior = np.log(case.allowed * (1 if fault == "prior-ignored" else case.prior)).astype(dtype)
        if fault == "mask-ignored":
            prior = np.log(case.prior)
    rounds = 200 if np.isinf(case.horizon) else case.horizon
    gamma = 1 if fault == "discount" else case.discount
    if fault == "axes":
        moves = moves.transpose(2, 1, 0)
    if fault == "sign":
        reward = -reward
    if fault == "reward-timing":
        reward = moves @ reward.mean(axis=1)
    if fault == "unknown":
        moves = np.roll(moves, 1, axis=2)
    value, policies = np.zeros(len(moves), dtype), []
    for _ in range(rounds + (fault == "horizon")):
        ahead = logsumexp(value, b=moves, axis=2) if fault == "noncausal" else moves @ value
        q = reward + gamma * ahead + prior
        value = np.log(np.exp(q).sum(axis=1)) if fault == "overflow" else logsumexp(q, axis=1)
        policies.insert(0, np.exp(q - value[:, None]))
        if fault == "clipped":
            value = value.clip(-200, 200)
        if fault == "no-entropy":
            value = (policies[0] * (reward + gamma * ahead)).sum(axis=1)
        if fault == "hard-max":
            value = (q - np.where(case.allowed, prior, 0)).max(axis=1)
    if fault == "stationary" or np.isinf(case.horizon):
        return np.array(policies[:1] * rounds)
    return np.array(policies[:rounds])[:: -1 if fault == "reversed" else 1]


def forward(case, policy):
    mass = [case.initial.astype(policy.dtype)]
    for bets in policy[:-1]:
        mass.append(np.einsum("s,sa,san->n", mass[-1], bets, case.transitions.astype(policy.dtype)))
    return np.array(mass)


def fitted(case, fault, dtype):
    def miss(theta):
        policy = backward(case, case.features @ theta, None if fault == "sign" else fault, dtype)
        weights = case.discount ** np.arange(len(policy)) / (
            len(policy) if fault == "count-scale" else 1
        )
        counts = np.einsum("t,ts,tsa,sak->k", weights, forward(case, policy), policy, case.features)
        return counts - case.targets

    def slopes(theta):
        return np.array([miss(theta + h) - miss(theta - h) for h in 0.01 * np.eye(2)]).T / 0.02

    steps = 2 if fault == "unconverged" else 60
    fit = least_squares(
        miss, np.zeros(2), slopes, max_nfev=steps, gtol=1e-14, xtol=1e-12, ftol=1e-12
    )
    if fault is None and np.abs(fit.fun).max() > 1e-3:
        raise ValueError("the targets cannot be met")
    return case.features @ fit.x


def solver(fault=None, dtype=float):
    def solve(case):
        reward = fitted(case, fault, dtype) if case.task == "fit" else case.reward
        policy = backward(case, reward, fault, dtype)
        if case.task != "occupancy":
            return policy[0] if np.isinf(case.horizon) else policy
        mass = forward(case, policy)
        return case.discount ** np.arange(len(mass)) @ mass if np.isinf(case.horizon) else mass

    return solve
