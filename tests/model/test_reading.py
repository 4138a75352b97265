"""What the model means, where primal and dual would both follow a misreading."""

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import close, weather


def test_the_first_bet_follows_the_markets_own_previous_outcome():
    solution = kc.solve(kc.Problem(weather(previous="wet")))
    close(solution.bet(t=0, y="clear").stakes, [0.3, 0.7])


def test_one_round_deep_inside_a_long_horizon():
    coin = kc.Market(2, horizon=10**9, odds=2)
    solution = kc.solve(kc.Problem(coin, coin.prob([0, 1], at=100) == 0.9))
    close([solution.bet(t)[1] for t in (99, 100, 101)], [0.5, 0.9, 0.5])


@pytest.mark.parametrize("chance", [0.2, 0.8])
def test_a_conditional_equality_binds_from_either_side(chance):
    market = kc.Market(2, 2, odds=2, initial=0.5)
    solution = kc.solve(kc.Problem(market, market.prob([0, 1], given=lambda y: y == 1) == chance))
    close(solution.bet(y=1)[1], chance)


def test_one_round_is_undiscounted_wherever_its_values_lie():
    close(kc.expected(weather(discount=0.5).expect([5, 6], at=2), [0.2, 0.8]), 5.8)


def test_directed_information_is_discounted():
    def information(horizon):
        market = kc.Market(2, 2, horizon, 2, 0.5, 0.5, discount=0.5)
        return kc.directed_information(market, lambda x, y: 0.9 if x == y else 0.1)

    close(information(2), 1.5 * information(1))


def test_bets_for_another_market_must_be_possible_in_this_one():
    timid = kc.best_response(weather(odds=1.9), [0.6, 0.4])
    with pytest.raises(kc.ModelError, match="holds cash"):
        kc.growth(weather(odds=1.9, cash=False), 0.5, timid)
    with pytest.raises(kc.ModelError, match="needs previous="):
        kc.growth(weather(odds=2, previous=None), 0.5, kc.best_response(weather(), 0.5))


def test_a_prior_does_not_unmask_an_action():
    options = {"prior": [0.5, 0.3, 0.2], "allowed": [True, True, False]}
    market = kc.Market.from_mdp(np.ones((1, 3, 1)), [1], 1, **options)
    close(kc.solve(kc.Problem(market)).bet().stakes, [5 / 8, 3 / 8, 0])
