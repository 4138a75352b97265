"""Payoff matrices."""

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import EXACT, close, first, forecast, matching, seeds, weather


@pytest.mark.parametrize("assets", first(1, [800, 1500]))
def test_many_assets_that_differ_only_in_price(assets):
    odds = np.linspace(1.5, 2, assets)
    bet = kc.kelly([0.6, 0.4], payoffs=kc.table([odds, 0 * odds], "x asset"))
    close(bet.stakes, 0.2 * (odds == 2))


@pytest.mark.parametrize("method", ["primal", "occupancy"])
def test_odds_are_a_diagonal_payoff_matrix(method):
    odds = np.array([[1.3, 3.7], [3.1, 1.35]])
    matrix = kc.table(odds[:, :, None] * np.eye(2), "x_prev x asset")
    by_odds = kc.solve(forecast(odds=kc.table(odds, "x_prev x")), "dual")
    close(kc.solve(forecast(odds=None, payoffs=matrix), method).growth, by_odds.growth, 1e-9)


@pytest.mark.parametrize("seed", seeds(2, 100))
def test_random_payoff_matrices(seed):
    rng = np.random.default_rng(seed)
    payoffs = rng.lognormal(0, 0.5, (3, 4, rng.integers(1, 6))) * (
        rng.random((3, 4, 1)) < 0.8 + seed % 2
    )
    dynamics = kc.table(rng.dirichlet(np.ones(3), 4), "x y_next")
    market = weather(
        2,
        outcomes=4,
        previous=None,
        odds=None,
        payoffs=kc.table(payoffs, "y x asset"),
        dynamics=dynamics,
        cash=seed % 4 != 1,
    )
    statistic = market.mean(kc.table(rng.normal(size=(3, 4, 4)), "y x k"))
    centre = kc.expected(statistic, kc.table(rng.dirichlet(np.ones(4), 3), "y x"))
    problem = kc.Problem(market, statistic.between(centre - 0.02, centre + 0.02))
    solutions = [kc.solve(problem, method) for method in EXACT]
    for solution in solutions:
        close(solution.growth, solutions[0].stats.conic_growth, 1e-6)
        close(kc.worst_case(problem, solution.strategy).growth, solutions[0].growth, 1e-8)


@pytest.mark.parametrize("seed", seeds(0, 30))
def test_payoffs_over_many_rounds_with_near_ties_at_every_scale(seed):
    rng = np.random.default_rng(seed)
    payoffs = kc.table(rng.choice([0, 0, 0.5, 1, 1.9, 3], (3, 4, 1)), "y x asset")
    moves = kc.table(rng.dirichlet(np.ones(3), (3, 4)), "y x y_next")
    market = kc.Market(4, 3, 30, payoffs=payoffs, dynamics=moves, initial=1 / 3)
    problem = matching(market, kc.table(np.eye(4), "x k"), seed)
    solution = kc.solve(problem, "occupancy")
    close(solution.growth, solution.stats.conic_growth, 1e-5)
    close(solution.growth, kc.solve(problem, "dual").growth, 3e-8)
