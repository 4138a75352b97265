"""Where the guarantee hardly tells bets apart, the bets and the multipliers are right even so."""

import math
import pickle

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.methods import slopes, vanishing
from kelly_cvx.primal.drawdown_steps import refined
from tests.support import EXACT, close

PUSH = kc.table([[1.95], [1], [0]], "x asset")
KELLY = 0.6 - 0.4 / 0.95


@pytest.mark.parametrize("method", EXACT)
def test_a_bet_that_is_always_pushed_is_kellys(method):
    market = kc.Market(3, payoffs=PUSH)
    solution = kc.solve(kc.Problem(market, market.prob([1, 0, 0], given=[1, 0, 1]) >= 0.6), method)
    close(solution.bet()[0], KELLY, 1e-9)
    assert (solution.growth, solution.empty, solution.multipliers) == (0, (0,), (0,))


def beside_a_real_edge(conditional):
    market = kc.Market(3, 2, 3, payoffs=PUSH, dynamics=[0.5, 0.5], initial=[0.5, 0.5])
    win, lose = (market.prob(lambda x, y, z=z: x == z and y == 0) for z in (0, 2))
    unless_pushed = market.prob([1, 0, 0], given=lambda x, y: x != 1 and y == 0) >= 0.6
    always = market.prob([1, 0, 0], given=lambda y: y == 1) >= 0.7
    return kc.Problem(market, [unless_pushed if conditional else win >= 1.5 * lose, always])


@pytest.mark.parametrize("conditional", [True, False])
def test_so_it_is_beside_a_real_edge(conditional):
    solution = kc.solve(beside_a_real_edge(conditional))
    close([solution.bet(1, y)[0] for y in (0, 1)], [KELLY, 0.7 - 0.3 / 0.95], 1e-9)


def test_a_limit_that_gives_up_the_guarantee_is_not_taken(monkeypatch):
    market = kc.Market(3, 2, payoffs=PUSH, initial=[0.5, 0.5])
    unless_pushed = market.prob([1, 0, 0], given=lambda x, y: x != 1 and y == 0) >= 0.6
    pooled = market.mean(kc.table([[0.1, 0, 0.1], [1, 0, 0]], "y x")) >= 0.35
    problem = kc.Problem(market, [unless_pushed, pooled])
    best = kc.prove(problem)
    for shares in (vanishing._FORCED_SHARES, (0.5,)):
        monkeypatch.setattr(vanishing, "_FORCED_SHARES", shares)
        close(kc.solve(problem).growth, float(best.lower))


def test_without_that_limit_nothing_is_staked(monkeypatch):
    monkeypatch.setattr(vanishing, "_FORCED_SHARES", ())
    market = kc.Market(3, payoffs=PUSH)
    problem = kc.Problem(market, market.prob([1, 0, 0], given=[1, 0, 1]) >= 0.6)
    assert kc.solve(problem).bet().cash == 1


@pytest.mark.parametrize("beyond", [-1e-7, 0, 1e-8, 1e-6])
def test_a_limit_that_the_best_bet_just_touches(beyond):
    cap, best = 0.2 + beyond, 0.2 + min(beyond, 0)
    market = kc.Market(2, odds=[2, 1], max_stake=cap)
    close(kc.kelly([0.6, 0.4], [2, 1], max_stake=cap)[0], best)
    close(kc.kelly([0.6, 0.4], [2, 1], leverage=cap)[0], best)
    close(kc.slate([[0.6]], 2, max_stake=cap).stakes, best)
    close(kc.solve(kc.Problem(market, market.prob([1, 0]) >= 0.6)).bet()[0], best, 1e-9)


def test_an_asset_that_is_only_just_not_worth_a_stake():
    bet = kc.kelly([0.5, 0.25, 0.25], payoffs=kc.table(np.diag([3, 3, 1]), "x asset"))
    close(bet.stakes, [0.25, 0, 0])


