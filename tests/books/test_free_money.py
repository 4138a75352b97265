"""A market never offers what no real one would."""

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import EXACT, close

WITH_A_BOND = kc.table([[1.2, 1.01], [0.9, 1.01]], "x asset")


def test_odds_of_one_cannot_be_laid():
    close(kc.kelly([0.2, 0.8], [4, 1], min_stake=-1).stakes, [-1 / 15, 0])
    close(kc.slate([[0.2, 0.8]], [[4, 1]], min_stake=-1).stakes, [[-1 / 15, 0]], 1e-9)
    cautious = kc.kelly([0.2, 0.8], [4, 1], min_stake=-1, drawdown=(0.7, 0.1))
    assert -1 / 15 < cautious[0] < 0 == cautious[1]


@pytest.mark.parametrize("method", [*EXACT, "bettor"])
def test_nor_in_just_the_states_where_they_are_one(method):
    odds = kc.table([[4, 1], [4, 1.3]], "y x")
    market = kc.Market(2, 2, odds=odds, initial=[0.5, 0.5], min_stake=-1)
    problem = kc.Problem(
        market, [market.prob([1, 0], given=lambda y, s=s: y == s) <= 0.2 for s in (0, 1)]
    )
    solution = (
        kc.to_cvxpy(problem, side="bettor").solve()
        if method == "bettor"
        else kc.solve(problem, method)
    )
    close(solution.bet(y=0).stakes, [-1 / 15, 0], 1e-9)
    assert solution.bet(y=1)[1] < 0
    assert solution.certificate.lower <= kc.prove(problem).lower + 1e-12 <= solution.growth + 1e-10
    with pytest.raises(kc.ModelError, match="whose odds are 1"):
        kc.worst_case(problem, [0, -0.5])


@pytest.mark.parametrize("limits", [{"cash": False, "leverage": 3}, {"max_stake": [1, -0.1]}])
def test_limits_that_would_need_that_lay_are_refused(limits):
    with pytest.raises(kc.ModelError, match="laying at odds of 1"):
        kc.Market(2, odds=[4, 1], min_stake=-1, **limits)


def test_a_riskless_asset_cannot_be_bought_with_free_borrowing():
    with pytest.raises(kc.ModelError, match=r"pays 1\.01 in every outcome.*a riskless rate"):
        kc.kelly([0.5, 0.5], payoffs=WITH_A_BOND, leverage=3)
    with pytest.raises(kc.ModelError, match="riskless rate"):
        kc.Market(2, odds=[1.1, np.inf], leverage=2)
    assert kc.kelly([0.5, 0.5], payoffs=WITH_A_BOND, leverage=3, max_stake=[3, 0])[0] > 1
    assert kc.kelly([0.5, 0.5], payoffs=WITH_A_BOND, leverage=3, max_stake=0.5).cash == 0


def test_the_advice_on_a_riskless_rate_gives_the_bet_with_a_short_bond():
    excess = kc.kelly(
        [0.5, 0.5], payoffs=kc.table(WITH_A_BOND.array[:, :1] / 1.01, "x asset"), leverage=3
    )
    with_bond = kc.kelly([0.5, 0.5], payoffs=WITH_A_BOND, cash=False, min_stake=[0, -3], leverage=6)
    close([excess[0], excess.cash], with_bond.stakes, 1e-8)


def test_an_asset_that_always_beats_cash_is_noted():
    def notes(payoffs):
        return " ".join(
            kc.solve(kc.Problem(kc.Market(2, payoffs=payoffs, assets=["stock", "bond"]))).notes
        )

    assert "Asset bond pays more than cash" in notes(WITH_A_BOND)
    assert "stock, bond" in notes(kc.table([[120, 101], [90, 101]], "x asset"))
    assert not notes(kc.table([[1.2, 1], [0.9, 1]], "x asset"))


def test_net_returns_are_refused_with_advice():
    with pytest.raises(kc.ModelError, match=r"-0\.1.*net returns.*add one"):
        kc.Market(2, payoffs=kc.table([[0.2], [-0.1]], "x asset"))
