"""Secant steps, where a Hessian costs too much."""

import math

import numpy as np
import pytest
from scipy import sparse

import kelly_cvx as kc
from tests.support import close, matching, ring


@pytest.mark.parametrize("kind", ["equal", "between", "ball"])
@pytest.mark.parametrize("sketched", [0, 150])
def test_many_constraints_without_a_hessian(kind, sketched, monkeypatch):
    market = ring(150, 6)
    visits = market.mean(kc.table(sparse.eye_array(150), "y k"))
    centre = matching(market, kc.table(sparse.eye_array(150), "y k")).constraints[0].lower
    known = {
        "equal": visits == centre,
        "between": visits.between(0.98 * centre, 1.02 * centre),
        "ball": visits.within(centre, 1e-3),
    }
    problem = kc.Problem(market, known[kind])
    monkeypatch.setattr("kelly_cvx.ascent.cost._CHEAP_HESSIAN", math.inf)
    dense = kc.solve(problem)
    monkeypatch.setattr("kelly_cvx.ascent.cost._DENSE_WORK", 0)
    monkeypatch.setattr("kelly_cvx.dual.passes.Passes.curvature", None)
    monkeypatch.setattr("kelly_cvx.dual.passes._SKETCH_ROWS", sketched)
    limited = kc.solve(problem)
    close(limited.growth, dense.growth, 1e-9)
    close(limited.strategy.to_frame(), dense.strategy.to_frame(), 1e-6)


@pytest.mark.parametrize("excess", [1e-7, 1e-2])
def test_many_infeasible_constraints(excess):
    market = ring(400, 6)
    problem = matching(market, kc.table(sparse.eye_array(400), "y k"))
    targets = problem.constraints[0].lower + excess * np.eye(400)[3]
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, problem.constraints[0].statistic == targets))