@pytest.mark.parametrize("p", [0.5001, 0.501, 0.51])
def test_a_tiny_edge_under_a_drawdown_limit(p):
    def known(chance):
        return kc.kelly([chance, 1 - chance], [2, 1], drawdown=(0.7, 0.1))[0]

    def growth(chance):
        return chance * math.log1p(known(chance)) + (1 - chance) * math.log1p(-known(chance))

    market = kc.Market(2, odds=[2, 1])
    solution = kc.solve(kc.Problem(market, market.prob([1, 0]) >= p, drawdown=(0.7, 0.1)))
    close(solution.bet()[0] / known(p), 1, 1e-5)
    close(solution.multipliers[0] * 2e-5 / (growth(p + 1e-5) - growth(p - 1e-5)), 1, 1e-3)
    assert solution.certificate.lower <= growth(p) + 1e-15 <= solution.certificate.upper


def test_a_tiny_edge_on_two_outcomes_under_a_drawdown_limit():
    law, odds = np.array([0.3001, 0.2001, 0.4998]), [1 / 0.3, 5, 1]
    market = kc.Market(3, odds=odds)
    known = market.mean(kc.table(np.eye(3)[:, :2], "x k")) >= law[:2]
    found = kc.solve(kc.Problem(market, known, drawdown=(0.7, 0.1))).bet().stakes
    close(found[:2] / kc.kelly(law, odds, drawdown=(0.7, 0.1)).stakes[:2], 1, 1e-3)


@pytest.mark.parametrize("method", EXACT)
def test_the_slope_of_a_chance_held_at_zero_is_finite_with_cash(method):
    market = kc.Market(3, odds=[2, 2, 1])
    known = [market.prob([1, 0, 0], given=[1, 1, 0]) >= 0.6, market.prob([0, 0, 1]) == 0]
    solution = pickle.loads(pickle.dumps(kc.solve(kc.Problem(market, known), method)))
    close(solution.multipliers[1], math.log(0.8) - solution.growth, 1e-6)


@pytest.mark.parametrize(
    ("odds", "known", "slope"),
    [
        (3, lambda m: m.transport([0.6, 0.3, 0.1]) <= 0, -math.log(6)),
        (
            3,
            lambda m: m.transport([0.6, 0.3, 0.1], lambda a, b: 2 * abs(a - b)) <= 0,
            -math.log(3) / 2,
        ),
        (2.5, lambda m: m.divergence([1 / 3] * 3) <= 0, 0),
        (3, lambda m: m.transport([0.6, 0.4, 0]) <= 0, -math.inf),
        (3, lambda m: m.divergence([0.6, 0.3, 0.1]) <= 0, -math.inf),
        (2.9, lambda m: m.prob([0, 0, 1]) <= 0, -math.inf),
        (3, lambda m: m.prob([1, 1, 0]) >= 1, math.inf),
    ],
)
def test_the_one_sided_slopes(odds, known, slope):
    market = kc.Market(3, odds=odds)
    close(kc.solve(kc.Problem(market, known(market))).multipliers[0], slope, 1e-6)


def test_a_slope_that_cannot_be_found_is_nan(monkeypatch):
    def fail(*_):
        raise kc.ConvergenceError

    market = kc.Market(3, odds=3)
    solution = kc.solve(kc.Problem(market, market.transport([0.6, 0.3, 0.1]) <= 0))
    monkeypatch.setattr(slopes, "maximise", fail)
    assert math.isnan(solution.multipliers[0])


def test_a_refinement_that_earns_less_is_not_taken(monkeypatch):
    def spoilt(*arguments):
        better = refined(*arguments)
        return better._replace(stakes=better.stakes / 100)

    monkeypatch.setattr("kelly_cvx.methods.staking.refined", spoilt)
    market = kc.Market(2, odds=[2, 1])
    solution = kc.solve(kc.Problem(market, market.prob([1, 0]) >= 0.5001, drawdown=(0.7, 0.1)))
    assert solution.bet()[0] > 2e-5
