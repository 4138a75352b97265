"""Long and infinite horizons, and sparse dynamics."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import (
    close,
    first,
    forecast,
    laid_out,
    matching,
    process,
    ring,
    seeds,
    unfolded,
    weather,
)


def decision_problem(horizon, seed=0, **options):
    transitions, initial, features = process(seed)
    market = kc.Market.from_mdp(transitions, initial, horizon, **options)
    return matching(market, kc.table(features, "y x k"))


@pytest.mark.parametrize(
    "problem",
    [
        decision_problem(600),
        decision_problem(600, discount=0.995),
        forecast(500),
        forecast(300, odds=1.9),
    ],
)
def test_a_fold_equals_the_full_passes(problem):
    folded, full = kc.solve(problem), kc.solve(unfolded(problem))
    assert not folded.strategy.compiled.flow.exact
    assert full.strategy.compiled.flow.exact
    close(folded.growth_rate, full.growth_rate, 1e-10)
    close(folded.strategy.to_frame(), full.strategy.to_frame(), 1e-8)
    close(folded.V, full.V, 1e-6)
    close(kc.worst_case(problem, folded.strategy).growth_rate, folded.growth_rate, 1e-9)


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_a_billion_rounds_meet_the_long_run_rate(seed):
    long, endless = (kc.solve(decision_problem(horizon, seed)) for horizon in (10**9, math.inf))
    close(long.growth_rate, endless.growth_rate, 1e-8)
    close(long.bet(t=5 * 10**8, y=1).stakes, endless.bet(y=1).stakes, 1e-7)
    assert endless.growth == math.inf
    # In the last round nothing lies ahead, so the bet is the softmax of the reward alone.
    last = np.exp(process(seed)[2][1] @ long.multipliers[0] / 1e9)
    close(long.bet(t=10**9 - 1, y=1).stakes, last / last.sum())
    market = long.problem.market
    close(kc.growth(market, long.adversary, long.strategy, per_round=True), long.growth_rate)


def test_a_statistic_of_the_last_round_folds_too():
    def bets(horizon):
        market = weather(horizon)
        solution = kc.solve(kc.Problem(market, market.prob(lambda x: x == "wet", at=-1) == 0.9))
        return [solution.bet(t=t, y="clear", x_prev="dry").stakes for t in (0, -3, -1)]

    close(bets(10**9), bets(60), 1e-8)


def two_rooms(horizon, moves, initial=(1, 0)):
    market = kc.Market(2, 2, horizon, 2, kc.table(moves, "y y_next"), initial)
    return kc.Problem(market, market.mean(lambda x, y: x * (1 + y)) == 0.9)


@pytest.mark.parametrize("leak", [1e-4, 1e-13])
def test_slow_processes_with_feedback_stay_right_or_are_refused(leak):
    def with_feedback(horizon):
        moves = [[[1 - chance, chance], [0, 1]] for chance in (leak, 2 * leak)]
        market = kc.Market(2, 2, horizon, 2, kc.table(moves, "x y y_next"), [1, 0])
        return kc.Problem(market, market.mean(lambda x, y: x * (1 + y)) == 0.9)

    problem = with_feedback(401)
    close(kc.solve(problem).growth, kc.solve(problem, "occupancy").growth, 1e-9)
    with pytest.raises(kc.TooLargeError, match="does not settle"):
        kc.solve(with_feedback(10**9))


def test_a_count_before_absorption_is_matched_at_any_horizon():
    def solve(horizon):
        moves = kc.table([[[0.7, 0.3], [0.4, 0.6]], [[0, 1], [0, 1]]], "y x y_next")
        market = kc.Market(2, 2, horizon, 2, moves, [1, 0])
        return kc.solve(kc.Problem(market, market.total(lambda y: y == 0) == 2.5))

    close(solve(10**9).bet(t=0, y=0).stakes, solve(64).bet(t=0, y=0).stakes, 1e-9)
    close(solve(10**9).growth, solve(64).growth, 1e-9)


@pytest.mark.parametrize("odds", [2, 1.9])
def test_the_discounted_infinite_horizon(odds):
    finite = kc.solve(forecast(64, discount=0.6, odds=odds))
    for method in ("dual", "occupancy"):
        problem = forecast(math.inf, discount=0.6, odds=odds)
        solution = kc.solve(problem, method)
        close(solution.growth, finite.growth, 1e-9)
        close(solution.bet(y="cloudy").payouts, finite.bet(t=3, y="cloudy").payouts, 1e-8)
        close(
            kc.worst_case(problem, solution.strategy.scaled(0.5)).growth,
            kc.worst_case(finite.problem, finite.strategy.scaled(0.5)).growth,
            1e-8,
        )
    close(solution.stats.conic_growth, finite.growth, 1e-6)


def test_the_long_run_rate_of_a_periodic_process_and_with_cash():
    swap = [[0, 1], [1, 0]]
    close(kc.solve(two_rooms(math.inf, swap)).growth_rate, kc.solve(two_rooms(2, swap)).growth_rate)
    close(
        kc.solve(forecast(math.inf, odds=1.9)).growth_rate,
        kc.solve(forecast(10**9, odds=1.9)).growth_rate,
        1e-8,
    )


def test_what_has_no_meaning_at_an_infinite_horizon_is_refused():
    market = weather(math.inf)
    split = kc.Market(2, 2, math.inf, 2, kc.table(np.eye(2), "y y_next"), [0.5, 0.5])
    for call, reason in [
        (lambda: market.total(lambda x: 1), "use mean"),
        (lambda: market.expect(lambda x: 1), "finite horizon"),
        (lambda: market.mean(lambda t: t), "cannot depend on t"),
        (lambda: market.mean(lambda xs: 1), "horizon is infinite"),
        (lambda: kc.solve(kc.Problem(market), "occupancy"), "method='dual'"),
        (lambda: kc.solve(kc.Problem(split)), "multichain"),
    ]:
        with pytest.raises(kc.ModelError, match=reason):
            call()


@pytest.mark.parametrize("states", [500, 2500])
def test_large_sparse_infinite_horizons(states):
    features = kc.table(np.random.default_rng(0).normal(size=(states, 2)), "y k")
    finite, endless = (
        kc.solve(matching(ring(states, h, discount=0.6), features)) for h in (70, math.inf)
    )
    close(endless.growth, finite.growth, 1e-9)


def test_terminal_states_of_a_large_sparse_process():
    market = ring(150, 3, terminal=[0, 7])
    stays = market.prob(lambda y: y in (0, 7), at=2)
    paths = kc.simulate(market, kc.solve(kc.Problem(market)).adversary, 1 / 2, paths=2000, rng=0)
    ended = np.isin(paths.signals[:, 0], [0, 7])
    assert ended.any()
    assert (paths.signals[ended] == paths.signals[ended, :1]).all()
    assert kc.solve(kc.Problem(market, stays >= 0)).moments[0] > 2 / 150


def test_the_achievable_range_is_that_of_all_the_rounds():
    market = kc.Market(2, 2, 300, 2, kc.table([[0.2, 0.8], [0.96, 0.04]], "x y_next"), [0.25, 0.75])
    reward, v = np.array([[-1, 0], [-2, 2]]), np.zeros(2)
    for _ in range(300):
        v = (reward + np.array([[0.2, 0.8], [0.96, 0.04]]) @ v).max(axis=1)
    with pytest.raises(kc.InfeasibleError) as caught:
        kc.solve(kc.Problem(market, market.mean(kc.table(reward, "y x")) >= 5))
    close(caught.value.achievable[1], v @ [0.25, 0.75] / 300)


@pytest.mark.parametrize("horizon", [10**9, math.inf])
@pytest.mark.parametrize(("outcome", "odds"), [("dry", 4 / 3), ("wet", 10 / 7)])
def test_a_target_on_the_boundary_of_a_long_horizon(horizon, outcome, odds):
    market = weather(horizon)
    solution = kc.solve(kc.Problem(market, market.prob(lambda x: x == outcome) == 1))
    close(solution.growth_rate, math.log(odds), 2e-9)


def test_a_long_run_rate_of_zero_fixes_no_total():
    solution = kc.solve(kc.Problem(weather(math.inf)))
    close(solution.growth_rate, 0)
    assert math.isnan(solution.growth)


@pytest.mark.parametrize("odds", first(1, [2, kc.table([[1.3, 3.8], [3.2, 1.4]], "x_prev x")]))
def test_the_long_run_worst_case_of_half_kelly(odds):
    def rate(horizon):
        half = kc.solve(forecast(math.inf, odds=odds)).strategy.scaled(0.5)
        return kc.worst_case(forecast(horizon, odds=odds), half).growth_rate

    close(rate(math.inf), rate(600), 2e-3)


@pytest.mark.parametrize(
    ("moves", "initial"),
    [
        ([[0, 1], [1, 0]], [0.5, 0.5]),  # at rest from the start, and never forgets where it began
        ([[1 - 1e-13, 1e-13], [1e-13, 1 - 1e-13]], [0.5, 0.5]),
        ([[0.6, 0.4], [0.4, 0.6]], [1, 0]),  # has forgotten, to rounding, but is not yet at rest
    ],
)
def test_a_fold_must_both_forget_and_come_to_rest(moves, initial, monkeypatch):
    monkeypatch.setattr("kelly_cvx.flow.fold._TOO_SLOW", math.inf)
    fold = laid_out(two_rooms(10**9, moves, initial)).flow
    assert not fold.settled(fold.implied)
    fold = laid_out(two_rooms(10**9, np.full((2, 2), 0.5), initial)).flow
    assert fold.settled(fold.implied)
