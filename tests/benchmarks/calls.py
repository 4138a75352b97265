"""Every other public call, at a usual size and at ten times that, and the stated large models."""

import math

import numpy as np

import kelly_cvx as kc
from tests.benchmarks import rivals, workloads
from tests.events.books import FEATURES, events_of, season
from tests.support import forecast


def _sequential(times, seed):
    work = workloads.dense(10 * times, 3, 30, 4, seed)
    problem = rivals.problem_of(work)
    return work, problem, kc.solve(problem)


def market(times, seed):
    moves = workloads.dense(100 * times, 4, 1, 1, seed).transitions.reshape(100 * times, 4, -1)
    return lambda: kc.Market.from_mdp(moves, 1 / len(moves), 100)


def problem_with_functions(times, seed):
    market = kc.Market(4, 100 * times, 50, 4, 1 / (100 * times), 1 / (100 * times), 0)

    def build():
        means = [market.mean(lambda x, y, x_prev, k=k: (x + y + x_prev) % 7 == k) for k in range(5)]
        return kc.Problem(market, [mean >= 0.1 for mean in means])

    return build


def worst_case(times, seed):
    _, problem, solution = _sequential(times, seed)
    half = solution.strategy.scaled(0.5)
    return lambda: kc.worst_case(problem, half)


def check(times, seed):
    _, problem, solution = _sequential(times, seed)
    return lambda: kc.check(problem, solution)


def check_solver(times, seed):
    from tests.testing.planted import solver

    def run():
        kc.testing.suite.solved.cache_clear()
        return kc.testing.check_solver(solver("noncausal"), "fit" if times > 1 else "policy")

    return run


def simulate(times, seed):
    solution = kc.solve(forecast(365))
    return lambda: kc.simulate(
        solution.problem.market, solution.adversary, solution, paths=1000 * times, rng=seed
    )


def estimate(times, seed):
    solution = kc.solve(forecast(1000))
    market = solution.problem.market
    paths = kc.simulate(market, solution.adversary, solution, paths=10 * times, rng=seed)
    return lambda: kc.estimate(market, lambda x: x == "wet", xs=paths.outcomes, ys=paths.signals)


def fit(times, seed):
    frame = season(3800 * times, seed, edge=0.4, margin=(0.03, 0.07))[0]
    return lambda: kc.fit(events_of(frame), FEATURES)


def backtest(times, seed):
    frame = season(380 * times, seed, edge=0.4, margin=(0.03, 0.07))[0]
    return lambda: kc.backtest(events_of(frame, group="day"), FEATURES)


def policy_bet(times, seed):
    policy = kc.fit(events_of(season(3800 * times, seed, edge=0.4)[0]), FEATURES)
    return lambda: policy.bet([2.1, 3.4, 3.6], tip="H", derby=False)


def bet(times, seed):
    solution = _sequential(times, seed)[2]
    return lambda: solution.bet(t=7, y=3)


def kelly(times, seed):
    law, prices = np.random.default_rng(seed).dirichlet(np.ones(3 * times), 2)
    return lambda: kc.kelly(law, 1 / (0.95 * prices + 0.1 / len(law)))


def to_frame(times, seed):
    return kc.solve(forecast(365 * times)).strategy.to_frame


CALLS = {
    "Market.from_mdp, 100 states": market,
    "Problem, 5 functions of 1,600 cells": problem_with_functions,
    "worst_case, 10 states, T=30": worst_case,
    "check, 10 states, T=30": check,
    "check_solver (policy, then fit)": check_solver,
    "simulate, 1,000 paths, T=365": simulate,
    "estimate, 10,000 rounds": estimate,
    "fit, 3,800 events": fit,
    "backtest, 380 events": backtest,
    "Policy.bet": policy_bet,
    "Solution.bet": bet,
    "kelly, 3 outcomes": kelly,
    "to_frame, T=365": to_frame,
}


def horizon(rounds, seed):
    work = workloads.dense(20, 3, 1000, 4, seed)
    moves, features = work.transitions.reshape(20, 3, 20), kc.table(work.features, "y k")

    def solve():
        market = kc.Market.from_mdp(moves, work.initial, rounds)
        return kc.solve(
            kc.Problem(market, market.mean(features) == work.targets / 1000)
        ).certificate.residual

    return solve


def wide(side, components, horizon, seed):
    return rivals.ours(workloads.grid(side, horizon, components, seed))


def changing_odds(feedback, seed):
    rng = np.random.default_rng(seed)
    odds = kc.table(1 / rng.dirichlet([5, 5], 100_000), "t x")
    moves = kc.table(
        rng.dirichlet([2] * 3, (3, 2) if feedback else 3), "y x y_next" if feedback else "y y_next"
    )

    def solve():
        market = kc.Market(2, 3, 100_000, odds, moves, 1 / 3)
        known = [
            market.prob(lambda x: x == 1, given=lambda y, k=k: y == k) >= 0.55 for k in range(2)
        ]
        return kc.solve(kc.Problem(market, known)).certificate.residual

    return solve


LARGE = {
    "20 states, T=1e3": (horizon, 1000),
    "20 states, T=1e9": (horizon, 10**9),
    "20 states, long-run rate": (horizon, math.inf),
    "grid of 100,489 signals, T=100, 8 features": (wide, 317, 8, 100),
    "grid of 4,096 signals, T=50, one-hot": (wide, 64, 0, 50),
    "new odds each round, T=1e5": (changing_odds, False),
    "the same, with feedback": (changing_odds, True),
}
