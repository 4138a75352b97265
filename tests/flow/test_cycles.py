"""The worst case over very many rounds, where the signal is the last outcome."""

import pickle

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.inputs.values import Dependence
from tests.support import close, seeds, unfolded


def echo(outcomes, horizon, odds, initial):
    signal = kc.table(np.eye(outcomes), "x y_next")
    return kc.Market(outcomes, outcomes, horizon, odds, signal, initial)


def half_kelly(seed, horizon):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 6))
    odds = 1 / rng.dirichlet([4] * size, size) / rng.choice([1, 1.05])
    market = echo(size, horizon, kc.table(odds, "y x"), np.eye(size)[0] if seed % 2 else 1 / size)
    law = kc.table(rng.dirichlet([1.5] * size, size), "y x")
    means = [market.mean(kc.table(rng.normal(size=(size, size)), "y x")) for _ in range(3)]
    first, second, third = (kc.expected(mean, law) for mean in means)
    known = [means[0] == first, means[1] >= second, means[2].between(third - 0.02, third + 0.02)]
    problem = kc.Problem(market, known[: 1 + seed % 3])
    return problem, kc.solve(problem).strategy.scaled(0.5)


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_a_repeated_period_equals_all_the_rounds(seed):
    problem, half = half_kelly(seed, 300 + seed)
    worst, full = kc.worst_case(problem, half), kc.worst_case(unfolded(problem), half)
    assert worst.adversary.compiled.flow.repeats or half.compiled.flow.exact
    close(worst.growth_rate, full.growth_rate, 1e-9)
    # The law, written out round by round, attains it.
    market, size = problem.market, len(problem.market.outcomes)
    rounds = [[worst.adversary.probabilities(t, y) for y in range(size)] for t in range(300 + seed)]
    close(kc.growth(market, kc.table(rounds, "t y x"), half), worst.growth, 1e-8)
    frame = worst.adversary.to_frame()
    close(frame, [rounds[t][y] for t, y in frame.index])


@pytest.mark.parametrize("seed", seeds(6, 80))
def test_a_million_rounds_of_half_kelly(seed):
    problem, half = half_kelly(seed, 10**6)
    worst = pickle.loads(pickle.dumps(kc.worst_case(problem, half)))
    close(kc.growth(problem.market, worst.adversary, half, per_round=True), worst.growth_rate)
    assert worst.growth_rate <= kc.solve(problem).growth_rate + 1e-9


@pytest.mark.parametrize("horizon", [10**6, 10**6 + 1, 10**9 + 1])
def test_a_bet_on_streaks_loses_to_outcomes_that_alternate(horizon):
    market = echo(2, horizon, 2, [1, 0])
    streaks = kc.table([[0.6, 0.4], [0.3, 0.7]], "y x")
    worst = kc.worst_case(kc.Problem(market), streaks)
    losses = (horizon + 1) // 2 * np.log(0.8) + horizon // 2 * np.log(0.6)
    close(worst.growth / losses, 1, 1e-13)
    close(kc.growth(market, lambda x, y: x != y, streaks) / losses, 1, 1e-13)
    best = kc.best_response(market, worst.adversary)
    close(kc.growth(market, worst.adversary, best, per_round=True), np.log(2))


def test_a_cycle_of_five_signals_is_found_in_its_best_phase():
    def worst(horizon, lay_out=lambda problem: problem):
        stakes = np.full((5, 5), 0.15)
        stakes[range(5), [1, 2, 3, 4, 0]] = [0.01, 0.02, 0.05, 0.03, 0.04]
        problem = lay_out(kc.Problem(echo(5, horizon, 5, np.eye(5)[0])))
        return kc.worst_case(problem, kc.table(stakes, "y x"))

    close(worst(503).growth, worst(503, unfolded).growth, 1e-8)
    assert worst(503).adversary.compiled.flow.depends.period == 60


def test_a_node_that_only_a_later_turn_reaches_is_reached():
    market = echo(30, 10**6, 30, np.eye(30)[0])
    flow = market.compiled.layouts.cycle(Dependence(period=2))
    onwards = np.roll(np.eye(30, dtype=bool), 1, axis=0)
    assert flow.reach([onwards] * len(flow))[flow.middle.start].sum() == 15


