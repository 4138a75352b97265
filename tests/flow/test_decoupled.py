"""Signals that ignore the outcomes: all the rounds are solved as one."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import close, seeds, unfolded


def tipster(horizon, stay, odds=1.9):
    moves = kc.table([[stay, 1 - stay], [1 - stay, stay]], "y y_next")
    market = kc.Market(2, 2, horizon, odds, moves, [1, 0])
    return kc.Problem(market, market.prob(lambda x, y: x == y) >= 0.6)


@pytest.mark.parametrize("horizon", [10**6, 10**9])
@pytest.mark.parametrize("stay", [0, 0.998, 1 - 1e-13, 1])
def test_the_signals_need_not_mix(stay, horizon):
    problem, once = tipster(horizon, stay), kc.kelly([0.6, 0.4], [1.9, 1.9])
    solution, rate = kc.solve(problem), np.log(once.payouts) @ [0.6, 0.4]
    close(solution.growth_rate, rate)
    close(solution.bet(t=horizon // 2, y=0).stakes, once.stakes, 1e-8)
    half = solution.strategy.scaled(0.5)
    halved = np.log((1 + once.payouts) / 2) @ [0.6, 0.4]
    close(kc.worst_case(problem, half).growth_rate, halved, 1e-8)
    close(kc.growth(problem.market, solution.adversary, half, per_round=True), halved, 1e-8)


@pytest.mark.parametrize("discount", [1, 0.999])
def test_the_visits_of_a_slow_chain_are_exact(discount):
    leak, horizon = 1e-4, 50_000
    moves = kc.table([[1 - leak, leak], [0, 1]], "y y_next")
    market = kc.Market(2, 2, horizon, 2, moves, [1, 0], discount=discount)
    stays = discount * (1 - leak)
    visits = kc.expected(market.total(lambda y: y == 0), 0.5)
    close(visits / ((1 - stays**horizon) / (1 - stays)), 1, 1e-11)


def exogenous(seed, horizon):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet([0.5] * 3, 3)
    odds = 1 / rng.dirichlet([4] * 2, 3) / (1 + 0.05 * (seed % 2))
    dynamics = kc.table(moves, "y y_next")
    discount = 0.97 if seed % 3 == 2 else 1
    market = kc.Market(2, 3, horizon, kc.table(odds, "y x"), dynamics, [1, 0, 0], discount=discount)
    known = [market.mean(kc.table(rng.normal(size=(3, 2)), "y x")), market.prob([1, 0], at=-1)]
    law = kc.table(rng.dirichlet([1] * 2, 3), "y x")
    return kc.Problem(market, [s == kc.expected(s, law) for s in known[: 1 + seed // 2 % 2]])


@pytest.mark.parametrize("horizon", [5, 90])
@pytest.mark.parametrize("seed", seeds(4, 24))
def test_one_round_equals_the_recursion(seed, horizon, monkeypatch):
    quick = kc.solve(exogenous(seed, horizon))
    assert len(quick.strategy.compiled.witness.instance.flow) == 1
    monkeypatch.setattr("kelly_cvx.flow.layouts.Layouts.decoupled", lambda *_: None)
    full = kc.solve(unfolded(exogenous(seed, horizon)))
    close(quick.growth, full.growth, 1e-8)
    close(quick.strategy.to_frame(), full.strategy.to_frame(), 1e-7)
    close(quick.Q, full.Q, 1e-6)


def test_an_outcome_that_is_ruled_out_under_one_signal():
    market = tipster(10**9, 0).market
    solution = kc.solve(kc.Problem(market, market.prob(lambda x, y: x == y == 1) == 0))
    close(solution.growth_rate, math.log(1.9) / 2)
    close(solution.bet(t=1, y=1).stakes, [1, 0])


@pytest.mark.parametrize("horizon", [10_000, 10**9, math.inf])
def test_a_push_at_any_horizon(horizon):
    def solve(horizon):
        market = kc.Market(3, None, horizon, payoffs=kc.table([[1.95], [1], [0]], "x asset"))
        return kc.solve(kc.Problem(market, market.mean([1, 0, -1]) >= 0.1))

    close(solve(horizon).growth_rate, solve(1).growth)


@pytest.mark.parametrize("feedback", ["x y_next", "y y_next"])
def test_a_constraint_for_each_round(feedback):
    bounds = np.random.default_rng(0).uniform(0.4, 0.7, 30)
    moves = kc.table([[0.7, 0.3], [0.1, 0.9]], feedback)
    market = kc.Market(2, 2, 30, kc.table([[1.9, 1.9], [1.7, 2.15]], "y x"), moves, 0.5)
    chances = [market.prob([0, 1], at=t) for t in range(30)]
    problem = kc.Problem(market, [chance >= bound for chance, bound in zip(chances, bounds)])
    solution = kc.solve(problem)
    close(solution.growth, kc.solve(problem, "occupancy").growth, 1e-8)
    close(solution.moments, [kc.expected(chance, solution.adversary) for chance in chances])
