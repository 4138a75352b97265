"""Never a wrong answer in place of an error."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import (
    EXACT,
    METHODS,
    close,
    forecast,
    matching,
    process,
    seeds,
    weather,
)

DIE = kc.Market(range(1, 7), odds=6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", [6 + 1e-7, 1 - 1e-7, 60])
def test_one_infeasible_constraint_gives_its_range(method, target):
    problem = kc.Problem(DIE, [DIE.prob(lambda x: x == 3) <= 0.5, DIE.mean(lambda x: x) == target])
    with pytest.raises(kc.InfeasibleError, match=r"constraint 1 .* \[1, 6\]") as caught:
        kc.solve(problem, method)
    assert caught.value.constraints == (1,)
    close(caught.value.achievable, (1, 6))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("excess", [1e-7, 1e-3, 0.2])
def test_a_conflict_names_only_its_members(method, excess):
    face = [DIE.prob(lambda x, n=n: x == n) for n in range(7)]
    known = [face[1] >= 0.3, face[2] <= 0.9, face[5] >= 0.3, face[6] == 0.4 + excess]
    with pytest.raises(kc.InfeasibleError) as caught:
        kc.solve(kc.Problem(DIE, known), method)
    assert caught.value.constraints == (0, 2, 3)


def extreme(market, reward):
    """Give the greatest mean of a reward, from the error for an impossible one."""
    with pytest.raises(kc.InfeasibleError) as caught:
        kc.solve(kc.Problem(market, market.mean(kc.table(reward, "y x")) >= 1e3))
    return caught.value.achievable[1]


@pytest.mark.parametrize("seed", seeds(2, 100))
def test_either_side_of_a_slanted_boundary(seed):
    transitions, initial, features = process(seed, states=2)
    margin = 1.05 if seed % 3 == 0 else 1
    market = kc.Market(3, 2, 3, 3 / margin, kc.table(transitions, "y x y_next"), initial)
    top = extreme(market, features.sum(axis=2))
    v = np.zeros(2)
    for _ in range(3):
        v = (features.sum(axis=2) + transitions @ v).max(axis=1)
    close(top, initial @ v / 3, 1e-13)

    # Three statistics whose sum is at its greatest, so no one of them is at its own.
    statistic = market.mean(kc.table(features, "y x k"))
    summed = kc.solve(kc.Problem(market, market.mean(kc.table(features.sum(axis=2), "y x")) == top))
    corner = kc.expected(statistic, summed.adversary)
    for method in EXACT:
        close(kc.solve(kc.Problem(market, statistic >= corner), method).growth, summed.growth, 1e-9)
        inside = kc.solve(kc.Problem(market, statistic >= corner - 1e-7), method)
        assert summed.growth - 0.01 < inside.growth < summed.growth
        for known in (statistic >= corner + 1e-7, statistic == corner + 1e-7):
            with pytest.raises(kc.InfeasibleError):
                kc.solve(kc.Problem(market, known), method)


@pytest.mark.parametrize("method", EXACT)
def test_infeasible_balls_and_conditionals(method):
    law = DIE.mean(kc.table(np.eye(6), "x k"))
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(DIE, law.within(0.2, 0.2 / math.sqrt(6) - 1e-7)), method)
    high = DIE.prob(lambda x: x > 3, given=lambda x: x > 0)
    with pytest.raises(kc.InfeasibleError, match=r"\[0, 1\]"):
        kc.solve(kc.Problem(DIE, high >= 1.1), method)


@pytest.mark.parametrize("method", METHODS)
def test_a_target_on_the_boundary(method):
    solution = kc.solve(kc.Problem(DIE, DIE.mean(lambda x: x) == 6), method)
    assert solution.bet().stakes.tolist() == [0, 0, 0, 0, 0, 1]
    assert solution.multipliers == (math.inf,)
    close(solution.growth, math.log(6))
    assert "edge" in str(solution)


@pytest.mark.parametrize("method", EXACT)
def test_tiny_bets_are_accurate_as_logarithms(method):
    problem = kc.Problem(DIE, DIE.mean(lambda x: x) == 5.99)
    solution = kc.solve(problem, method)
    stakes = solution.bet().stakes
    close(np.diff(np.log(stakes)), solution.multipliers[0], 1e-10)
    close(
        kc.worst_case(problem, stakes * [1e-3, 1, 1, 1, 1, 1]).growth - solution.growth,
        -0.002 * math.log(1e3),
        1e-5,
    )
    assert kc.worst_case(problem, stakes * [0, 1, 1, 1, 1, 1]).growth == -math.inf


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("chance", [1e-7, 1e-14, 1e-30])
def test_a_constraint_on_a_very_rare_event(method, chance):
    market = kc.Market(2, 2, 2, 2, [1 - chance, chance], [1, 0])
    rare = market.prob(lambda x: x == 1, given=lambda y: y == 1)
    common = market.prob(lambda x: x == 1, given=lambda y: y == 0)
    solution = kc.solve(kc.Problem(market, [rare == 0.9, common >= 0.6]), method)
    close(solution.bet(ys=[0, 1], xs_prev=[0]).stakes, [0.1, 0.9])
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, [rare >= 0.9, rare <= 0.8, common >= 0.6]), method)


@pytest.mark.parametrize("method", ["primal", "dual"])
def test_a_raw_linear_constraint_on_one_rare_history(method):
    market = kc.Market(2, 2, 2, 2, [1 - 1e-15, 1e-15], [1 - 1e-15, 1e-15])
    coefficients = np.zeros((2, 2, 2, 2))
    coefficients[1, 0, 1, 0] = 1
    solution = kc.solve(kc.Problem(market, market.linear(coefficients) == 0.4), method)
    close(solution.bet(ys=[1]).stakes[0] * solution.bet(ys=[1, 1], xs_prev=[0]).stakes[0], 0.4)


@pytest.mark.parametrize("method", EXACT)
def test_redundant_targets_may_disagree_by_rounding(method):
    law = np.round(np.random.default_rng(0).dirichlet(np.ones(6)), 12)
    close(
        kc.solve(kc.Problem(DIE, DIE.mean(kc.table(np.eye(6), "x k")) == law), method).bet().stakes,
        law,
    )


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("odds", [2, 1.9])
def test_a_condition_that_the_worst_case_avoids(method, odds):
    market = kc.Market(2, 2, 2, odds, lambda x, y_next: x == y_next, [1, 0])
    wins = market.prob(lambda x: x == 1, given=lambda y: y == 1)
    solution = kc.solve(kc.Problem(market, [wins >= 0.7, wins <= 0.6]), method)
    assert solution.empty == (0, 1)
    assert "Constraint 0, 1 is empty" in str(solution)
    close(solution.growth, math.log(odds))
    assert kc.solve(kc.Problem(market, wins >= 0.7), method).empty == ()


def test_sizes_are_refused_before_any_work():
    def never(xs):
        raise AssertionError("evaluated")

    with pytest.raises(kc.TooLargeError, match="method='dual'"):
        kc.solve(kc.Problem(kc.Market(2, 2, 9, 2, 0.5, 0.5)), "primal")
    with pytest.raises(kc.TooLargeError, match="method='dual'"):
        weather(40).total(never)
    with pytest.raises(kc.TooLargeError, match="method='dual'"):
        kc.Market(2, horizon=10**9, odds=never)
    with pytest.raises(kc.TooLargeError, match="method='dual'"):
        kc.solve(forecast(10**9), "occupancy")
    with pytest.raises(kc.TooLargeError, match="would be called"):
        weather(10**9).total(lambda t: never(t))
    assert kc.to_cvxpy(kc.Problem(kc.Market(2, 2, 8, 2, 0.5, 0.5))).tables[-1].size == 4**8


@pytest.mark.parametrize(
    ("problem", "arguments", "message"),
    [
        (forecast(), {"method": "newton"}, "choose from"),
        (forecast(), {"method": "dual", "solver": "SCS"}, "conic solver"),
        (forecast(), {"solver": "nonesuch"}, "nonesuch"),
        (forecast(), {"solver": "SCIPY"}, "exponential cone"),
        (forecast(), {"tol": -1}, "tol"),
        (forecast(), {"learning_rate": 0.1}, "gradient"),
        (forecast(odds=1.9), {"method": "gradient"}, "method='dual'"),
        (kc.catalog.get("push").problem, {"method": "gradient"}, "method='dual'"),
        (
            kc.Problem(DIE, DIE.mean(lambda xs: xs[0]) >= 4),
            {"method": "occupancy"},
            "method='primal'",
        ),
        (DIE, {}, "must be a kc.Problem"),
    ],
)
def test_a_method_that_cannot_serve_says_so(problem, arguments, message):
    with pytest.raises(kc.ModelError, match=message):
        kc.solve(problem, **arguments)


def test_an_unreachable_tolerance_or_step_limit_is_an_error():
    transitions, initial, features = process(0)
    problem = matching(kc.Market.from_mdp(transitions, initial, 6), kc.table(features, "y x k"))
    for arguments in ({"tol": 1e-30}, {"max_steps": 1}):
        with pytest.raises(kc.ConvergenceError):
            kc.solve(problem, **arguments)


@pytest.mark.parametrize("method", EXACT)
def test_cash_too_small_to_store_still_covers_an_unbacked_outcome(method):
    market = kc.Market(3, odds=2.8)
    solution = kc.solve(kc.Problem(market, market.mean([-1000, 0, 1]) >= 0.8), method)
    close(solution.growth, math.log(2.8) + 0.8 * math.log(0.8) + 0.2 * math.log(0.2), 1e-9)


def test_a_probability_that_rounds_past_one_is_one():
    high = DIE.prob(lambda x: x == 6, given=lambda x: x > 0)
    assert kc.solve(kc.Problem(DIE, high >= 1 + 2.3e-16)).bet()[6] == 1
