"""The methods agree with each other, with known answers and with a brute force."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.catalog.generator import KINDS
from tests.brute_force import Enumeration
from tests.support import EXACT, bet_distance, close, forecast, seeds


@pytest.mark.parametrize("seed", seeds(24, 1000))
def test_at_fair_odds(seed):
    problem = kc.catalog.random(seed)
    oracle, *others = (kc.solve(problem, method) for method in EXACT)
    for solution in (oracle, *others):
        close(solution.growth, oracle.growth, 1e-9)
        close(kc.worst_case(problem, solution.strategy).growth, solution.growth, 1e-8)
    assert max(bet_distance(oracle, other) for other in others) <= 1e-8
    for conic in (oracle, others[0]):
        close(conic.stats.conic_growth, oracle.growth, 5e-6)


@pytest.mark.parametrize("seed", seeds(6, 300))
def test_with_cash(seed):
    margin = 10 ** np.random.default_rng(seed).uniform(-4, math.log10(0.25))
    problem = kc.catalog.random(seed, margin=margin)
    solutions = [kc.solve(problem, method) for method in EXACT]
    for solution in solutions:
        close(solution.growth, solutions[0].growth, 1e-8)
        close(kc.worst_case(problem, solution.strategy).growth, solution.growth, 1e-8)
    for conic in solutions[:2]:
        close(conic.stats.conic_growth, conic.growth, 5e-6)


def assert_agreement(problem):
    solutions = [kc.solve(problem, method) for method in EXACT]
    for solution in solutions:
        close(solution.growth, solutions[0].growth, 1e-8)
    close(kc.worst_case(problem, solutions[-1].strategy).growth, solutions[0].growth, 1e-8)


@pytest.mark.parametrize("seed", seeds(1, 40))
@pytest.mark.parametrize("kinds", [*KINDS, "mixed"])
def test_each_further_kind_alone_and_mixed(kinds, seed):
    rng = np.random.default_rng([seed, 1])
    margin = 0 if rng.random() < 0.4 else 10 ** rng.uniform(-4, math.log10(0.25))
    if kinds == "mixed":
        kinds = [kind for kind in KINDS if rng.random() < 0.45]
    assert_agreement(kc.catalog.random(seed, margin=margin, kinds=kinds))


def test_the_comparison_notices_a_different_problem():
    assert bet_distance(kc.solve(forecast(), "primal"), kc.solve(forecast(discount=0.999))) > 1e-6


@pytest.mark.parametrize("method", ["auto", "occupancy", "primal"])
@pytest.mark.parametrize("name", kc.catalog.names())
def test_known_answers(name, method):
    entry = kc.catalog.get(name)
    if (name, method) == ("cards", "primal"):
        with pytest.raises(kc.TooLargeError, match="method='dual'"):
            kc.solve(entry.problem, method)
        return
    solution = kc.solve(entry.problem, method)
    if entry.growth is None:
        close(solution.bet().stakes, entry.stakes, entry.tolerance)
    else:
        close(solution.growth, entry.growth, entry.tolerance)


def test_published_figures():
    def bits(name):
        return kc.solve(kc.catalog.get(name).problem).growth_rate / math.log(2)

    close(bits("noisy_tip"), 0.531004, 1e-6)
    close(bits("horse_race"), 0.635823, 1e-6)
    close(kc.solve(kc.catalog.get("die").problem).multipliers, [0.37105], 1e-5)
    cards = kc.solve(kc.catalog.get("cards").problem)
    paths = kc.simulate(cards.problem.market, cards.adversary, cards.strategy, paths=20, rng=0)
    close(np.exp(paths.log_wealth[:, -1]), 9.08133, 1e-5)


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize(("outcomes", "signals", "horizon"), [(2, 3, 2), (3, 2, 2), (2, 2, 3)])
def test_against_brute_force(outcomes, signals, horizon, history):
    rng = np.random.default_rng([outcomes, signals, history])
    prices = rng.dirichlet(np.full(outcomes, 5), (outcomes, signals))
    moves = rng.dirichlet(np.full(signals, 5), (signals, outcomes))
    initial, f = rng.dirichlet(np.full(signals, 5)), rng.normal(size=(signals, outcomes))

    def odds(ys, xs):
        return 1 / prices[sum(xs[:-1]) % outcomes if history else (0, *xs)[-2], ys[-1], xs[-1]]

    def signal(ys, xs):
        return moves[ys[0 if history else -2], xs[-1], ys[-1]] if xs else initial[ys[0]]

    paths = Enumeration(outcomes, signals, horizon, odds, signal)
    total = paths.of(lambda ys, xs: sum(f[y, x] for y, x in zip(ys, xs)))
    last = paths.of(lambda ys, xs: xs[-1] == (xs[0] if history else 0))
    target = paths.expectation(np.full((len(paths.histories), outcomes), 1 / outcomes), total) + 0.1
    value, conditionals = paths.minimum([(total, target)], [(last, 0.7)])

    if history:
        process = {"odds": odds, "dynamics": lambda ys, xs, y_next: signal((*ys, y_next), xs)}
    else:
        process = {
            "odds": kc.table(1 / prices, "x_prev y x"),
            "dynamics": kc.table(moves, "y x y_next"),
        }
    market = kc.Market(outcomes, signals, horizon, initial=initial, previous=0, **process)
    event = (lambda xs: xs[-1] == xs[0]) if history else (lambda x: x == 0)
    known = [market.total(kc.table(f, "y x")) == target, market.expect(event) >= 0.7]
    for method in ("primal", "dual") if history else EXACT:
        solution = kc.solve(kc.Problem(market, known), method)
        bets = [solution.bet(ys=ys, xs_prev=xs).stakes for ys, xs in paths.histories]
        close(solution.growth, value, 1e-9)
        close(bets, conditionals, 1e-4)  # the accuracy of the brute force's own optimiser
        close(paths.divergence(bets), solution.growth, 1e-11)
        close(paths.expectation(bets, total), target, 1e-11)


def test_scs():
    solution = kc.solve(forecast(), "primal", solver="SCS")
    assert solution.stats.solver == "SCS"
    close(solution.stats.conic_growth, solution.growth, 1e-4)
    assert bet_distance(solution, kc.solve(forecast())) <= 1e-10
