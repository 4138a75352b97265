"""The audit rejects wrong answers, and finds anybody's worst case."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.audit.face import SeparationError, narrow
from kelly_cvx.books.odds import Odds
from kelly_cvx.catalog.known import place_bets
from kelly_cvx.numerics.softmax import softmax
from tests.support import close, forecast, laid_out, seeds


def test_the_certificate_brackets_the_growth():
    solution = kc.solve(forecast())
    certificate = solution.certificate
    assert certificate.lower == solution.growth <= certificate.upper
    assert max(certificate.gap, certificate.residual) < 1e-11


def test_wrong_bets_from_a_solver_are_an_error(monkeypatch):
    honest = Odds.bets
    monkeypatch.setattr(Odds, "bets", lambda book, *given: book.scaled(honest(book, *given), 0.999))
    with pytest.raises(kc.ConvergenceError, match="certified only"):
        kc.solve(forecast())


def test_a_wrong_recursion_is_an_error(monkeypatch):
    monkeypatch.setattr("kelly_cvx.books.odds.softmax", lambda Q: (Q.max(axis=0), softmax(Q)[1]))
    with pytest.raises(kc.ConvergenceError):
        kc.solve(forecast())


def test_only_a_true_proof_removes_cells():
    die = kc.Market(range(1, 7), odds=6)

    def proof(target, direction):
        problem = kc.Problem(die, die.mean(lambda x: x) == target)
        return narrow(laid_out(problem), np.array([direction]), 0.0)

    assert proof(6 - 1e-9, 1.0) is None
    assert proof(6, -1.0) is None
    assert np.isfinite(proof(6, 1.0).log_p_odds[0]).sum() == 1
    with pytest.raises(SeparationError):
        proof(6 + 1e-8, 1.0)


@pytest.mark.parametrize("seed", seeds(20, 300))
def test_the_simplex_and_the_smoothed_path_find_one_worst_case(seed, monkeypatch):
    problem = kc.catalog.random(seed, margin=0.05 * (seed % 2))
    market, rng = problem.market, np.random.default_rng(seed)
    shape = (market.horizon, len(market.signals))
    stakes = kc.table(rng.dirichlet(np.full(len(market.outcomes), 3), shape), "t y x")
    worst = kc.worst_case(problem, stakes)
    close(kc.growth(market, worst.adversary, stakes), worst.growth, 1e-7)
    assert worst.growth <= kc.solve(problem).growth + 1e-9
    monkeypatch.setattr("kelly_cvx.methods.worst._suits_the_simplex", lambda _: False)
    close(kc.worst_case(problem, stakes).growth, worst.growth, 1e-7)


def test_a_zero_bet_is_ruin_only_where_the_adversary_may_go():
    coin = kc.Market(2, odds=2)
    tails = coin.prob(lambda x: x == 1)
    assert kc.worst_case(kc.Problem(coin, tails <= 1e-12), [1, 0]).growth == -math.inf
    close(kc.worst_case(kc.Problem(coin, tails <= 0), [1, 0]).growth, math.log(2))
    with pytest.raises(kc.InfeasibleError):
        kc.worst_case(kc.Problem(coin, tails <= -1e-7), [0.5, 0.5])


def test_sun_and_boyds_figures_for_plain_kelly():
    market, law = place_bets()
    kelly = kc.best_response(market, law)
    close(kc.growth(market, law, kelly), 0.04285, 1e-5)
    for name, worst in (("place_bets_box", -0.02156), ("place_bets_ball", -0.02182)):
        close(kc.worst_case(kc.catalog.get(name).problem, kelly).growth, worst, 1e-5)
