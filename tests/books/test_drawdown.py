"""A limit on the chance of ever falling below a level."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq, linprog

import kelly_cvx as kc
from kelly_cvx.books import drawdown
from kelly_cvx.primal.bettor import BettorProgram
from tests.support import close, seeds

LIMIT, EXPONENT = (0.7, 0.1), math.log(0.1) / math.log(0.7)
COIN = kc.Market(2, odds=2)
AT_LEAST = kc.Problem(COIN, COIN.prob(lambda x: x == 0) >= 0.6, drawdown=LIMIT)


def test_a_known_coin_and_one_that_is_at_least_as_good():
    for bet in (kc.kelly([0.6, 0.4], 2, drawdown=LIMIT), kc.solve(AT_LEAST).bet()):
        close(bet.stakes, [0.054257, 0], 5e-7)
        assert [0.6, 0.4] @ bet.payouts**-EXPONENT <= 1 + 1e-13
        assert bet.binding == {"drawdown": ()}


def test_a_multiplier_counts_the_bounds_effect_on_the_limit():
    low, here, high = (
        kc.solve(kc.Problem(COIN, COIN.prob(lambda x: x == 0) >= bound, drawdown=LIMIT))
        for bound in (0.599, 0.6, 0.601)
    )
    close(here.multipliers, [(high.growth - low.growth) / 0.002], 1e-4)


def test_check_names_a_broken_limit():
    assert kc.check(AT_LEAST, kc.solve(AT_LEAST)).ok
    assert kc.check(AT_LEAST, [0.2, 0]).diagnosis == ("over-limit",)


def test_a_slack_limit_changes_nothing():
    assert kc.kelly([0.6, 0.4], 1.9, drawdown=(0.3, 0.5)).binding == {}
    solution = kc.solve(kc.Problem(COIN, AT_LEAST.constraints, drawdown=(0.3, 0.5)))
    close(solution.bet().payouts, [1.2, 0.8])
    assert solution.stats.polished


def test_the_bound_holds_and_beats_the_fraction_of_kelly_that_has_it():
    law = np.array([0.6, 0.38, 0.02])  # the first asset is the better one, until it crashes
    payoffs = kc.table([[1.2, 1.1], [0.85, 0.9], [0.1, 1]], "x asset")
    market = kc.Market(3, None, 400, payoffs=payoffs)
    limited, kelly = kc.best_response(market, law, drawdown=LIMIT), kc.best_response(market, law)
    share = brentq(lambda s: law @ kelly.scaled(s).bet(0).payouts ** -EXPONENT - 1, 0.01, 1)
    assert kc.growth(market, law, limited) > 1.05 * kc.growth(market, law, kelly.scaled(share))
    fell, kelly_fell = (
        (
            kc.simulate(market, law, bets, paths=4000, rng=0).log_wealth.min(axis=1) < math.log(0.7)
        ).mean()
        for bets in (limited, kelly)
    )
    assert 0.05 < fell < 0.1 < 0.4 < kelly_fell


@pytest.mark.parametrize("seed", seeds(4, 60))
def test_the_limit_holds_under_every_allowed_law(seed):
    rng = np.random.default_rng(seed)
    law, limits = rng.dirichlet(np.full(4, 3)), [{}, {"leverage": 2, "min_stake": -0.3}][seed % 2]
    market = kc.Market(4, payoffs=kc.table(rng.lognormal(0, 0.2, (4, 3)), "x asset"), **limits)
    known = kc.solve(kc.Problem(market, market.divergence(law) <= 0, drawdown=LIMIT))
    close(known.growth, kc.growth(market, law, kc.best_response(market, law, drawdown=LIMIT)), 1e-7)

    shares = market.mean(kc.table(np.eye(4), "x k"))
    solution = kc.solve(kc.Problem(market, shares.between(law - 0.02, law + 0.02), drawdown=LIMIT))
    bounds = np.c_[law - 0.02, law + 0.02].clip(0)
    risk = -linprog(
        -(solution.bet().payouts ** -EXPONENT), A_eq=[[1] * 4], b_eq=[1], bounds=bounds
    ).fun
    assert risk <= 1 + 1e-12
    assert risk > 1 - 1e-6 or "drawdown" not in solution.bet().binding


def test_stakes_that_are_not_the_best_are_refused(monkeypatch):
    honest = drawdown.Drawdown._excess
    monkeypatch.setattr(drawdown.Drawdown, "_excess", lambda *given: honest(*given) + 1e-4)
    with pytest.raises(kc.ConvergenceError, match="certified only"):
        kc.kelly([0.6, 0.4], 2, drawdown=LIMIT)


@pytest.mark.parametrize("factor", [0.9, 1.001])
def test_a_solvers_timid_or_risky_stakes_are_refused(factor, monkeypatch):
    honest = BettorProgram.bets

    def scaled(program, *given, **options):
        return [type(b).of(factor * b.stakes) for b in honest(program, *given, **options)]

    monkeypatch.setattr(BettorProgram, "bets", scaled)
    monkeypatch.setattr("kelly_cvx.methods.staking._SHRINKS", (0.0,))
    with pytest.raises(kc.ConvergenceError, match="certified only" if factor < 1 else "break the"):
        kc.solve(AT_LEAST)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kc.kelly([0.6, 0.4], 2, drawdown=0.7), r"\(level, chance\)"),
        (lambda: kc.kelly([0.6, 0.4], 2, drawdown=(70, 0.1)), "level must be"),
        (lambda: kc.kelly([0.6, 0.4], 2, drawdown=(0.99999, 0.1)), "no room"),
        (lambda: kc.kelly([0.6, 0.4], 1.8, cash=False, drawdown=LIMIT), "Allow cash"),
        (
            lambda: kc.solve(kc.Problem(kc.Market(2, odds=1.8, cash=False), drawdown=LIMIT)),
            "Allow cash",
        ),
        (lambda: kc.Problem(kc.Market(2, horizon=2, odds=2), drawdown=LIMIT), "horizon=1"),
        (lambda: kc.solve(AT_LEAST, "dual"), "method='primal'"),
        (lambda: kc.to_cvxpy(AT_LEAST), "side='bettor'"),
        (lambda: kc.dual_function(AT_LEAST, [0.1]), "no dual function"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(kc.ModelError, match=message):
        build()
