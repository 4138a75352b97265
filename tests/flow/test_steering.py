"""Signals whose law is known only between bounds."""

import math
import pickle

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.flow.steering import SignalBounds, Steering
from tests.support import EXACT, close, forecast, weather

MOVES = np.array([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4]])


def within(width):
    return kc.interval(*(kc.table((MOVES + by).clip(0, 1), "x y_next") for by in (-width, width)))


def tipped(horizon, odds=2, **options):
    """Give a coin that is right 90% of the time after a tip, which comes 20% to 40% of the time."""
    moves = kc.interval({"tip": 0.2, "none": 0.6}, {"tip": 0.4, "none": 0.8})
    market = kc.Market(2, ["tip", "none"], horizon, odds, moves, [0.2, 0.8], **options)
    return kc.Problem(market, market.prob(lambda x: x == 1, given=lambda y: y == "tip") >= 0.9)


@pytest.mark.parametrize("odds", [2, 1.9])
@pytest.mark.parametrize(
    ("horizon", "discount", "method"),
    [
        *((3, 1, method) for method in EXACT),
        (10**9, 1, "dual"),
        (math.inf, 1, "dual"),
        (math.inf, 0.9, "occupancy"),
    ],
)
def test_the_adversary_gives_the_fewest_tips(horizon, discount, method, odds):
    problem = tipped(horizon, odds, discount=discount)
    solution = pickle.loads(pickle.dumps(kc.solve(problem, method)))
    after_a_tip = [0.1, 0.9] @ np.log(kc.kelly([0.1, 0.9], odds).payouts)
    close(solution.growth_rate, 0.2 * after_a_tip, 1e-9)
    close(solution.adversary.next_signals(0, "none"), [[0.2, 0.8]] * 2, 1e-8)
    close(
        kc.growth(problem.market, solution.adversary, solution, per_round=True),
        solution.growth_rate,
        1e-9,
    )
    close(kc.worst_case(problem, solution).growth_rate, solution.growth_rate, 1e-8)


@pytest.mark.parametrize("method", EXACT)
def test_bounds_of_no_width_are_known_dynamics(method):
    close(kc.solve(forecast(dynamics=within(0)), method).growth, kc.solve(forecast()).growth)


def test_a_known_law_meets_the_central_dynamics_and_an_adversary_its_own():
    problem = tipped(40)
    market, solution = problem.market, kc.solve(problem)
    for law, share in ((0.5, 0.3), (solution.adversary, 0.2)):
        close(kc.expected(market.prob(lambda y: y == "tip", at=5), law), share, 1e-8)
        paths = kc.simulate(market, law, solution, rng=0)
        close((paths.signals[:, 1:] == "tip").mean(), share, 0.01)
    close(kc.growth(tipped(40).market, solution.adversary, solution), solution.growth, 1e-8)
    close(kc.plan(market, lambda y: y == "tip").occupancy[5], [0.3, 0.7])


def test_an_adversarys_dynamics_follow_it_onto_histories():
    problem = forecast(dynamics=within(0.1))
    by_state, by_history = kc.solve(problem), kc.solve(problem, "primal")
    close(kc.growth(problem.market, by_state.adversary, by_history), by_state.growth, 1e-8)
    assert kc.check(problem, by_state).ok
    assert not kc.check(problem, kc.solve(forecast())).ok


def test_a_constraint_may_need_the_signals_steered():
    market = tipped(2).market
    tips = market.prob(lambda y: y == "tip", at=1)
    close(kc.solve(kc.Problem(market, tips >= 0.39)).growth, 0)
    with pytest.raises(kc.InfeasibleError) as raised:
        kc.solve(kc.Problem(market, tips >= 0.41))
    close(raised.value.achievable, [0.2, 0.4])


def test_the_audit_refuses_signals_outside_their_bounds(monkeypatch):
    honest = SignalBounds.steer

    def beyond(bounds, V, smoothing):
        expected, move = honest(bounds, V, smoothing)
        return expected, Steering(bounds, np.full(move.chances.shape, 0.5))

    monkeypatch.setattr(SignalBounds, "steer", beyond)
    with pytest.raises(kc.ConvergenceError, match=r"residual=0\.(1|09)"):
        kc.solve(kc.Problem(tipped(2).market))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: weather(dynamics=within(-0.01)), "crossed"),
        (lambda: weather(dynamics=kc.interval(0.4, 0.5)), "lower bound sums to 1.2"),
        (lambda: weather(dynamics=kc.interval(0.1, 0.3)), "upper bound sums to 0.9"),
        (lambda: weather(dynamics=kc.interval(-0.1, 1)), r"must lie in \[0, 1\]"),
        (lambda: weather(dynamics=kc.interval(0, lambda ys: 1)), "reads the history"),
        (lambda: weather(odds=kc.interval(2, 3)), "only for a market's dynamics"),
        (lambda: kc.solve(tipped(2), "gradient"), "method='dual'"),
        (lambda: tipped(1).market.linear(np.ones((2, 2))), "needs known dynamics"),
        (
            lambda: kc.Problem(m := tipped(2).market, m.mean(lambda y_next: y_next == "tip") >= 0),
            "uncertain",
        ),
        (lambda: (p := kc.to_cvxpy(tipped(2))).solve(p.tables[0] >= 0.1), "known dynamics"),
        (lambda: kc.solve(tipped(2)).adversary.next_signals(1, "tip"), "last round"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(kc.ModelError, match=message):
        build()
