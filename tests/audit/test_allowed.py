"""The audit refuses moves that the game does not allow, and its bounds enclose the optimum."""

import math
from fractions import Fraction

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.audit.certificate import audit_worst_case
from kelly_cvx.books.book import Bets
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.odds import Odds
from kelly_cvx.books.simultaneous import _Program
from kelly_cvx.dual.passes import Passes
from kelly_cvx.flow.steering import Steered, Steering
from kelly_cvx.primal.bettor import BettorProgram
from kelly_cvx.results.answer import Answer
from tests.proof.test_prove import growth
from tests.support import EXACT, METHODS, close, laid_out, weather


def column(*numbers):
    return np.array(numbers, dtype=float)[:, None]


def audited(bets, law=(0.6, 0.4), odds=2, **limits):
    market = kc.Market(len(law), odds=odds, **limits)
    instance = laid_out(kc.Problem(market, market.prob(lambda x: x == 0) >= 0.6))
    passes = Passes(instance, np.array([math.log(1.5)]))
    return Answer.audit(
        instance, passes.theta, passes.sweep, [bets], [column(*law)], instance.log_p_odds
    )


@pytest.mark.parametrize("method", METHODS)
def test_stakes_beyond_the_wealth_are_never_certified(method, monkeypatch):
    planted = Bets(np.log(column(0.72, 0.72)), np.zeros(1))
    monkeypatch.setattr(Odds, "bets", lambda *_: planted)
    monkeypatch.setattr("kelly_cvx.primal.nodes.Nodes.bets", lambda *_: planted)
    coin = kc.Market(2, odds=2)
    with pytest.raises(kc.ConvergenceError, match=r"sum to 1\.4"):
        kc.solve(kc.Problem(coin, coin.prob([1, 0]) >= 0.6), method, tol=10)


@pytest.mark.parametrize(
    ("bets", "market", "finding"),
    [
        (Bets(np.log(column(0.6, 0.4 + 1e-13)), np.zeros(1)), {}, "sum to"),
        (Bets(np.log(column(0.6, 0.4)), np.full(1, np.nan)), {}, "sum to nan"),
        (Bets(np.log(column(0.7, 0.5)), np.full(1, -0.2)), {}, "negative cash"),
        (Bets(np.log(column(0.2, 0.1)), np.full(1, 0.7)), {"cash": False}, "holds cash"),
        (Bets.of(column(0.2, -0.1)), {}, "negative stake"),
        (Bets.of(column(0.2, -0.1)), {"min_stake": -0.05}, "min_stake"),
        (Bets.of(column(0.2, 0)), {"max_stake": 0.1}, "max_stake"),
        (Bets.of(column(0.2, -0.2)), {"min_stake": -1, "leverage": 0.3}, "leverage"),
        (Bets.of(column(1.2, 0)), {"leverage": 2}, "more than everything"),
        (Bets.of(column(0, -0.2)), {"min_stake": -1, "odds": [2, 1]}, "odds are 1"),
    ],
)
def test_each_limit_on_the_bets_is_checked(bets, market, finding):
    with pytest.raises(kc.ConvergenceError, match=finding):
        audited(bets, **market)


def test_a_breach_within_a_solvers_accuracy_is_charged():
    best = growth(["3/5", "2/5"], ["1.1", "0.9"])
    assert audited(Bets.of(column(0.1 + 9e-13, 0)), max_stake=0.1).certificate.lower <= best


@pytest.mark.parametrize(
    ("law", "odds"),
    [
        ((0.6, 0.3), 2),
        ((0.6, 0.4 + 1e-13), 2),
        ((1.1, -0.1), 2),
        ((0.6, 0.3, 0.1), [2, 2, math.inf]),
    ],
)
def test_what_is_no_law_is_refused(law, odds):
    bets = Bets.of(column(0.6, 0.4, 0)[: len(law)])
    with pytest.raises(kc.ConvergenceError, match="its law"):
        audited(bets, law, odds)


@pytest.mark.parametrize(
    ("chances", "miss"), [((0.1, 0.45, 0.45), 0.1), ((0.6, 0.2, 0.2), 0.1), ((0.3, 0.3, 0.3), 0.1)]
)
def test_signals_outside_their_bounds_count_as_a_miss(chances, miss):
    instance = laid_out(kc.Problem(weather(2, odds=2, dynamics=kc.interval(0.2, 0.5))))
    (bounds,) = instance.flow.bounds
    move = Steering(bounds, np.broadcast_to(np.array(chances)[:, None, None], bounds.lower.shape))
    mass = instance.flow.forward(Steered(instance.flow.implied, [move]))
    nothing = [np.zeros((2, 3))] * 2
    close(audit_worst_case(instance, nothing, np.zeros(0), mass).certificate.residual, miss)


