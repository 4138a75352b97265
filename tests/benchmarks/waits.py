"""Work that lies beside the other tables, each with what it is measured against."""

import math
from functools import partial

import cvxpy as cp
import numpy as np

import kelly_cvx as kc


def rain(horizon, odds=(1.6, 2.4)):
    """Give the README's problem."""
    moves = kc.table([[0.7, 0.3], [0.1, 0.9]], "x y_next")
    market = kc.Market(2, 2, horizon, odds, moves, [0.5, 0.5])
    return kc.Problem(market, market.prob(lambda x: x == 1, given=lambda y: y == 1) >= 0.7)


def solving(build, *arguments, method="auto"):
    return lambda: kc.solve(build(*arguments), method).certificate.residual


def checking(horizon):
    solution = kc.solve(rain(horizon))
    return lambda: kc.check(solution.problem, solution)


def days(assets, seed):
    rng = np.random.default_rng(seed)
    returns = 0.01 * (rng.standard_t(5, (1000, assets)) + rng.standard_t(5, (1000, 1)))
    returns = np.exp(returns + rng.uniform(0, 2e-3, assets))
    error = returns.std(axis=0) / 1000**0.5
    return returns, returns.mean(axis=0) - error, returns.mean(axis=0) + error


def portfolio(assets, radius, seed):
    returns, lower, upper = days(assets, seed)

    def build():
        market = kc.Market(1000, payoffs=kc.table(returns, "x asset"))
        known = [market.mean(kc.table(returns, "x k")).between(lower, upper)]
        return kc.Problem(market, known + ([market.divergence(1e-3) <= radius] if radius else []))

    return solving(build)


def portfolio_in_cvxpy(assets, radius, seed):
    returns, lower, upper = days(assets, seed)

    def solve():
        stakes, theta, V = cp.Variable(assets, nonneg=True), cp.Variable(assets), cp.Variable()
        Q = (returns - 1) @ theta - cp.log(1 + (returns - 1) @ stakes)
        growth = ((lower + upper) / 2 - 1) @ theta - (upper - lower) / 2 @ cp.abs(theta) - V
        rows = [V >= Q]
        if radius:
            weight, bound, terms = cp.Variable(), cp.Variable(1000), cp.Variable(1000)
            cones = cp.ExpCone(bound - V, weight * np.ones(1000), terms)
            rows, growth = [bound >= Q, cones, cp.mean(terms) <= weight], growth - weight * radius
        try:
            cp.Problem(cp.Maximize(growth), [*rows, cp.sum(stakes) <= 1]).solve("CLARABEL")
        except cp.SolverError:  # it has then taken at least this long
            return

    return solve


def new_odds(as_signals, seed):
    rng = np.random.default_rng(seed)
    odds, moves = 1 / rng.dirichlet([5, 5], 100_000), rng.dirichlet([2] * 3, 3)
    if as_signals:
        chances = np.linalg.matrix_power(moves, 100)[0]
        signal, odds = np.tile(np.arange(3), 100_000), np.repeat(odds, 3, axis=0)

    def build():
        if as_signals:
            market = kc.Market(2, 300_000, 1, kc.table(odds, "y x"), initial=chances[signal] / 1e5)
        else:
            market = kc.Market(
                2, 3, 100_000, kc.table(odds, "t x"), kc.table(moves, "y y_next"), 1 / 3
            )
        shown = signal if as_signals else np.arange(3)
        return kc.Problem(
            market, [market.prob([0, 1], kc.table(shown == k, "y")) >= 0.55 for k in range(2)]
        )

    return solving(build)


def every_round(feedback, seed):
    bounds = np.random.default_rng(seed).uniform(0.4, 0.7, 365)
    moves = kc.table([[0.7, 0.3], [0.1, 0.9]], "x y_next" if feedback else "y y_next")
    market = kc.Market(2, 2, 365, kc.table([[1.9, 1.9], [1.7, 2.15]], "y x"), moves, 0.5)
    return kc.Problem(market, [market.prob([0, 1], at=t) >= b for t, b in enumerate(bounds)])


def push(horizon):
    market = kc.Market(3, None, horizon, payoffs=kc.table([[1.95], [1], [0]], "x asset"))
    return kc.Problem(market, market.mean([1, 0, -1]) >= 0.1)


def unmixed(stay, horizon):
    moves = kc.table([[stay, 1 - stay], [1 - stay, stay]], "y y_next")
    market = kc.Market(2, 2, horizon, 1.9, moves, [1, 0])
    return kc.Problem(market, market.prob(lambda x, y: x == y) >= 0.6)


def half_kelly(seed):
    rng = np.random.default_rng(seed)
    odds = kc.table(1 / rng.dirichlet([4] * 4, 4), "y x")
    market = kc.Market(4, 4, 10**6, odds, kc.table(np.eye(4), "x y_next"), 1 / 4)
    problem = kc.Problem(market, market.prob(lambda x, y: x == y) >= 0.5)
    half = kc.solve(problem).strategy.scaled(0.5)
    return lambda: kc.worst_case(problem, half).certificate.residual


def cases(seed):
    """Yield a name, a call to prepare, and then what it is measured against, if anything."""
    occupancy, primal = (partial(solving, method=method) for method in ("occupancy", "primal"))
    yield (
        "check, the README's problem at T=7",
        (checking, 7),
        "an occupancy solve",
        (occupancy, rain, 7),
    )
    yield (
        "primal with a margin, T=7",
        (primal, rain, 7),
        "the fair book",
        (primal, rain, 7, (5 / 3, 2.5)),
    )
    for assets in (20, 200):
        for radius, also in ((0, ""), (2e-3, " and a divergence")):
            name, arguments = (
                f"1,000 days × {assets} assets, intervals{also}",
                (assets, radius, seed),
            )
            yield (
                name,
                (portfolio, *arguments),
                "the bettor's program",
                (portfolio_in_cvxpy, *arguments),
            )
    yield "new odds each round, T=1e5", (new_odds, False, seed), "one round", (new_odds, True, seed)
    yield "365 constraints, one a round, with a margin", (solving, every_round, False, seed)
    yield "the same, with feedback", (solving, every_round, True, seed)
    yield "a push, T=1e4", (solving, push, 10_000)
    yield "a push, long-run rate", (solving, push, math.inf)
    yield "signals that alternate, T=1e6", (solving, unmixed, 0, 10**6)
    yield "signals that stay with chance 0.998, T=1e9", (solving, unmixed, 0.998, 10**9)
    yield "worst_case of half Kelly, the signal being the last outcome, T=1e6", (half_kelly, seed)
