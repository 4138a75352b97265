"""Balls round a model, and conditional means."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wasserstein_distance

import kelly_cvx as kc
from kelly_cvx.dual.passes import Passes
from tests.support import EXACT, close, first, laid_out, weather

COIN, DIE = kc.Market(2, odds=2), kc.Market(range(1, 5), odds=4)
MODEL = kc.table([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]], "y x")


def apart(a, b):
    return abs(a - b)


@pytest.mark.parametrize("method", [*EXACT, "gradient"])
def test_a_coin_within_a_divergence(method):
    solution = kc.solve(kc.Problem(COIN, COIN.divergence([0.6, 0.4]) <= 0.005), method)
    close(solution.adversary.probabilities()[0], 0.5507185, 1e-6 if method == "gradient" else 5e-8)
    close(solution.growth, 0.00515360, 1e-7 if method == "gradient" else 5e-9)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("cost", [None, apart, pd.DataFrame([[0, 7], [1, 0]], [1, 0], [1, 0])])
def test_a_coin_within_a_transport(method, cost):
    solution = kc.solve(kc.Problem(COIN, COIN.transport([0.6, 0.4], cost) <= 0.03), method)
    close(solution.bet().stakes, [0.57, 0.43], 1e-9)
    close(solution.moments, [0.03])
    close(solution.multipliers, [-math.log(0.57 / 0.43)], 1e-8)


def test_the_distances_under_a_known_law():
    model, law = np.array([0.1, 0, 0.5, 0.4]), np.array([0.3, 0, 0.7, 0])
    close(kc.expected(DIE.transport(model), law), 0.4, 1e-13)
    close(
        kc.expected(DIE.transport(model, apart), law),
        wasserstein_distance(*[range(4)] * 2, model, law),
        1e-12,
    )
    close(kc.expected(DIE.divergence(model), law), 0.3 * math.log(3) + 0.7 * math.log(1.4), 1e-14)
    assert kc.expected(DIE.divergence(law), model) == math.inf


@pytest.mark.parametrize("method", first(1, EXACT[::-1]))
@pytest.mark.parametrize("odds", [2, 1.9])
@pytest.mark.parametrize("kind", ["divergence", "transport"])
def test_the_ends_of_the_radius(kind, odds, method):
    market = weather(2, odds=odds)
    known, tiny, slack = (
        kc.solve(kc.Problem(market, getattr(market, kind)(MODEL) <= radius), method)
        for radius in (0, 1e-8, 50)
    )
    close(known.growth, kc.growth(market, MODEL, kc.best_response(market, MODEL)))
    assert 0 < known.growth - tiny.growth < 1e-3
    close(slack.growth, 0)
    assert slack.multipliers == (0,)
    if kind == "divergence":
        assert known.multipliers == (-math.inf,)
    else:
        close(known.multipliers[0], (tiny.growth - known.growth) / 1e-8, 1e-3)


@pytest.mark.parametrize("method", EXACT)
def test_a_models_zeros_bind_a_divergence_and_not_a_transport(method):
    model = [0, 0.2, 0.3, 0.5]
    confined, free = (
        kc.solve(kc.Problem(DIE, near(model) <= 0.1), method)
        for near in (DIE.divergence, DIE.transport)
    )
    close(confined.growth, math.log(4 / 3))
    assert confined.bet()[1] == 0
    assert "taken to be impossible" in str(confined)
    close(free.bet()[1], 0.1, 1e-9)
    assert kc.worst_case(free.problem, confined).growth == -math.inf


@pytest.mark.parametrize("odds", [2, 1.9])
@pytest.mark.parametrize(("horizon", "discount"), [(10**9, 1), (math.inf, 0.9), (math.inf, 1)])
def test_any_horizon_has_the_growth_of_one_round(horizon, discount, odds):
    rates = []
    for market in (kc.Market(2, odds=odds), kc.Market(2, None, horizon, odds, discount=discount)):
        problem = kc.Problem(market, market.divergence([0.7, 0.3]) <= 0.01)
        solution = pickle.loads(pickle.dumps(kc.solve(problem)))
        close(kc.worst_case(problem, solution.bet(0)).growth_rate, solution.growth_rate, 1e-8)
        rates.append(solution.growth_rate)
    close(*rates, 1e-9)


def test_a_law_serves_as_the_model():
    market = weather()
    plan = kc.plan(market, lambda x, y: x == "wet" and y == "cloudy")
    solution = kc.solve(kc.Problem(market, market.divergence(plan.law) <= 0))
    close(solution.strategy.to_array(), plan.strategy.to_array())


@pytest.mark.parametrize("kinds", ["divergence", "transport", ["divergence", "signals", "limits"]])
def test_the_derivatives_are_those_of_the_dual_function(kinds):
    instance = laid_out(kc.catalog.random(5, margin=0.03, kinds=kinds))
    rows = np.eye(instance.knowledge.size)
    theta = -0.3 - 0.1 * np.arange(len(rows))
    here = Passes(instance, theta, 0.2)
    above, below = ([Passes(instance, theta + h * row, 0.2) for row in rows] for h in (1e-5, -1e-5))
    close([(a.total - b.total) / 2e-5 for a, b in zip(above, below)], here.moments, 1e-7)
    close(
        [(a.moments - b.moments) / 2e-5 for a, b in zip(above, below)], here.curvature(rows), 1e-6
    )


@pytest.mark.parametrize("method", EXACT)
def test_the_dual_function_meets_the_growth(method):
    market = weather(2, odds=1.9)
    problem = kc.Problem(
        market, [market.divergence(MODEL) <= 0.02, market.transport(MODEL) <= 0.07]
    )
    solution = kc.solve(problem)
    assert all(solution.multipliers)
    close(kc.dual_function(problem, solution.multipliers, method).value, solution.growth, 1e-9)
    with pytest.raises(kc.ModelError, match="at most 0"):
        kc.dual_function(problem, [0.1, 0], method)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("radius", [0, 0.01])
@pytest.mark.parametrize("kind", ["divergence", "transport"])
def test_a_conflict_with_a_model_is_proved(kind, radius, method):
    known = [
        DIE.mean(lambda x: x) <= 4,
        getattr(DIE, kind)(0.25) <= radius,
        DIE.mean(lambda x: x) >= 3,
    ]
    with pytest.raises(kc.InfeasibleError) as raised:
        kc.solve(kc.Problem(DIE, known), method)
    assert raised.value.constraints == (1, 2)


@pytest.mark.parametrize(
    "known",
    [
        [COIN.divergence([1, 0]) <= 1, COIN.divergence([0, 1]) <= 1],
        [COIN.divergence([1, 0]) <= 1000, COIN.transport(0.5) <= 0],
        [COIN.divergence([0.6, 0.4]) <= 0, COIN.divergence(0.5) <= 0.001],
    ],
)
def test_models_that_exclude_each_other(known):
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(COIN, known))


def test_a_conflict_names_the_model_whose_zero_causes_it():
    with pytest.raises(kc.InfeasibleError) as raised:
        kc.solve(kc.Problem(COIN, [COIN.divergence([1, 0]) <= 5, COIN.mean([0, 1]) >= 0.1]))
    assert raised.value.constraints == (0, 1)


@pytest.mark.slow
def test_a_transport_beside_a_tiny_divergence():
    kinds = ["divergence", "transport", "signals"]
    assert kc.solve(kc.catalog.random(861, margin=1e-4, kinds=kinds)).certificate.gap < 1e-8


def test_check_judges_bets_against_a_model():
    market = weather()
    problem = kc.Problem(market, market.divergence(MODEL) <= 0.02)
    assert kc.check(problem, kc.solve(problem)).ok
    trusting = kc.check(problem, MODEL)
    assert not trusting.ok
    close(
        trusting.growth_given_up,
        kc.solve(problem).growth - kc.worst_case(problem, MODEL).growth,
        1e-6,
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: COIN.divergence([0.6, 0.6]), "model sums to 1.2"),
        (lambda: COIN.transport([1.2, -0.2]), "model at x=1 is -0.2"),
        (lambda: kc.Market(2, odds=[1, math.inf]).divergence(0.5), "cannot happen"),
        (lambda: COIN.divergence(0.5) <= -1, "cannot be negative"),
        (lambda: COIN.divergence(0.5) >= 0.1, "only be bounded above"),
        (lambda: COIN.divergence(0.5) == 0.1, "only be bounded above"),
        (lambda: 2 * COIN.transport(0.5), "only be bounded above"),
        (lambda: COIN.mean([0, 1]) + COIN.transport(0.5), "only be bounded above"),
        (lambda: COIN.mean([0, 1]) >= COIN.transport(0.5), "only be bounded above"),
        (lambda: COIN.transport(0.5, [0, 1]), "square array"),
        (lambda: COIN.transport(0.5, lambda a, b: a - b), "at least 0"),
        (lambda: COIN.transport(0.5, np.ones((2, 2))), "staying put"),
        (lambda: kc.estimate(COIN, COIN.divergence(0.5), xs=[0, 1]), "one pooled quantity"),
        (lambda: kc.plan(COIN, kc.solve(kc.Problem(COIN, COIN.divergence(0.5) <= 1))), "a model"),
        (
            lambda: kc.Market.from_mdp([[[0, 1]]] * 2, [1, 0], math.inf, terminal=[1]).divergence(
                1
            ),
            "episodes",
        ),
        (lambda: DIE.mean(lambda x: x, given=lambda x: x > 9), "false in every case"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(kc.ModelError, match=message):
        build()


def test_a_cost_for_many_outcomes_is_refused_but_total_variation_is_not():
    market = kc.Market(300, odds=300)
    with pytest.raises(kc.TooLargeError, match="total variation"):
        market.transport(1 / 300, apart)
    model = np.repeat([1.5, 0.5], 150) / 300
    solution = kc.solve(kc.Problem(market, market.transport(model) <= 0.15))
    close(solution.growth, 0.6 * math.log(1.2) + 0.4 * math.log(0.8), 1e-9)


@pytest.mark.parametrize("method", EXACT)
def test_a_conditional_mean(method):
    high = DIE.mean(lambda x: 10 * x, given=lambda x: x > 2)
    solution = kc.solve(kc.Problem(DIE, high >= 38), method)
    law = solution.adversary.probabilities()
    close([law[3] / law[2], law[0] / law[1], solution.moments[0]], [4, 1, 38], 1e-8)