def test_the_calls_for_a_known_law_check_their_stakes(monkeypatch):
    coin, too_much = kc.Market(2, odds=[2, 1], max_stake=0.01), column(0.03, 0)
    program = kc.to_cvxpy(kc.Problem(coin, coin.prob([1, 0]) >= 0.6), side="bettor")
    with monkeypatch.context() as patch:
        patch.setattr(BettorProgram, "bets", lambda *_, **__: [Bets.of(too_much / 2)])
        with pytest.raises(kc.ConvergenceError, match="max_stake"):
            program.solve([program.stakes[0] <= 0.005], tol=1)
    monkeypatch.setattr(Limited, "kelly", lambda *_: Bets.of(too_much))
    with pytest.raises(kc.ConvergenceError, match="max_stake"):
        kc.best_response(coin, [0.6, 0.4])
    monkeypatch.setattr(_Program, "stakes", lambda *_: column(0.01 + 1e-9, 0))
    with pytest.raises(kc.ConvergenceError, match="max_stake"):
        kc.slate([[0.6, 0.4]], [[2, 1]], max_stake=0.01)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("percent", range(52, 100, 7))
def test_the_bounds_enclose_a_coins_growth(percent, method):
    p, horizon = Fraction(percent, 100), 1 + percent % 3
    coin = kc.Market(2, horizon=horizon, odds=2)
    certificate = kc.solve(kc.Problem(coin, coin.prob([1, 0]) >= float(p)), method).certificate
    assert certificate.lower < horizon * growth([p, 1 - p], [2 * p, 2 - 2 * p]) < certificate.upper
    assert certificate.upper - certificate.lower <= certificate.gap < 1e-12


@pytest.mark.parametrize("percent", range(52, 100, 7))
def test_the_other_certificates_enclose_it_too(percent):
    p, coin = Fraction(percent, 100), kc.Market(2, horizon=10**9, odds=[2, 1])
    best, problem = (
        growth([p, 1 - p], [2 * p, 2 - 2 * p]),
        kc.Problem(coin, coin.prob([1, 0]) >= float(p)),
    )
    for result, truth in (
        (kc.slate([[float(p)]], 2), best),
        (kc.solve(problem), 10**9 * best),
        (kc.worst_case(problem, [0.25, 0]), 10**9 * growth([p, 1 - p], ["1.25", "0.75"])),
    ):
        assert result.certificate.lower < truth < result.certificate.upper


def test_a_target_a_trace_inside_the_edge_is_charged_for():
    coin, trace = kc.Market(2, odds=2), Fraction(1, 2**44)
    certificate = kc.solve(kc.Problem(coin, coin.prob([1, 0]) >= float(1 - trace))).certificate
    assert certificate.lower <= growth([1 - trace, trace], [2 - 2 * trace, 2 * trace])


@pytest.mark.parametrize(
    "book",
    [
        {"odds": [1.6, 2.4]},
        {"odds": [1 / 0.3, 1 / 0.7]},
        {"odds": [1 / 0.3, 1 / 0.7], "cash": False},
        {"odds": 2 - 1e-12},
        {"odds": 1.9, "max_stake": 0.3},
        {"payoffs": kc.table([[1.1], [0.9]], "x asset")},
        {"payoffs": kc.table([[1.1, 1], [0.9, 1]], "x asset"), "cash": False},
    ],
)
@pytest.mark.parametrize("edge", [0, 1e-9])
def test_a_bettor_who_can_keep_all_wealth_is_never_told_less(book, edge):
    market = weather(40, **{"odds": None, "dynamics": kc.interval(0.2, 0.5)} | book)
    wet = market.prob(lambda x: x == "wet")
    problem = kc.Problem(market, wet.between(0.2, 0.7 - edge))
    solution = kc.solve(problem)
    assert 0 <= solution.growth < 1e-12
    assert edge or kc.worst_case(problem, solution.strategy).growth == 0
    assert kc.slate([[0.4]], 2).certificate.lower == 0
