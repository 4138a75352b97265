"""Every other public call, at a usual size and at ten times that, and the stated large models."""

import math
from functools import partial

import numpy as np

import kelly_cvx as kc
from tests.benchmarks import rivals, workloads
from tests.events.books import FEATURES, events_of, season
from tests.support import forecast


def _sequence(times, margin, seed):
    """Give a problem of 30 rounds, with 3 outcomes and 10 signals, and a law that meets it."""
    rng, signals = np.random.default_rng(seed), 10 * times
    odds = kc.table(1 / rng.dirichlet([9] * 3, signals) / (1 + margin), "y x")
    moves = kc.table(rng.dirichlet([0.3] * signals, (signals, 3)), "y x y_next")
    market = kc.Market(3, signals, 30, odds, moves, 1 / signals)
    tilt = rng.normal(size=(signals, 3, 4))
    law = np.exp(tilt.sum(axis=2) / 4) / odds.array
    law = kc.table(law / law.sum(axis=1, keepdims=True), "y x")
    means = market.mean(kc.table(tilt, "y x k"))
    return kc.Problem(market, means == kc.expected(means, law)), law


def solving(method):
    def prepare(*size):
        problem, _ = _sequence(*size)
        return lambda: kc.solve(problem, method)

    return prepare


def near_a_model(distance):
    def prepare(*size):
        problem, law = _sequence(*size)
        near = kc.Problem(problem.market, getattr(problem.market, distance)(law) <= 0.02)
        return lambda: kc.solve(near)

    return prepare


def uncertain_signals(times, margin, seed):
    moves = np.random.default_rng(seed).dirichlet([2] * 3, 2)
    within = kc.interval(kc.table(0.9 * moves, "x y_next"), kc.table(1.1 * moves, "x y_next"))
    market = kc.Market(2, 3, 10 * times, 2 / (1 + margin), within, 1 / 3)
    return lambda: kc.solve(kc.Problem(market, market.mean(lambda x, y: x * y) >= 0.7))


def of_a_solution(call):
    """Time ``call(problem, solution, half Kelly, a law)``."""

    def prepare(*size):
        problem, law = _sequence(*size)
        solution = kc.solve(problem)
        return partial(call, problem, solution, solution.strategy.scaled(0.5), law)

    return prepare


def _forecast(horizon, margin):
    return kc.solve(forecast(horizon, odds=2 / (1 + margin)))


def simulate(times, margin, seed):
    solution = _forecast(365, margin)
    market = solution.problem.market
    return lambda: kc.simulate(market, solution.adversary, solution, paths=1000 * times, rng=seed)


def to_frame(times, margin, seed):
    return _forecast(365 * times, margin).strategy.to_frame


def kelly(times, margin, seed, **options):
    law, prices = np.random.default_rng(seed).dirichlet(np.full(3 * times, 9), 2)
    return lambda: kc.kelly(law, 1 / prices / (1 + margin), **options)


def slate(times, margin, seed):
    rng = np.random.default_rng(seed)
    prices = rng.dirichlet([7, 5, 5], 30 * times)
    law = prices * np.exp(rng.normal(0, 0.08, prices.shape))
    return lambda: kc.slate(law / law.sum(axis=1, keepdims=True), 1 / prices / (1 + margin))


def slate_with_pushes(times, margin, seed):
    rng = np.random.default_rng(seed)
    prices = rng.dirichlet([7, 5, 5], 30 * times)
    law = prices * np.exp(rng.normal(0, 0.08, prices.shape))
    fair = [[[1 / win, (win + loss) / win], [0, 1], [0, 0]] for win, _, loss in prices]
    payoffs = [kc.table(np.divide(returns, 1 + margin), "x asset") for returns in fair]
    return lambda: kc.slate(law / law.sum(axis=1, keepdims=True), payoffs=payoffs)


def fit(times, margin, seed):
    frame = season(3800 * times, seed, 0.4, margin)[0]
    return lambda: kc.fit(events_of(frame), FEATURES)


def backtest(times, margin, seed):
    frame = season(380 * times, seed, 0.4, margin)[0]
    return lambda: kc.backtest(events_of(frame, group="day"), FEATURES)


def policy_stakes(times, margin, seed):
    policy = kc.fit(events_of(season(3800, seed, 0.4, margin)[0]), FEATURES)
    return partial(
        policy.stakes, season(10 * times, seed + 1, 0.4, margin)[0].drop(columns="result")
    )


def policy_bet(times, margin, seed):
    policy = kc.fit(events_of(season(3800 * times, seed, 0.4, margin)[0]), FEATURES)
    return lambda: policy.bet(np.array([2.2, 3.4, 3.98]) / (1 + margin), tip="H", derby=False)


