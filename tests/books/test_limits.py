"""Caps, short sales and borrowing."""

import math
import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog

import kelly_cvx as kc
from kelly_cvx.books.limits import Limits
from kelly_cvx.inputs.labels import Labels
from tests.brute_force import solved
from tests.support import EXACT, close, forecast, seeds

STOCK = kc.table([[1.2], [0.9]], "x asset")


def test_leverage_and_a_short_sale():
    plain, levered = (
        kc.kelly([0.5, 0.5], payoffs=STOCK),
        kc.kelly([0.5, 0.5], payoffs=STOCK, leverage=5),
    )
    short = kc.kelly(
        [0.5, 0.5], payoffs=kc.table([[0.8], [1.1]], "x asset"), leverage=5, min_stake=-5
    )
    close([plain[0], levered[0], levered.cash, short[0], short.cash], [1, 2.5, -1.5, -2.5, 3.5])
    assert (plain.binding, levered.binding) == ({"leverage": ()}, {})
    assert "binds  leverage" in str(plain)


def test_a_cap_by_label_is_met_exactly_and_named():
    bet = kc.kelly({"a": 0.45, "b": 0.3, "c": 0.25}, [2.5, 3.2, 2.8], max_stake={"a": 0.05})
    assert (bet["a"], bet["c"], bet.binding) == (0.05, 0, {"max_stake": ("a",)})


def test_at_fair_odds_a_limited_bet_is_not_hedged():
    close(kc.kelly([0.6, 0.4], 2, max_stake=0.5).stakes, [0.2, 0])


def test_no_edge_is_exactly_no_stake():
    assert not kc.kelly([0.5, 0.5], [2, 1.5], leverage=2).stakes.any()
    assert not kc.solve(kc.Problem(kc.Market(2, odds=[2, 2], min_stake=-1))).bet().stakes.any()


@pytest.mark.parametrize("method", EXACT)
def test_no_outcome_loses_more_than_everything_even_if_it_is_ruled_out(method):
    market = kc.Market(3, payoffs=kc.table([[1.2], [0.9], [0.5]], "x asset"), leverage=5)
    solution = kc.solve(kc.Problem(market, market.divergence([0.6, 0.4, 0]) <= 1e-3), method)
    close([solution.bet()[0], solution.bet().payouts[2]], [2, 0], 1e-9)
    close(kc.best_response(market, [0.6, 0.4, 0]).bet()[0], 2, 1e-9)


def random_limits(rng, assets):
    lower = rng.choice([0, -0.5, -3, 0.05], assets)
    upper = np.maximum(rng.choice([50, 1 / assets, 0.05, 0, 2], assets), lower)
    return lower, upper, rng.choice([1, 2, 10, 0.5]), bool(rng.random() < 0.6)


@pytest.mark.parametrize("seed", seeds(25, 300))
def test_kelly_against_a_plain_program(seed):
    rng = np.random.default_rng(seed)
    outcomes, assets = rng.integers(2, 30), rng.integers(1, 8)
    law, returns = rng.dirichlet(np.ones(outcomes)), rng.lognormal(0, 0.3, (outcomes, assets))
    lower, upper, leverage, cash = random_limits(rng, assets)
    stakes = cp.Variable(assets)
    rows = [stakes >= lower, stakes <= upper, cp.norm1(stakes) <= leverage]
    rows += [cp.sum(stakes) == 1] * (not cash)
    best = solved(cp.Problem(cp.Maximize(law @ cp.log(1 + (returns - 1) @ stakes)), rows))
    options = {"min_stake": lower, "max_stake": upper, "leverage": leverage, "cash": cash}
    if best == -math.inf:
        with pytest.raises(kc.ModelError, match="no stakes meet"):
            kc.kelly(law, payoffs=kc.table(returns, "x asset"), **options)
        return
    bet = kc.kelly(law, payoffs=kc.table(returns, "x asset"), **options)
    stakes.value = bet.stakes
    assert max(np.max(row.violation()) for row in rows) < 1e-12
    close(law @ np.log(returns @ bet.stakes + bet.cash), best, 1e-6)


