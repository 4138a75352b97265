"""Seeded properties that every answer has."""

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import EXACT, close, forecast, weather


def build(seed, outcomes=(0, 1, 2), signals=(0, 1), scale=1.0, shift=0.0, nudge=(0, 0, 0, 0)):
    """Build one problem, whatever the order of its labels or the units of its features."""
    rng = np.random.default_rng(seed)
    prices, moves = rng.dirichlet([4] * 3, 2), rng.dirichlet([2] * 2, (2, 3))
    f, g = rng.normal(size=(2, 2, 3))
    market = kc.Market(
        outcomes,
        signals,
        3,
        odds=lambda y, x: 1 / prices[y, x],
        dynamics=lambda y, x, y_next: moves[y, x, y_next],
        initial={0: 0.3, 1: 0.7},
        discount=0.9,
    )
    law = kc.table(rng.dirichlet([3] * 3, 2)[list(signals)][:, list(outcomes)], "y x")
    statistics = [
        market.total(lambda y, x: scale * (f[y, x] + shift)),
        market.mean(lambda y, x: g[y, x]),
        market.prob(lambda x: x == 0, given=lambda y: y == 1),
        market.expect(lambda x: x == 2, at=1),
    ]
    a, b, c, d = (kc.expected(s, law) + step for s, step in zip(statistics, nudge))
    known = [statistics[0] == a, statistics[1] >= b, statistics[2].between(c - 0.01, c + 0.01)]
    return kc.Problem(market, [*known, statistics[3] <= d])


def stakes(solution):
    return [[solution.bet(t=t, y=y)[x] for x in range(3)] for t in range(3) for y in range(2)]


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("seed", range(4))
def test_labels_and_units_change_nothing(seed, method):
    plain = kc.solve(build(seed), method)
    for changes in (
        {"outcomes": (2, 0, 1), "signals": (1, 0)},
        {"scale": 1e6},
        {"scale": -1e-6},
        {"shift": 1e4},
    ):
        other = kc.solve(build(seed, **changes), method)
        close(other.growth, plain.growth, 1e-9)
        close(stakes(other), stakes(plain), 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_knowing_more_never_lowers_growth(seed):
    problem = kc.catalog.random(seed, margin=0.05 * (seed % 2))
    known = problem.constraints
    growth = [kc.solve(kc.Problem(problem.market, known[:n])).growth for n in range(len(known) + 1)]
    assert np.diff(growth).min() > -1e-9


@pytest.mark.parametrize("method", EXACT)
def test_knowing_nothing_at_fair_odds_means_betting_the_odds(method):
    solution = kc.solve(kc.Problem(weather()), method)
    close(solution.growth, 0, 1e-14)
    close(solution.bet(t=2, y="clear", x_prev="wet").stakes, [0.3, 0.7])


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("seed", range(4))
def test_multipliers_are_derivatives(seed, method):
    slopes = [
        (kc.solve(build(seed, nudge=step)).growth - kc.solve(build(seed, nudge=-step)).growth)
        / 2e-6
        for step in 1e-6 * np.eye(4)
    ]
    close(kc.solve(build(seed), method).multipliers, slopes, 1e-6)


@pytest.mark.parametrize("form", ["primal", "occupancy"])
@pytest.mark.parametrize("seed", range(3))
def test_the_conic_duals_have_the_right_signs(seed, form):
    trace = kc.solve(build(seed), form).stats.trace
    close(trace[0].theta, trace[-1].theta, 1e-2)


@pytest.mark.parametrize("seed", range(12))
def test_perturbed_bets_do_worse(seed):
    problem, rng = build(seed), np.random.default_rng(seed)
    solution = kc.solve(problem)
    moved = np.reshape(stakes(solution), (3, 2, 3)) * np.exp(0.01 * rng.normal(size=(3, 2, 3)))
    worst = kc.worst_case(problem, kc.table(moved / moved.sum(axis=2, keepdims=True), "t y x"))
    assert worst.growth < solution.growth - 1e-6


@pytest.mark.parametrize("method", EXACT)
def test_dual_function(method):
    problem = build(1)
    theta = np.array([0.3, 0.2, -0.4, -0.1])
    here, reference = kc.dual_function(problem, theta, method), kc.dual_function(problem, theta)
    slopes = [
        (kc.dual_function(problem, theta + h).value - kc.dual_function(problem, theta - h).value)
        / 2e-6
        for h in 1e-6 * np.eye(4)
    ]
    close(here.gradient, slopes, 1e-7)
    close(here.value, reference.value, 1e-12)
    assert here.value < kc.solve(problem).growth
    if method != "dual":
        close(here.stats.conic_growth, here.value, 1e-6)
    assert kc.dual_function(problem, [0, -1, 0, 0], method).value == -np.inf


def test_v_and_q_are_those_of_theorem_5_in_the_users_units():
    market = weather(discount=0.8)
    f = np.array([[5.0, 7.0], [6.0, 5.5], [8.0, 5.0]])
    solution = kc.solve(kc.Problem(market, market.mean(kc.table(f, "y x")) == 6))
    theta = solution.multipliers[0] / (1 + 0.8 + 0.64)
    prices, moves = (
        np.array([[0.75, 0.25], [0.3, 0.7]]),
        np.array([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4]]),
    )
    v = np.zeros((2, 3))
    for t in (2, 1, 0):
        q = theta * f + 0.8 * (moves * v).sum(axis=1)
        v = np.log((prices[:, None] * np.exp(q)).sum(axis=2))
        close(solution.V[t], v)
        close(solution.Q[t], [q, q])
    assert np.shape(solution.Q) == (3, 2, 3, 2)


def test_the_oracle_answers_by_state_too():
    oracle, dual = kc.solve(forecast(), "primal"), kc.solve(forecast())
    close(
        oracle.bet(t=-1, y="cloudy", x_prev="wet").stakes,
        dual.bet(t=2, y="cloudy", x_prev="wet").stakes,
    )
    close(oracle.V[1][0, 1, 2], dual.V[1][1, 2])
    with pytest.raises(kc.ModelError, match="more of the past"):
        oracle.bet(t=2, y="cloudy")
