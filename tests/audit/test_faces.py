"""Cells are removed only where a proof covers them, and wherever it does."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.audit.certificate import audit_worst_case
from kelly_cvx.audit.face import narrow
from kelly_cvx.audit.linear_program import worst_law
from tests.support import close, laid_out


def stay_or_switch():
    return kc.Market(2, 2, math.inf, 2, lambda x, y, y_next: y_next == x ^ y, [0.5, 0.5])


def test_an_entry_of_the_wrong_sign_does_not_spoil_a_proof():
    die = kc.Market(range(1, 7), odds=6)
    problem = kc.Problem(die, [die.mean(lambda x: x) == 6, die.prob(lambda x: x == 3) >= 0])
    assert np.isfinite(narrow(laid_out(problem), np.array([1, -1e-3]), 0.0).log_p_odds).sum() == 1


def test_cells_too_rare_to_show_in_the_sum_are_kept():
    market = kc.Market(2, 2, odds=2, initial=[1, 1e-20])
    problem = kc.Problem(market, market.mean(kc.table([[0.5, 0.5], [0, 1]], "y x")) >= 0.5)
    assert narrow(laid_out(problem), np.ones(1), 0.0) is None


def test_any_chance_of_what_is_ruled_out_rules_a_cell_out():
    market = kc.Market(2, 2, 2, 2, kc.table([[1, 0], [1, 1e-30]], "x y_next"), [1, 0])
    solution = kc.solve(kc.Problem(market, market.prob(lambda y: y == 1) == 0))
    assert solution.bet(t=0, y=0).stakes.tolist() == [1, 0]


def test_a_node_that_is_no_longer_reached_keeps_a_cautious_bet():
    market = kc.Market(2, 2, 2, 2, lambda x, y_next: x == y_next, [1, 0])
    solution = kc.solve(kc.Problem(market, market.prob(lambda x: x == 0) == 1))
    close(solution.bet(t=1, y=1).stakes, [0.5, 0.5])


def test_an_impossible_outcome_does_not_widen_the_range():
    die = kc.Market(range(1, 7), odds=[5] * 5 + [math.inf])
    with pytest.raises(kc.InfeasibleError) as caught:
        kc.solve(kc.Problem(die, die.mean(lambda x: x) == 5.5))
    close(caught.value.achievable, (1, 5))


def test_a_face_or_a_law_that_splits_the_process_has_no_long_run_rate():
    market = stay_or_switch()
    with pytest.raises(kc.ModelError, match="multichain"):
        kc.solve(kc.Problem(market, market.prob(lambda x: x == 0) == 1))
    with pytest.raises(kc.ModelError, match="multichain"):
        kc.growth(market, [1, 0], 0.5, per_round=True)


def test_long_run_shares_out_of_balance_are_balanced_by_the_audit(monkeypatch):
    instance, paid = laid_out(kc.Problem(stay_or_switch())), [np.zeros((2, 2))]
    duals = SimpleNamespace(marginals=np.zeros(3))
    always_leaving = SimpleNamespace(success=True, x=np.array([0, 0, 1.0, 0]), eqlin=duals)
    monkeypatch.setattr("scipy.optimize.linprog", lambda *_, **__: always_leaving)
    theta, claimed = worst_law(instance, paid)
    close(claimed.nodes[0], [1, 0])
    close(audit_worst_case(instance, paid, theta, claimed).mass.nodes[0], [1 / 3, 2 / 3])
