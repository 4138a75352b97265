"""Fractional Kelly on one bet."""

import pickle

import pytest

import kelly_cvx as kc
from tests.events.books import FEATURES, events_of, season
from tests.support import close


@pytest.mark.parametrize(
    "book",
    [
        {"odds": [2, 1.8]},
        {"odds": [2, 2]},
        {"odds": [2, 1.8], "cash": False},
        {"odds": [2, 1.8], "max_stake": 0.1},
        {"payoffs": kc.table([[1.3], [0.8]], "x asset"), "leverage": 2},
    ],
)
def test_a_scaled_bet_is_the_bet_of_the_scaled_strategy(book):
    market = kc.Market(2, **book)
    problem = kc.Problem(market, market.prob([1, 0]) >= 0.6)
    solution = kc.solve(problem)
    expected = solution.strategy.scaled(0.25).bet()
    for bet in (
        solution.bet(),
        pickle.loads(pickle.dumps(solution.bet())),
        kc.prove(problem).bet(),
    ):
        scaled = bet.scaled(0.25)
        close(scaled.payouts, expected.payouts, 1e-8)
        close([*scaled.stakes, scaled.cash], [*expected.stakes, expected.cash], 1e-8)
        assert scaled.binding == {}


def test_half_a_policys_bet():
    policy = kc.fit(events_of(season(600, edge=1)[0], commission=0.02), FEATURES)
    bet = policy.bet([2.1, 3.4, 3.6], tip="H", derby=False)
    half = bet.scaled(0.5)
    assert half["H"] == bet["H"] / 2 > 0
    close([half.cash, *half.payouts], [(1 + bet.cash) / 2, *(1 + bet.payouts) / 2])


def test_a_scaled_bet_keeps_to_the_limits():
    with pytest.raises(kc.ModelError, match=r"scaled by 0\.1, the bet.*min_stake"):
        kc.kelly([0.6, 0.4], [2, 1.8], min_stake=[0.1, 0]).scaled(0.1)
    with pytest.raises(kc.ModelError, match="factor"):
        kc.kelly([0.6, 0.4], 2).scaled(2)
