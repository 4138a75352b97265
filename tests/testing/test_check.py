"""Checking one set of bets."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.primal import conic
from kelly_cvx.testing import suite
from kelly_cvx.testing.cases import solved
from tests.support import close, forecast, process, seeds
from tests.testing.planted import solver

DIE = kc.catalog.get("die").problem


@pytest.mark.parametrize(("name", "problem"), list(kc.catalog.problems(12)))
def test_right_answers_pass(name, problem):
    report = kc.check(problem, kc.solve(problem))
    assert report.ok, report
    assert report.bet_error < 1e-8
    assert report.growth_given_up < 1e-6
    assert not report.ruin


@pytest.mark.parametrize(
    "fault",
    [
        "noncausal",
        "hard-max",
        "stationary",
        "discount",
        "prior-ignored",
        "sign",
        "axes",
        "unconverged",
        "unknown",
    ],
)
def test_a_table_of_bets_gets_the_suites_diagnosis(fault):
    case = kc.testing.get_case("everything", "fit")
    market = kc.Market.from_mdp(
        case.transitions,
        case.initial,
        case.horizon,
        discount=case.discount,
        prior=case.prior,
        allowed=case.allowed,
    )
    problem = kc.Problem(market, market.total(kc.table(case.features, "y x k")) == case.targets)
    assert kc.check(problem, kc.table(solver(dtype=np.float32)(case), "t y x")).ok
    report = kc.check(problem, kc.table(solver(fault)(case), "t y x"))
    assert report.diagnosis == (fault,)
    assert report.growth_given_up > 0
    assert not report


@pytest.mark.parametrize(
    ("horizon", "reference"),
    [
        (3, "primal"),
        (5, "occupancy"),
        (30, "occupancy"),
        (10**9, "certificate"),
        (math.inf, "certificate"),
    ],
)
def test_the_reference_is_the_first_that_fits(horizon, reference):
    problem = forecast(horizon, odds=2)
    strategy = kc.solve(problem).strategy
    assert kc.check(problem, strategy).reference == reference
    assert kc.check(problem, strategy).ok
    assert not kc.check(problem, strategy.scaled(0.99)).ok
    assert kc.check(problem, strategy.scaled(0.99), tol=0.1).ok


@pytest.mark.parametrize(
    ("stakes", "fault"),
    [
        ([np.nan] + [0.2] * 5, "overflow"),
        ([-0.1, 0.3] + [0.2] * 4, "negative"),
        ([0.2] * 6, "unnormalised"),
    ],
)
def test_malformed_bets_are_findings(stakes, fault):
    report = kc.check(DIE, stakes)
    assert report.diagnosis == (fault,)
    assert fault in str(report)


def test_the_report_locates_the_error():
    stakes = kc.solve(DIE).bet().stakes + np.array([0, 0.01, -0.03, 0.02, 0, 0])
    report = kc.check(DIE, stakes)
    assert (report.where["x"], report.diagnosis) == (3, ("unknown",))
    close([report.bet_error, *report.residuals], [0.03, 0.01 / 5])


def test_histories_that_cannot_occur_are_ignored():
    problem = forecast(initial=[1, 0, 0])
    solution = kc.solve(problem)

    def bets(t, y, x_prev):
        return [np.nan, 7] if t == 0 and y != "clear" else solution.bet(t, y, x_prev).stakes

    assert kc.check(problem, bets).ok


def test_a_zero_bet_within_tolerance_passes_as_a_risk_of_ruin():
    problem = kc.Problem(DIE.market, DIE.market.mean(lambda x: x) == 5.99)
    report = kc.check(problem, kc.solve(problem).bet().stakes * [0, 1, 1, 1, 1, 1])
    assert report.ok
    assert report.ruin
    assert "ruin" in str(report)


def test_with_cash_payouts_are_compared():
    coin = kc.Market(2, odds=2)
    assert kc.check(kc.Problem(coin, coin.mean([1, 0]) >= 0.6), [0.2, 0]).ok
    problem = kc.catalog.get("three_way").problem
    assert kc.check(problem, kc.kelly([0.45, 0.3, 0.25], [2.5, 3.2, 2.8])).ok
    assert not kc.check(problem, [0.1, 0.03, 0]).ok
    all_in = kc.solve(forecast(odds=1.9, cash=False))
    assert kc.check(forecast(odds=1.9), all_in).diagnosis == ("cash-ignored",)


def hedged():
    payoffs = kc.table([[1.5, 1.5], [0.7, 0.7], [1.2, 0]], "x asset")
    market = kc.Market(3, payoffs=payoffs, cash=False)
    return kc.Problem(market, market.prob(lambda x: x == 0) >= 0.6)


@pytest.mark.parametrize(
    ("share", "ok"), [(0, False), (1e-5, False), (0.58, False), (0.7 / 1.2, True), (0.8, True)]
)
def test_where_many_bets_are_best_the_guarantee_decides(share, ok):
    report = kc.check(hedged(), np.float32([share, 1 - share]))
    assert report.bet_error < 1e-6
    assert report.diagnosis == (() if ok else ("unguarded",))
    assert report.ruin == (share == 0)


def test_ruin_after_a_rare_signal_fails_too():
    payoffs = kc.table([[1.5, 1.5], [0.7, 0.7], [1.2, 0]], "x asset")
    market = kc.Market(3, 2, payoffs=payoffs, cash=False, initial=[1 - 1e-9, 1e-9])
    problem = kc.Problem(market, market.prob(lambda x: x == 0) >= 0.6)
    assert not kc.check(problem, kc.table([[1, 0], [0, 1]], "y asset"))


@pytest.mark.parametrize("seed", seeds(10, 200))
def test_right_bets_in_single_precision_pass_with_a_margin(seed):
    problem = kc.catalog.random(seed, margin=0.05)
    solution = kc.solve(problem)
    assert kc.check(problem, lambda t, y, x_prev: np.float32(solution.bet(t, y, x_prev).stakes))


def test_cash_that_rounds_to_nothing_passes_as_a_risk_of_ruin():
    market = kc.Market(2, odds=1.9)
    report = kc.check(kc.Problem(market, market.prob([1, 0]) >= 1 - 1e-8), [1, 0])
    assert report.ok
    assert report.ruin


def test_any_stakes_in_a_terminal_state_pass():
    transitions, initial, features = process(0)
    market = kc.Market.from_mdp(transitions, initial, 3, terminal=[4])
    problem = kc.Problem(market, market.total(kc.table(features[..., 0], "y x")) >= -0.5)
    policy = kc.solve(problem).strategy.to_array()
    policy[:, 4] = 1 / 3
    report = kc.check(problem, kc.table(policy, "t y x"))
    assert report.ok
    assert report.growth_given_up < 1e-9


@pytest.mark.parametrize("value", [None, 7.0])
def test_a_failed_conic_solver_is_no_reference(value, monkeypatch):
    problem = kc.catalog.get("die").problem
    assert kc.check(problem, kc.solve(problem)).reference == "primal"
    references = {task: solved("small", task) for task in ("policy", "fit")}
    honest = conic.run
    monkeypatch.setattr(
        conic, "run", lambda *given: honest(*given)._replace(status="failed", value=value)
    )
    report = kc.check(problem, kc.solve(problem))
    assert (report.ok, report.reference) == (True, "certificate")
    assert "conic solver FAILED on the reference (CLARABEL ended with 'failed'" in str(report)

    monkeypatch.setattr(suite, "solved", solved.__wrapped__)
    for task, reference in references.items():
        assert not reference.conic_failure
        right = reference.policy
        result = kc.testing.check_case(
            lambda _, right=right: right, kc.testing.get_case("small", task)
        )
        assert result.ok
        for printed in (result, kc.testing.SuiteReport((result,), 1e-4)):
            assert "conic solver FAILED on small" in str(printed)
