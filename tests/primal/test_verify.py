"""A conic answer is held to its program: a wrong program is an error, a poor solver is not."""

import copy
import threading
import warnings
from dataclasses import replace

import numpy as np
import pytest
import scs

import kelly_cvx as kc
from kelly_cvx.primal import conic
from kelly_cvx.primal.program import ConicProgram
from kelly_cvx.testing.cases import solved
from tests.support import close, forecast, seeds

FORMS = ("primal", "occupancy")
BOOKS = {
    "fair": {},
    "cash": {"odds": 1.9},
    "payoffs": {"odds": None, "payoffs": kc.table([[1.9, 0.1], [0.2, 1.8]], "x asset")},
}
MISMATCH = "does not solve the CVXPY program"


def spoil(monkeypatch, change):
    honest = ConicProgram.write
    monkeypatch.setattr(ConicProgram, "write", lambda program: change(honest(program)))


def inflated(form):
    return replace(form, divergence=1.01 * form.divergence)


def leaky(form):
    sums, before = form.structure[0].args
    return replace(form, structure=[sums == 0.99 * before, *form.structure[1:]])


def relaxed(form):
    # The right tables stay feasible and keep their value, so only the solver can tell.
    sums, before = form.structure[0].args
    return replace(form, structure=[sums <= before, sums >= 0.99 * before, *form.structure[1:]])


def overstated(form):
    known, row = copy.copy(form.knowledge), form.knowledge.constraints[0]
    tighter = known._stated[0]._replace(constraint=row.expr <= -0.01, multipliers=lambda: 0)
    known._stated = [tighter, *known._stated[1:]]
    return replace(form, knowledge=known)


@pytest.mark.parametrize("book", BOOKS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (inflated, "the objective at its tables"),
        (leaky, "miss a constraint"),
        (overstated, "miss a constraint"),
        (relaxed, "the conic solver reached"),
    ],
)
def test_a_program_wrong_by_one_percent_is_caught(change, finding, form, book, monkeypatch):
    spoil(monkeypatch, change)
    with pytest.raises(kc.ConvergenceError, match=f"{MISMATCH}: .*{finding}"):
        kc.solve(forecast(**BOOKS[book]), form)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("form", FORMS)
def test_prices_that_may_be_one_percent_too_high_are_caught(form, solver, monkeypatch):
    def generous(form):
        cost, wealth = form.structure[-1].args
        return replace(form, structure=[*form.structure[:-1], cost <= 1.01 * wealth])

    spoil(monkeypatch, generous)
    with pytest.raises(kc.ConvergenceError, match="the conic solver reached"):
        kc.solve(forecast(odds=1.9), form, solver=solver)


def test_a_program_without_a_minimum_is_caught(monkeypatch):
    monkeypatch.setattr(conic, "run", lambda *_: conic.SolverReport("CLARABEL", "unbounded", None))
    with pytest.raises(kc.ConvergenceError, match="reached -inf"):
        kc.solve(forecast(), "primal")


@pytest.mark.parametrize(
    "call",
    [
        lambda: kc.dual_function(forecast(), [0.5, -0.5], "primal"),
        lambda: kc.dual_function(forecast(odds=1.9), [0.5, -0.5], "occupancy"),
        lambda: kc.check(forecast(), kc.solve(forecast())),
        lambda: solved.__wrapped__("small", "policy"),
        lambda: (program := kc.to_cvxpy(forecast())).solve([program.tables[0] <= 1]),
    ],
)
@pytest.mark.parametrize("change", [inflated, leaky, relaxed])
def test_every_conic_answer_is_held(call, change, monkeypatch):
    spoil(monkeypatch, change)
    with pytest.raises(kc.ConvergenceError, match=MISMATCH):
        call()


@pytest.mark.parametrize("accuracy", [1e-1, 1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize("seed", seeds(3, 60))
def test_an_inaccurate_solver_is_no_error(seed, accuracy, monkeypatch):
    rough = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], accuracy)
    monkeypatch.setattr(conic, "QUICK", rough)
    problem = kc.catalog.random(seed, margin=0.05 * (seed % 2))
    for form in FORMS:
        close(kc.solve(problem, form).growth, kc.solve(problem).growth, 1e-8)


@pytest.mark.parametrize("seed", seeds(3, 150))
def test_scs_is_no_error(seed):
    problem = kc.catalog.random(seed, margin=0.05 * (seed % 2))
    close(kc.solve(problem, "primal", solver="SCS").growth, kc.solve(problem).growth, 1e-8)


@pytest.mark.parametrize("seed", seeds(6, 150))
def test_the_dual_function_by_each_method(seed):
    problem = kc.catalog.random(seed, margin=0.05 * (seed % 2))
    theta = [np.nan_to_num(m, posinf=0, neginf=0) / 2 for m in kc.solve(problem).multipliers]
    for form in FORMS:
        close(kc.dual_function(problem, theta, form).value, kc.dual_function(problem, theta).value)


def test_the_conic_value_is_printed_beside_the_polished_one():
    solution = kc.solve(forecast(), "primal")
    assert f"conic value  {solution.stats.conic_growth:.6g} nats (CLARABEL: optimal" in str(
        solution
    )
    assert "conic value" in str(kc.dual_function(forecast(), [0, 0], "primal"))
    assert "conic" not in str(kc.solve(forecast()))


@pytest.mark.parametrize("seed", range(60))
def test_the_program_by_itself_gives_the_growth(seed):
    problem = kc.catalog.random(seed)
    close(kc.to_cvxpy(problem).problem.solve(), kc.solve(problem).growth, 5e-6)


@pytest.mark.parametrize("form", FORMS)
def test_the_program_by_itself_on_the_boundary(form):
    market = kc.Market(2, horizon=3, odds=2)
    program = kc.to_cvxpy(kc.Problem(market, market.prob(lambda x: x == 1) == 1), form)
    close(program.problem.solve(), 3 * np.log(2), 5e-6)


def test_ctrl_c_stops_an_scs_solve(monkeypatch):
    honest = scs.solve

    def interrupted(*arguments, **options):
        result = honest(*arguments, **options)
        result["info"]["status_val"] = scs.SIGINT
        return result

    monkeypatch.setattr(scs, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        kc.solve(forecast(), "primal", solver="SCS")


def test_solves_on_threads_leave_the_warning_filters_alone(monkeypatch):
    kc.solve(forecast(), "primal")  # imports may add filters of their own
    before, seen, honest = list(warnings.filters), [], scs.solve

    def watching(*arguments, **options):
        seen.append(list(warnings.filters))
        return honest(*arguments, **options | {"max_iters": 20})  # which CVXPY would warn of

    monkeypatch.setattr(scs, "solve", watching)
    options = {"method": "primal", "solver": "SCS"}
    threads = [threading.Thread(None, kc.solve, None, [forecast()], options) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(seen) >= 4
    assert all(filters == before for filters in [*seen, warnings.filters])