def test_the_greatest_worth_is_that_of_a_linear_program():
    rng, checked = np.random.default_rng(0), 0
    while checked < 60:
        lower, upper, leverage, cash = random_limits(rng, 4)
        worths, both = rng.uniform(0, 2, 4), np.hstack([np.eye(4), -np.eye(4)])
        best = linprog(
            (1 - worths) @ both,
            np.vstack([both, -both, np.ones(8)]),
            np.r_[upper, -lower, leverage],
            *([] if cash else [[np.ones(4) @ both], [1]]),
        )
        if best.success:
            limits = Limits.read(Labels(4, "assets"), lower, upper, leverage, cash)
            close(limits.greatest_worth(worths[:, None], np.ones(1)), 1 - best.fun)
            checked += 1


def test_limits_go_wherever_a_market_goes():
    problem = forecast(odds=1.9, max_stake={"wet": 0.1}, min_stake=-0.05)
    solution = pickle.loads(pickle.dumps(kc.solve(problem)))
    market, frame = problem.market, solution.strategy.to_frame()
    assert (frame.wet.max(), frame.dry.min()) == (0.1, -0.05)
    assert "max_stake on wet" in str(solution)
    assert "max_stake 0.1 to inf" in str(market)
    typed = kc.table(solution.strategy.to_array(), "t y x")
    close(kc.worst_case(problem, typed).growth, solution.growth, 1e-8)
    close(solution.strategy.scaled(0.5).to_array(), solution.strategy.to_array() / 2)
    paths = kc.simulate(market, solution.adversary, typed, paths=20_000, rng=0)
    close(paths.log_wealth[:, -1].mean(), solution.growth, 0.01)
    assert kc.check(problem, typed).ok
    assert kc.check(problem, kc.solve(forecast(odds=1.9))).diagnosis == ("over-limit",)


def test_a_large_robust_portfolio():
    returns = np.exp(np.random.default_rng(0).standard_t(4, (5000, 20)) / 80 + 5e-4)
    market = kc.Market(5000, payoffs=kc.table(returns, "x asset"), max_stake=0.1)
    solution = kc.solve(kc.Problem(market, market.divergence(1 / 5000) <= 2e-3))
    worst = solution.adversary.probabilities()
    close(worst @ np.log(5000 * worst), 2e-3, 1e-12)
    best = kc.kelly(worst, payoffs=kc.table(returns, "x asset"), max_stake=0.1)
    close(worst @ np.log(best.payouts), solution.growth, 1e-10)


LEVERED = kc.Market(2, payoffs=STOCK, leverage=20, min_stake=-20)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kc.Market(2, odds=2, min_stake=0.3, max_stake=0.2), "exceeds its max_stake"),
        (lambda: kc.Market(2, odds=2, min_stake=0.6), "at least 1.2, but leverage is 1"),
        (lambda: kc.Market(2, odds=2, max_stake=0.4, cash=False), "max_stake sums to 0.8"),
        (lambda: kc.Market(2, odds=2, leverage=0.5, cash=False), "leverage is 0.5"),
        (lambda: kc.Market(2, odds=2, leverage=0), "leverage must be"),
        (lambda: kc.Market(2, odds=2, max_stake=[1, 2, 3]), "one for each of the 2"),
        (lambda: kc.Market(2, odds=2, max_stake={7: 1}), "unknown label"),
        (lambda: kc.Market(2, odds=2, max_stake=math.nan), "NaN"),
        (lambda: kc.Market(2, odds=[1, math.inf], min_stake=-1), "free money"),
        (
            lambda: kc.Market(2, payoffs=STOCK, leverage=9, min_stake=-9, max_stake=-6),
            "more than everything",
        ),
        (lambda: kc.growth(LEVERED, 0.5, [-6]), "can lose more than everything"),
        (lambda: kc.growth(LEVERED, 0.5, [21]), "leverage is 20"),
        (
            lambda: kc.growth(kc.Market(2, payoffs=STOCK), 0.5, kc.best_response(LEVERED, 0.5)),
            "leverage is 1",
        ),
        (
            lambda: kc.best_response(kc.Market(2, odds=2, min_stake=0.1), 0.5).scaled(0.1),
            "min_stake is 0.1",
        ),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(kc.ModelError, match=message):
        build()