def implied(times, margin, seed):
    odds = season(3800 * times, seed, 0, margin)[0][["home", "draw", "away"]]
    return lambda: kc.implied_probabilities(odds, "power")


WITH_A_BOOK = {
    "solve by the dual, 10 signals, T=30": solving("dual"),
    "the same by occupancy": solving("occupancy"),
    "the same near a model, in divergence": near_a_model("divergence"),
    "the same in total variation": near_a_model("transport"),
    "worst_case of half Kelly there": of_a_solution(lambda p, s, half, law: kc.worst_case(p, half)),
    "check": of_a_solution(lambda p, s, half, law: kc.check(p, s)),
    "dual_function": of_a_solution(lambda p, s, half, law: kc.dual_function(p, s.multipliers)),
    "best_response": of_a_solution(lambda p, s, half, law: kc.best_response(p.market, law)),
    "growth": of_a_solution(lambda p, s, half, law: kc.growth(p.market, law, half)),
    "Solution.bet": of_a_solution(lambda p, s, half, law: s.bet(t=7, y=3)),
    "solve with uncertain signals, T=10": uncertain_signals,
    "simulate, 1,000 paths, T=365": simulate,
    "to_frame, T=365": to_frame,
    "kelly, 3 outcomes": kelly,
    "the same with a cap": partial(kelly, max_stake=0.02),
    "the same with a drawdown limit": partial(kelly, drawdown=(0.7, 0.1)),
    "slate, 30 matches": slate,
    "the same by payoffs, with pushes": slate_with_pushes,
    "implied_probabilities, 3,800 events": implied,
    "fit, 3,800 events": fit,
    "backtest, 380 events": backtest,
    "Policy.stakes, 10 events": policy_stakes,
    "Policy.bet, after 3,800 events": policy_bet,
}


def with_a_book(name, *size):
    return WITH_A_BOOK[name](*size)


def market(times, seed):
    moves = workloads.dense(100 * times, 4, 1, 1, seed).transitions.reshape(100 * times, 4, -1)
    return lambda: kc.Market.from_mdp(moves, 1 / len(moves), 100)


def problem_with_functions(times, seed):
    market = kc.Market(4, 100 * times, 50, 4, 1 / (100 * times), 1 / (100 * times), 0)

    def build():
        means = [market.mean(lambda x, y, x_prev, k=k: (x + y + x_prev) % 7 == k) for k in range(5)]
        return kc.Problem(market, [mean >= 0.1 for mean in means])

    return build


def check_solver(times, seed):
    from tests.testing.planted import solver

    def run():
        kc.testing.suite.solved.cache_clear()
        return kc.testing.check_solver(solver("noncausal"), "fit" if times > 1 else "policy")

    return run


def _record(times, seed):
    solution = kc.solve(forecast(1000))
    market = solution.problem.market
    paths = kc.simulate(market, solution.adversary, solution, paths=10 * times, rng=seed)
    return market, {"xs": paths.outcomes, "ys": paths.signals}


def estimate(times, seed):
    market, record = _record(times, seed)
    return lambda: kc.estimate(market, lambda x: x == "wet", **record)


def estimate_dynamics(times, seed):
    market, record = _record(times, seed)
    return lambda: kc.estimate_dynamics(market.outcomes, market.signals, **record)


def _grid(times, seed):
    work = workloads.grid(round(10 * times**0.5), 50, 8, seed)
    return rivals.problem_of(work).market, kc.table(work.reward, "y"), work.features


def plan(times, seed):
    market, reward, _ = _grid(times, seed)
    return lambda: kc.plan(market, reward)


def learn(times, seed):
    market, reward, features = _grid(times, seed)
    expert = kc.plan(market, reward)
    paths = kc.simulate(market, expert.law, expert.strategy, paths=200, rng=seed)
    return lambda: kc.learn(market, kc.table(features, "y k"), xs=paths.outcomes, ys=paths.signals)


def information(times, seed):
    solution = kc.solve(forecast(8 + round(math.log2(times))))
    return lambda: kc.directed_information(solution.problem.market, solution.adversary)


WITHOUT_A_BOOK = {
    "Market.from_mdp, 100 states": market,
    "Problem, 5 functions of 1,600 cells": problem_with_functions,
    "check_solver (policy, then fit)": check_solver,
    "estimate, 10,000 rounds": estimate,
    "estimate_dynamics, 10,000 rounds": estimate_dynamics,
    "plan, 100 states, T=50": plan,
    "learn there, from 200 paths": learn,
    "directed_information, 256 sequences": information,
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


def changing_odds(seed):
    rng = np.random.default_rng(seed)
    odds = kc.table(1 / rng.dirichlet([5, 5], 100_000), "t x")
    moves = kc.table(rng.dirichlet([2] * 3, (3, 2)), "y x y_next")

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
    "new odds each round, with feedback, T=1e5": (changing_odds,),
}
