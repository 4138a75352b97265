"""Solvers that know only the discounted infinite horizon."""

import math

import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import logsumexp, softmax

import kelly_cvx as kc
from kelly_cvx.testing.cases import SUPPORTS, TASKS
from kelly_cvx.testing.suite import check_solver
from tests.support import first, process


def iterated(case, reward, fault=None, steps=600, dtype=float):
    """Run relative soft value iteration, which settles as soon as the process has mixed."""
    moves, reward = case.transitions.astype(dtype), reward.astype(dtype)
    with np.errstate(divide="ignore"):
        prior = np.log(case.allowed * case.prior).astype(dtype)
    V = np.zeros(len(moves), dtype)
    for _ in range(steps):
        ahead = np.log(moves @ np.exp(V)) if fault == "noncausal" else moves @ V
        Q = reward + (1 if fault == "discount" else case.discount) * ahead
        before = V
        V = Q.max(axis=1) if fault == "hard-max" else np.logaddexp.reduce(Q + prior, axis=1)
        V -= V.max()
        if np.abs(V - before).max() < 1e-13:
            break
    return softmax(Q + prior, axis=1)


def visits(case, policy):
    chain = np.einsum("sa,san->sn", policy, case.transitions)
    return np.linalg.solve(np.eye(len(chain)) - case.discount * chain.T, case.initial)


def solver(**options):
    def solve(case):
        reward = case.reward
        if case.task == "fit":

            def miss(theta):
                policy = iterated(case, case.features @ theta, **options)
                counts = np.einsum("s,sa,sak->k", visits(case, policy), policy, case.features)
                return (counts - case.targets) * (1 - case.discount)

            found = root(miss, np.zeros(2), method="lm")
            if np.abs(found.fun).max() > 1e-6 and not options:
                return None
            reward = case.features @ found.x
        policy = iterated(case, reward, **options)
        return visits(case, policy) if case.task == "occupancy" else policy

    return solve


@pytest.mark.parametrize("task", TASKS)
def test_plain_value_iteration_passes(task):
    report = check_solver(solver(), task, supports=SUPPORTS, horizon="infinite")
    assert report.ok, report
    discounts = [result.case.discount for result in report.results]
    assert (min(discounts), max(discounts)) == (0.5, 0.999)
    assert all(result.case.horizon == math.inf for result in report.results)


@pytest.mark.parametrize("task", TASKS[:2])
def test_single_precision_passes(task):
    assert check_solver(solver(dtype=np.float32), task, supports=SUPPORTS, horizon="infinite")


@pytest.mark.parametrize("task", first(1, TASKS[:2]))
def test_the_finite_suite_points_to_the_infinite_one(task):
    def stationary(case):
        policy = iterated(case, case.reward, steps=50)
        return policy if task == "policy" else case.initial

    assert "horizon='infinite'" in str(check_solver(stationary, task))
    assert "horizon='infinite'" not in str(check_solver(lambda case: 1 / 0, task))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("fault", ["noncausal", "hard-max", "discount"])
def test_a_planted_fault_is_named(fault, task):
    report = check_solver(solver(fault=fault), task, horizon="infinite")
    assert report.diagnosis == (fault,), report


@pytest.mark.parametrize("task", TASKS[:2])
@pytest.mark.parametrize("steps", [3, 20])
def test_iteration_that_stopped_early(task, steps):
    report = check_solver(solver(steps=steps), task, horizon="infinite")
    assert report.diagnosis == ("stopped-early",), report


def test_occupancy_that_is_normalised_or_cut_short():
    def normalised(case):
        return solver()(case) * (1 - case.discount)

    def cut_short(case):
        chain = np.einsum("sa,san->sn", iterated(case, case.reward), case.transitions)
        return sum(
            case.initial @ np.linalg.matrix_power(case.discount * chain, t) for t in range(100)
        )

    options = {"task": "occupancy", "horizon": "infinite"}
    assert check_solver(normalised, **options).diagnosis == ("normalised",)
    assert check_solver(normalised, conventions="normalised", **options).ok
    assert check_solver(cut_short, **options).diagnosis == ("stopped-early",)


@pytest.mark.parametrize(
    ("horizon", "discount", "named"),
    [(math.inf, 0.95, "hard-max"), (math.inf, 0.9999, "hard-max"), (500, 0.9, "not-tried")],
)
def test_a_diagnosis_is_made_at_any_discount_or_says_that_it_was_not(horizon, discount, named):
    transitions, initial, features = process(0)
    market = kc.Market.from_mdp(transitions, initial, horizon, discount=discount)
    reward, means = features @ [1, -1, 0.5], market.mean(kc.table(features, "y x k"))
    right = kc.plan(market, kc.table(reward, "y x")).strategy
    problem = kc.Problem(
        market,
        means
        == kc.expected(
            means, kc.table(right.to_array(), "y x" if horizon == math.inf else "t y x")
        ),
    )
    V = np.zeros(5)
    for _ in range(200):
        Q = reward + discount * transitions @ V
        V = Q.max(axis=1) - logsumexp(Q)
    report = kc.check(problem, kc.table(softmax(Q, axis=1), "y x"), reference="certificate")
    assert report.diagnosis == (named,)
    assert ("not tried" in str(report)) == (named == "not-tried")
