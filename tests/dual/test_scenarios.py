"""One bet on many scenarios, solved for the holdings and the multipliers together."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.dual.scenarios import at_once
from tests.benchmarks.waits import days
from tests.support import close, laid_out, seeds

LIMITS = [{}, {"max_stake": 0.3}, {"cash": False}, {"leverage": 2, "min_stake": -0.3}]


def portfolio(seed, kind, radius=None, horizon=1):
    """Give one with twin assets and a bond, whose mean is known without being told."""
    rng = np.random.default_rng(seed)
    returns = np.exp(0.02 * (rng.standard_t(5, (100, 3)) + rng.uniform(0.1, 0.4, 3)))
    returns = np.c_[returns, returns[:, 0], np.ones(100)]
    market = kc.Market(100, None, horizon, payoffs=kc.table(returns, "x asset"), **LIMITS[seed % 4])
    means, centre = market.mean(kc.table(returns, "x k")), returns.mean(axis=0)
    error = returns.std(axis=0) / 20
    known = {
        "between": [means.between(centre - error, centre + error)],
        "at least": [means >= centre - error],
        "equal": [means == centre],
        "nothing": [],
    }[kind]
    return kc.Problem(market, known + ([market.divergence(0.01) <= radius] if radius else []))


@pytest.mark.parametrize(
    ("kind", "radius"),
    [("between", None), ("at least", 0.05), ("equal", 1), ("nothing", 1e-9), ("nothing", 20)],
)
@pytest.mark.parametrize("seed", seeds(2, 16))
def test_it_is_certified_and_agrees_with_the_climb(seed, kind, radius):
    problem = portfolio(seed, kind, radius)
    answer = at_once(laid_out(problem))
    assert answer.error <= 1e-10
    close(answer.certificate.lower, kc.solve(problem, max_steps=500).growth, 1e-9)
    assert kind == "nothing" or answer.theta[4] == 0


@pytest.mark.parametrize("horizon", [252, math.inf])
def test_it_serves_rounds_that_are_all_alike(horizon):
    solution = kc.solve(portfolio(0, "between", 0.01, horizon))
    assert not solution.stats.trace
    close(solution.growth_rate, kc.solve(portfolio(0, "between", 0.01)).growth)


def test_what_it_cannot_certify_is_left_to_the_climb(monkeypatch):
    problem = portfolio(0, "between")
    right = kc.solve(problem).growth
    monkeypatch.setattr("kelly_cvx.dual.scenarios._MAX_STEPS", 6)
    close(kc.solve(problem).growth, right, 1e-9)


def test_bounds_that_no_law_meets_are_still_explained():
    market = portfolio(0, "nothing").market
    problem = kc.Problem(market, market.mean(np.arange(100)) >= 100)
    assert at_once(laid_out(problem)) is None
    with pytest.raises(kc.InfeasibleError, match="99"):
        kc.solve(problem)


def test_a_portfolio_in_each_of_many_rounds_takes_the_conic_form():
    def method(horizon, axes):
        moves = kc.table([[0.7, 0.3], [0.1, 0.9]], axes)
        payoffs = kc.table([[1.9, 0.2], [0, 1.7]], "x asset")
        market = kc.Market(2, 2, horizon, None, moves, 0.5, payoffs=payoffs)
        return kc.solve(kc.Problem(market, market.prob([1, 0]) >= 0.6)).stats.method

    assert method(20, "x y_next") == "occupancy"
    assert method(2, "x y_next") == method(20, "y y_next") == "dual"


@pytest.mark.parametrize("radius", [None, 3])
def test_a_thousand_days_of_twenty_assets(radius):
    returns, lower, upper = days(20, 2027)
    market = kc.Market(1000, payoffs=kc.table(returns, "x asset"), max_stake=0.2)
    known = [market.mean(kc.table(returns, "x k")).between(lower, upper)]
    known += [market.divergence(1e-3) <= radius] if radius else []
    answer = at_once(laid_out(kc.Problem(market, known)))
    assert answer.error <= 1e-10
    means = answer.mass.law[0][:, 0] @ returns
    slack = (means > lower + 1e-6) & (means < upper - 1e-6)
    assert slack.any()
    assert not answer.theta[:20][slack].any()


@pytest.mark.parametrize(
    "know",
    [
        lambda market: market.mean(kc.table(np.eye(100)[:, :2], "x k")).within([0.01, 0.01], 1e-3),
        lambda market: market.transport(0.01) <= 0.01,
        lambda market: market.divergence(0.01) <= 0,
        lambda market: market.divergence(np.arange(100) / 4950) <= 0.01,
    ],
)
def test_other_knowledge_is_not_attempted(know):
    market = portfolio(0, "nothing").market
    assert at_once(laid_out(kc.Problem(market, know(market)))) is None


def test_leverage_under_which_even_holdings_would_be_ruined():
    returns = np.r_[0, np.linspace(0.9, 1.4, 99)]
    market = kc.Market(100, payoffs=kc.table(returns[:, None], "x asset"), leverage=5)
    solution = kc.solve(kc.Problem(market, market.divergence(0.01) <= 1e-3))
    assert 0 < solution.bet().stakes[0] < 1


@pytest.mark.parametrize("horizon", [1, 252])
def test_knowledge_that_says_nothing(horizon):
    market = portfolio(0, "nothing", horizon=horizon).market
    close(kc.solve(kc.Problem(market, market.prob(np.zeros(100)) == 0)).growth, 0)


def test_a_singular_step_ends_the_attempt(monkeypatch):
    def singular(*_):
        raise np.linalg.LinAlgError

    problem = portfolio(0, "between")
    right = kc.solve(problem).growth
    monkeypatch.setattr("kelly_cvx.dual.scenarios._Program._newton_step", singular)
    close(kc.solve(problem).growth, right, 1e-9)


@pytest.mark.parametrize("method", ["dual", "occupancy"])
def test_short_sales_on_many_scenarios(method):
    returns = np.exp(np.random.default_rng(1).normal(0.001, 0.02, (250, 5)))
    market = kc.Market(250, payoffs=kc.table(returns, "x asset"), min_stake=-1)
    problem = kc.Problem(market, market.mean(returns[:, 0]) == returns[:, 0].mean())
    close(kc.solve(problem, method).growth, 4.890964e-6, 1e-9)


@pytest.mark.parametrize("scenarios", [50, 400])
def test_exactly_no_edge_is_exactly_no_stake(scenarios):
    returns = np.exp(np.random.default_rng(0).normal(0, 0.02, (scenarios, 2)))
    returns /= returns.mean(axis=0)
    market = kc.Market(scenarios, payoffs=kc.table(returns, "x asset"))
    solution = kc.solve(kc.Problem(market, market.mean(returns[:, 0]) == 1))
    assert solution.growth == 0
    assert not solution.bet().stakes.any()
