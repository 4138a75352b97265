"""The CVXPY program as users receive it."""

import cvxpy as cp
import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.primal import conic
from tests.support import bet_distance, close, forecast


def test_the_program_solves_by_itself_and_its_tables_are_causal():
    problem = forecast(2)
    program, solution = kc.to_cvxpy(problem), kc.solve(problem)
    program.problem.solve(solver="CLARABEL")
    close(program.problem.value, solution.growth, 1e-7)
    first, second = (table.value for table in program.tables)
    assert second.shape == (3, 2, 3, 2)
    close(second.sum(axis=3), np.repeat(first[..., None], 3, axis=2), 1e-7)
    close(
        second[1, 0, 2] / first[1, 0],
        solution.bet(ys=["cloudy", "stormy"], xs_prev=["dry"]).stakes,
        1e-3,
    )


@pytest.mark.parametrize("odds", [2, 1.9])
@pytest.mark.parametrize("form", ["primal", "occupancy"])
def test_an_extra_constraint_matches_its_native_form(form, odds):
    problem = forecast(odds=odds, discount=0.9)
    market, program = problem.market, kc.to_cvxpy(problem, form)
    chance = program.tables[0][2, 1] / (1 if form == "primal" else 0.2)
    native = market.prob(lambda x: x == "wet", given=lambda y: y == "stormy", at=0) >= 0.9
    exact = kc.solve(kc.Problem(market, [*problem.constraints, native]), "primal")
    solution = program.solve([chance >= 0.9])
    close(solution.growth, exact.growth, 1e-7)
    close(solution.bet(t=0, y="stormy").stakes, exact.bet(t=0, y="stormy").stakes, 1e-4)
    assert not solution.stats.polished
    assert "Not polished" in str(solution)


def test_a_convex_extra_constraint():
    die, centre = kc.Market(3, odds=3), np.array([0.6, 0.3, 0.1])
    program = kc.to_cvxpy(kc.Problem(die))
    exact = kc.solve(kc.Problem(die, die.mean(kc.table(np.eye(3), "x k")).within(centre, 0.1)))
    close(program.solve(cp.norm(program.tables[0][0] - centre) <= 0.1).growth, exact.growth, 1e-7)
    entropy = program.solve([cp.sum(cp.rel_entr(program.tables[0][0], centre)) <= 0.02])
    law = entropy.adversary.probabilities()
    close(law @ np.log(law / centre), 0.02, 1e-7)


def test_slack_extras_keep_the_polish_and_bad_ones_are_errors():
    program = kc.to_cvxpy(forecast())
    slack = program.solve([program.tables[1] <= 1])
    assert slack.stats.polished
    assert bet_distance(slack, kc.solve(forecast())) <= 1e-10
    for bound in (1.5, 1 + 1e-7):
        with pytest.raises((kc.InfeasibleError, kc.ConvergenceError)):
            program.solve([program.tables[0][2, 0] >= bound])
    for wrong in (cp.square(program.tables[0][0, 0]) >= 0.5, True, cp.Variable() >= 0):
        with pytest.raises(kc.ModelError, match="extra_constraints"):
            program.solve([wrong])


def test_a_failed_conic_solve_is_rescued_and_says_so(monkeypatch):
    monkeypatch.setattr(
        conic, "run", lambda *a, **k: conic.SolverReport("CLARABEL", "solver_error", None)
    )
    solution = kc.solve(forecast(), "primal")
    assert solution.stats.rescued
    assert solution.stats.conic_growth is None
    assert bet_distance(solution, kc.solve(forecast())) <= 1e-10
