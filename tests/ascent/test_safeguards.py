"""Each safeguard of the optimiser, on a problem that needs it."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.knowledge.quadratic import QuadraticModel
from tests.support import (
    EXACT,
    close,
    forecast,
    process,
    shares_of,
    without_cheap_hessians,
)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("odds", [6, 5.7])
@pytest.mark.parametrize("angle", 10.0 ** -np.arange(3, 11))
def test_nearly_collinear_constraints_are_solved_or_refused(method, angle, odds):
    faces, law = np.arange(1.0, 7), [0.3, 0.05, 0.05, 0.1, 0.1, 0.4]
    die = kc.Market(6, odds=odds)

    def stakes(second):
        problem = kc.Problem(die, [die.mean(f) == f @ law for f in (faces, second)])
        return kc.solve(problem, method).bet().stakes

    try:
        answer = stakes(faces + angle * (faces - 3.5) ** 2)
    except kc.ConvergenceError as error:
        answer = str(error)
    if isinstance(answer, str):
        assert angle < 1e-5
        assert "collinear" in answer
    else:
        close(answer, stakes(faces**2), 1e-8)


def test_a_small_problem_fails_in_few_steps(monkeypatch):
    steps = []
    monkeypatch.setattr("kelly_cvx.progress.Progress.advance", lambda *_, **__: steps.append(1))
    market, shares = shares_of(2.8)
    touching = [shares.within([0.5 + d, 0.3 - d, 0.2], 0.05 * math.sqrt(2)) for d in (0, 0.1)]
    with pytest.raises(kc.ConvergenceError):
        kc.solve(kc.Problem(market, touching))
    assert len(steps) < 400


@pytest.mark.parametrize("odds", [2, 1.9])
def test_a_rare_row_that_is_still_missed_is_an_error_though_no_gap_shows_it(odds):
    market = kc.Market(2, 2, odds=odds, initial=[1, 1e-30])
    problem = kc.Problem(market, market.prob([0, 1], given=lambda y: y == 1) == 1 - 1e-6)
    close(kc.solve(problem).bet(y=1).payouts, kc.kelly([1e-6, 1 - 1e-6], odds).payouts, 1e-12)
    with pytest.raises(kc.ConvergenceError, match="of its own size"):
        kc.solve(problem, max_steps=1)


def on_a_slanted_face(seed, states, horizon):
    """Ask for the means of a greedy policy, none of which is at its own extreme."""
    transitions, initial, features = process(seed, states)
    market = kc.Market.from_mdp(transitions, initial, horizon)
    V, policy = np.zeros(states), []
    for _ in range(horizon):
        Q = features.sum(axis=2) + transitions @ V
        V, policy = Q.max(axis=1), [np.eye(3)[Q.argmax(axis=1)], *policy]
    means = market.mean(kc.table(features, "y x k"))
    return kc.Problem(market, means == kc.expected(means, kc.table(policy, "t y x")))


@pytest.mark.parametrize("secants_first", [False, True])
@pytest.mark.parametrize("arguments", [(1, 4, 5), (3, 2, 3), (5, 6, 9)])
def test_a_slanted_face_is_found_early(arguments, secants_first, monkeypatch):
    if secants_first:
        without_cheap_hessians(monkeypatch)
    solution = kc.solve(on_a_slanted_face(*arguments))
    assert np.isinf(solution.multipliers[0]).all()
    assert solution.stats.iterations < 45


def test_a_face_that_only_a_corrected_direction_shows():
    solution = kc.solve(kc.catalog.random(1371, margin=0.05))
    assert any(np.isinf(multiplier).any() for multiplier in solution.multipliers)


@pytest.mark.parametrize("method", ["dual", "gradient"])
def test_redundant_targets_that_disagree_are_proved_infeasible(method):
    market, shares = shares_of(3)
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, shares == [0.6, 0.3, 0.1 + 1e-7]), method)


def test_the_end_of_a_range_and_the_lack_of_an_edge_take_no_steps():
    die = kc.Market(6, odds=6)
    assert kc.solve(kc.Problem(die, die.mean(lambda x: x) == 5)).stats.iterations == 0
    die = kc.Market(6, odds=5.7)
    assert kc.solve(kc.Problem(die, die.mean(lambda x: x) >= 1)).stats.iterations == 0


def test_a_ball_whose_newton_step_overshoots():
    problem = kc.catalog.random(355)
    close(kc.solve(problem).growth, kc.solve(problem, "gradient").growth, 1e-6)


def test_secant_steps_stop_at_the_kink_of_a_ball(monkeypatch):
    without_cheap_hessians(monkeypatch)
    assert kc.solve(kc.catalog.random(1277, margin=0.05)).stats.iterations < 30


def test_values_that_have_not_settled_end_the_climb(monkeypatch):
    monkeypatch.setattr("kelly_cvx.flow.loop.MAX_ITERATIONS", 2)
    with pytest.raises(kc.ConvergenceError, match="do not settle"):
        kc.solve(forecast(math.inf, discount=0.9))


def test_many_multipliers_change_sign_at_once(monkeypatch):
    rng, market, solves = np.random.default_rng(1), kc.Market(300, odds=300), []
    means = market.mean(kc.table(rng.normal(size=(300, 300)), "x k"))
    centre = kc.expected(means, rng.dirichlet(np.ones(300)))
    honest = QuadraticModel.inverse
    monkeypatch.setattr(QuadraticModel, "inverse", lambda *a: solves.append(1) or honest(*a))
    kc.solve(kc.Problem(market, means.between(centre - 0.02, centre + 0.02)))
    assert len(solves) < 50