def test_a_signal_that_cannot_occur_needs_no_dynamics():
    moves = np.zeros((3, 2, 3))
    moves[:2, 0, 0] = moves[:2, 1, 1] = 1
    market = kc.Market(2, 3, 10**6, 2, kc.table(moves, "y x y_next"), [1, 0, 0])
    streaks = kc.table([[0.6, 0.4], [0.3, 0.7], [0.5, 0.5]], "y x")
    close(kc.worst_case(kc.Problem(market), streaks).growth_rate, np.log(0.8 * 0.6) / 2)


def test_bounds_that_meet_only_to_rounding():
    market = echo(2, 10**6, 2, [1, 0])
    shares = [
        market.prob([1, 0]) <= 0.3333333333333,
        market.prob(lambda y: y == 1) <= 0.6666656666666,
    ]
    worst = kc.worst_case(kc.Problem(market, shares), kc.table([[0.6, 0.4], [0.3, 0.7]], "y x"))
    close(worst.growth_rate, np.log(0.8 * 0.6 * 1.4) / 3, 1e-5)


def test_ruin_and_balls_are_left_to_the_folds():
    market = echo(2, 10**6, 2, [1, 0])
    assert kc.worst_case(kc.Problem(market), [1, 0]).growth == -np.inf
    near = kc.Problem(market, market.divergence([0.5, 0.5]) <= 0.02)
    coin = kc.Market(2, odds=2)
    once = kc.worst_case(kc.Problem(coin, coin.divergence([0.5, 0.5]) <= 0.02), [0.6, 0.4])
    close(kc.worst_case(near, [0.6, 0.4]).growth_rate, once.growth, 1e-8)


def test_a_ball_is_given_to_no_linear_program(monkeypatch):
    monkeypatch.setattr("kelly_cvx.methods.worst.worst_law", None)
    market = echo(2, 10**6, 2, [1, 0])
    ball = kc.Problem(market, market.prob([1, 0]).within(0.6, 0.05))
    close(kc.worst_case(ball, [0.6, 0.4]).growth_rate, np.log([1.2, 0.8]) @ [0.55, 0.45], 1e-8)


@pytest.mark.parametrize(("blur", "discount"), [(0.1, 1), (0, 0.99)])
def test_noise_or_a_discount_makes_no_cycle(blur, discount):
    moves = kc.table([[1 - blur, blur], [blur, 1 - blur]], "x y_next")
    market = kc.Market(2, 2, 300, 2, moves, [1, 0], discount=discount)
    assert market.compiled.layouts.cycle(Dependence(period=12)) is None


@pytest.mark.parametrize("horizon", [1000, 1007])
def test_a_cycle_declares_all_its_last_rounds(horizon):
    flow = echo(2, horizon, 2, [1, 0]).compiled.layouts.cycle(Dependence(period=12))
    assert flow.layer_of(horizon - flow.depends.depth - 1) == flow.middle.stop - 1


@pytest.mark.parametrize("seed", [20, 66])
def test_a_billion_rounds_do_not_stall_the_linear_program(seed, monkeypatch):
    problem, half = half_kelly(seed, 10**9)
    monkeypatch.setattr("kelly_cvx.methods.worst._PERIODS", (12, 60))
    assert kc.worst_case(problem, half).adversary.compiled.flow.depends.period > 1


def test_a_constraint_on_one_round_of_a_billion():
    market = echo(2, 10**9, 2, [1, 0])
    first = market.prob([0, 1], at=0)
    worst = kc.worst_case(
        kc.Problem(market, first >= 0.6), kc.table([[0.3, 0.7], [0.7, 0.3]], "y x")
    )
    close(worst.growth_rate, np.log(0.6), 1e-8)
    assert kc.expected(first, worst.adversary) >= 0.6 - 1e-9


def test_a_program_that_stalls_is_given_up(monkeypatch):
    problem, half = half_kelly(20, 10**6)
    monkeypatch.setattr("kelly_cvx.audit.linear_program._MOST_STEPS", 1)
    with pytest.raises(kc.TooLargeError, match="does not settle"):
        kc.worst_case(problem, half)


def test_a_discount_stands_in_for_mixing():
    market = kc.Market(2, 2, 10**6, 2, kc.table(np.eye(2), "x y_next"), [1, 0], discount=0.9)
    worst = kc.worst_case(kc.Problem(market), kc.table([[0.6, 0.4], [0.3, 0.7]], "y x"))
    close(worst.growth, (np.log(0.8) + 0.9 * np.log(0.6)) / (1 - 0.9**2), 1e-8)
