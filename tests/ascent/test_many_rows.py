"""Secant steps, where a Hessian costs too much."""

import math

import numpy as np
import pytest
from scipy import sparse

import kelly_cvx as kc
from tests.benchmarks.workloads import grid_moves
from tests.support import close, matching, ring, without_cheap_hessians


@pytest.mark.parametrize("kind", ["equal", "between", "ball"])
@pytest.mark.parametrize("sketched", [0, 150])
def test_many_constraints_without_a_hessian(kind, sketched, monkeypatch):
    market = ring(150, 6)
    visits = market.mean(kc.table(sparse.eye_array(150), "y k"))
    centre = matching(market, kc.table(sparse.eye_array(150), "y k")).constraints[0].lower
    known = {
        "equal": visits == centre,
        "between": visits.between(0.98 * centre, 1.02 * centre),
        "ball": visits.within(centre, 1e-3),
    }
    problem = kc.Problem(market, known[kind])
    monkeypatch.setattr("kelly_cvx.ascent.cost._CHEAP_HESSIAN", math.inf)
    dense = kc.solve(problem)
    monkeypatch.setattr("kelly_cvx.ascent.cost._DENSE_WORK", 0)
    monkeypatch.setattr("kelly_cvx.dual.passes.Passes.curvature", None)
    monkeypatch.setattr("kelly_cvx.dual.passes.MOST_DENSE_ROWS", sketched)
    limited = kc.solve(problem)
    close(limited.growth, dense.growth, 1e-9)
    close(limited.strategy.to_frame(), dense.strategy.to_frame(), 1e-6)


@pytest.mark.parametrize("excess", [1e-7, 1e-2])
def test_many_infeasible_constraints(excess):
    market = ring(400, 6)
    problem = matching(market, kc.table(sparse.eye_array(400), "y k"))
    targets = problem.constraints[0].lower + excess * np.eye(400)[3]
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, problem.constraints[0].statistic == targets))


def visits_of_a_grid(seed):
    """Give the states' shares of a walk in which some are very rare, with their values."""
    side, horizon = (10, 12)[seed % 2], (12, 30)[seed // 2 % 2]
    states, rng = side * side, np.random.default_rng(seed)
    initial = np.eye(states)[0] if seed % 3 else np.full(states, 1 / states)
    market = kc.Market.from_mdp(grid_moves(side, (0.3, 0.02)[seed // 4]), initial, horizon)
    visits = market.mean(kc.table(sparse.eye_array(states), "y k"))
    policy = rng.dirichlet([0.4] * 4, states) * 0.9996 + 1e-4
    return market, visits, kc.expected(visits, kc.table(policy, "y x"))


@pytest.fixture
def _secants_alone(monkeypatch):
    without_cheap_hessians(monkeypatch)
    monkeypatch.setattr("kelly_cvx.ascent.cost._DENSE_WORK", 0)


@pytest.mark.usefixtures("_secants_alone")
@pytest.mark.parametrize("seed", [3, 4, 6])
def test_secant_steps_are_damped_and_keep_their_slope_among_many_intervals(seed):
    market, visits, centre = visits_of_a_grid(seed)
    solution = kc.solve(kc.Problem(market, visits.between(0.95 * centre, 1.05 * centre)))
    assert solution.stats.iterations < 400


@pytest.mark.usefixtures("_secants_alone")
@pytest.mark.parametrize("seed", [2, 5])
def test_secant_steps_start_again_when_their_memory_misleads(seed):
    market, visits, centre = visits_of_a_grid(seed)
    solution = kc.solve(kc.Problem(market, visits.within(centre, 0.05)))
    close(np.linalg.norm(solution.moments[0] - centre), 0.05, 1e-8)


@pytest.mark.usefixtures("_secants_alone")
def test_stalled_secant_steps_look_for_a_proof():
    market, visits, centre = visits_of_a_grid(0)
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, visits >= 1.001 * centre), max_steps=100)


@pytest.mark.slow
def test_rows_too_rare_for_secant_steps_are_matched_absolutely():
    market = kc.Market.from_mdp(grid_moves(28), np.eye(784)[0], 25)
    visits = market.mean(kc.table(sparse.eye_array(784), "y k"))
    law = kc.plan(market, kc.table(0.5 * np.random.default_rng(3).normal(size=784), "y")).law
    centre = kc.expected(visits, law)
    close(kc.solve(kc.Problem(market, visits == centre)).moments[0], centre, 1e-9)
