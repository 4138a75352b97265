"""Theorems 1 to 3, Kelly's rule and simulation."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import close, weather

LAW = kc.table([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]], "y x")


def entropy(p):
    return -p * math.log(p) - (1 - p) * math.log(1 - p)


def test_theorem_3():
    market = weather(4, odds=2)
    best = kc.growth(market, LAW, kc.best_response(market, LAW))
    close(best, 4 * math.log(2) - kc.causal_entropy(market, LAW))
    assert kc.growth(market, LAW, kc.best_response(market, LAW).scaled(0.9)) < best


def test_the_worth_of_a_tip_in_the_horse_race():
    solution = kc.solve(kc.catalog.get("horse_race").problem)
    worth = kc.directed_information(solution.problem.market, solution.adversary)
    close(worth / 4, entropy(0.26) - entropy(0.1))
    with pytest.raises(kc.TooLargeError, match="causal_entropy"):
        kc.directed_information(weather(30), LAW)


def test_a_signal_that_only_echoes_the_past_is_worth_nothing():
    market = kc.Market(2, 2, 5, 2, lambda x, y_next: x == y_next, [1, 0])
    close(kc.directed_information(market, lambda x, y: 0.8 if x == y else 0.2), 0)


def test_a_law_may_read_the_history():
    urn = kc.Market(2, horizon=3, odds=2)

    def polya(xs_prev, x):
        return (xs_prev.count(x) + 1) / (len(xs_prev) + 2)

    close(kc.causal_entropy(urn, polya), math.log(4) + math.log(3) / 2)
    close(kc.best_response(urn, polya).bet(xs_prev=[1, 1]).stakes, [0.25, 0.75])


def test_simulation_matches_the_expectation():
    market = weather(6)
    strategy = kc.best_response(market, LAW)
    paths = kc.simulate(market, LAW, strategy, paths=40_000, rng=1)
    final = paths.log_wealth[:, -1]
    close(final.mean(), kc.growth(market, LAW, strategy), 4 * final.std() / 200)
    close((paths.signals[:, 1:] == "clear")[paths.outcomes[:, :-1] == "wet"].mean(), 0.1, 0.005)
    again = kc.simulate(market, LAW, strategy.scaled(0.5), paths=40_000, rng=1)
    assert (again.outcomes == paths.outcomes).all()
    assert kc.simulate(weather(math.inf), LAW, LAW, paths=2, rounds=7).outcomes.shape == (2, 7)
    with pytest.raises(kc.TooLargeError):
        kc.simulate(weather(10**9), LAW, LAW)


def test_half_kelly():
    def half(odds, cash):
        return kc.best_response(kc.Market(2, odds=odds, cash=cash), [0.9, 0.1]).scaled(0.5).bet()

    close(half([2, 1.9], True).stakes, [0.4, 0])
    close(half([2, 1.9], True).cash, 0.6)
    close(half([2, 2], True).stakes, [0.7, 0.3])
    close(half([1.9, 1.9], False).stakes, [0.7, 0.3])


@pytest.mark.parametrize(
    ("law", "odds", "stakes"),
    [
        ([0.45, 0.3, 0.25], [2.5, 3.2, 2.8], [0.10217, 0.02826, 0]),
        ([0.9, 0.1], [2, 1.9], [0.8, 0]),
        ([0.85, 0.15], [1 / 0.9, 5], [0, 0]),
        ([0.55, 0.45], [1.95, 1], [0.07632, 0]),
        ([1, 0], [1.5, 1.5], [1, 0]),
        ([0.6, 0.4], [2, 2], [0.6, 0.4]),
    ],
)
def test_kelly(law, odds, stakes):
    bet = kc.kelly(law, odds)
    close(bet.stakes, stakes, 1e-5)
    assert [stake == 0 for stake in bet.stakes] == [stake == 0 for stake in stakes]
    close(bet.payouts, bet.cash + bet.stakes * odds)


@pytest.mark.parametrize("seed", range(20))
def test_the_closed_form_matches_the_portfolio_solver(seed):
    rng = np.random.default_rng(seed)
    law, prices = rng.dirichlet(np.ones(2 + seed % 7), 2)
    odds = np.maximum(1 / (prices * rng.uniform(1.001, 1.3)), 1)
    close(
        kc.kelly(law, payoffs=kc.table(np.diag(odds), "x asset")).stakes,
        kc.kelly(law, odds).stakes,
        1e-9,
    )


def test_kelly_with_a_push_and_by_label():
    close(kc.kelly([0.5, 0.1, 0.4], payoffs=kc.table([[2], [1], [0]], "x asset")).stakes, [1 / 9])
    assert kc.kelly([0.5, 0.5], payoffs=kc.table([[2], [0]], "x asset")).stakes.tolist() == [0]
    close(kc.kelly({"b": 0.1, "a": 0.9}, {"a": 2, "b": 1.9})["a"], 0.8)
    close(kc.kelly(np.float32([0.1, 0.2, 0.7]), [11, 4, 1.3]).stakes[0], 0.01, 1e-7)
    for law, message in ((0.6, "every outcome"), ([0.6, 0.6], "probabilities sums to 1.2")):
        with pytest.raises(kc.ModelError, match=message):
            kc.kelly(law, [2, 2])


@pytest.mark.parametrize("method", ["primal", "occupancy", "dual"])
def test_no_provable_edge_means_no_stake_at_all(method):
    market = weather(odds=[1.9, 1.9])
    for known in ([], [market.prob(lambda x: x == "wet").between(0.52, 0.7)]):
        solution = kc.solve(kc.Problem(market, known), method)
        assert (solution.strategy.to_frame().to_numpy() == [0, 0, 1]).all()
        assert solution.growth == 0
