"""The bettor's side of the game."""

import cvxpy as cp
import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.primal import bettor
from tests.support import close, forecast, seeds

FORMS = ("primal", "occupancy")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"odds": 1.9}, {"odds": 1.9, "max_stake": 0.1}])
def test_the_two_sides_meet(form, options):
    problem = forecast(**options)
    program, growth = kc.to_cvxpy(problem, form, side="bettor"), kc.solve(problem).growth
    close(program.solve().growth, growth, 1e-9)
    close(program.problem.solve("CLARABEL"), growth, 1e-6)
    assert [s.shape for s in program.stakes] == [t.shape for t in kc.to_cvxpy(problem, form).tables]


@pytest.mark.parametrize("form", FORMS)
def test_a_cap_as_an_extra_constraint_is_the_markets_own(form):
    program = kc.to_cvxpy(forecast(odds=1.9), form, side="bettor")
    capped = program.solve([cp.vec(stakes, order="C") <= 0.1 for stakes in program.stakes])
    close(capped.growth, kc.solve(forecast(odds=1.9, max_stake=0.1)).growth, 1e-7)
    assert "The guarantee is audited" in str(capped)
    assert program.solve(program.stakes[0] <= 1).stats.polished


def test_a_constraint_may_tie_the_rounds_together():
    problem = forecast(odds=1.9)
    program = kc.to_cvxpy(problem, "occupancy", side="bettor")
    turnover = cp.Variable()
    changes = cp.abs(program.stakes[1] - program.stakes[0]) + cp.abs(
        program.stakes[2] - program.stakes[1]
    )
    steady = program.solve([cp.sum(changes) <= turnover, turnover <= 0.01])
    assert np.abs(np.diff(steady.strategy.to_array(), axis=0)).sum() <= 0.01 + 1e-7
    close(kc.worst_case(problem, steady).growth, steady.growth, 1e-8)
    assert steady.growth < kc.solve(problem).growth - 1e-4


@pytest.mark.parametrize("seed", seeds(3, 40))
def test_random_problems_under_a_norm(seed):
    problem = kc.catalog.random(seed, margin=0.03)
    program = kc.to_cvxpy(problem, FORMS[seed % 2], side="bettor")
    solution = program.solve(
        [cp.norm(cp.vec(stakes, order="C")) <= 0.15 for stakes in program.stakes]
    )
    close(kc.worst_case(problem, solution).growth, solution.growth, 1e-8)


def test_extra_constraints_where_the_signals_ignore_the_outcomes():
    def tipster(**limits):
        market = kc.Market(
            2, 2, 3, 1.9, kc.table([[0.9, 0.1], [0.3, 0.7]], "y y_next"), 0.5, **limits
        )
        return kc.Problem(market, [market.prob([1, 0], at=t) >= 0.6 + t / 10 for t in range(3)])

    program = kc.to_cvxpy(tipster(), "occupancy", side="bettor")
    capped = program.solve([stakes <= 0.3 for stakes in program.stakes])
    close(capped.strategy.to_array(), kc.solve(tipster(max_stake=0.3)).strategy.to_array(), 1e-4)


def test_a_program_wrong_by_one_percent_is_caught(monkeypatch):
    honest = bettor.Guarantee
    monkeypatch.setattr(bettor, "Guarantee", lambda cells, loss: honest(cells, 1.01 * loss))
    program = kc.to_cvxpy(forecast(), side="bettor")
    with pytest.raises(kc.ConvergenceError, match="does not solve the CVXPY program"):
        program.solve()
    with pytest.raises(kc.ConvergenceError, match="certified only"):
        program.solve(program.stakes[0] <= 0.1)


def test_bad_input():
    program, other = kc.to_cvxpy(forecast(), side="bettor"), kc.to_cvxpy(forecast())
    for build, message in [
        (lambda: program.solve(program.stakes[0] >= 0.6), "no stakes meet"),
        (lambda: program.solve(other.tables[0] >= 0.1), "this program's stakes"),
        (lambda: program.solve(program.stakes[0] <= np.nan), "holds NaN"),
        (lambda: program.solve(program.stakes[0] <= cp.Variable(boolean=True)), "integer"),
        (lambda: program.tables, "side='adversary'"),
        (lambda: other.stakes, "side='bettor'"),
        (lambda: kc.to_cvxpy(forecast(), side="house"), "choose from"),
    ]:
        with pytest.raises(kc.ModelError, match=message):
            build()
