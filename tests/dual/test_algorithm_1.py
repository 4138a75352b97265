"""The paper's gradient method."""

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import bet_distance, close, forecast


def test_algorithm_1_reaches_the_same_answer_and_leaves_a_trace():
    slow, exact = kc.solve(forecast(), "gradient"), kc.solve(forecast(), "primal")
    close(slow.growth, exact.growth, 1e-9)
    assert bet_distance(exact, slow) <= 1e-5
    values = [step.value for step in slow.stats.trace]
    assert len(values) > 10
    assert np.diff(values).min() > -1e-14
    with pytest.raises(kc.ConvergenceError, match="max_steps"):
        kc.solve(forecast(), "gradient", max_steps=3)


def test_algorithm_1_takes_the_papers_step():
    problem = kc.catalog.get("die").problem
    trace = kc.solve(problem, "gradient", learning_rate=lambda t: 0.3 / (1 + t / 50)).stats.trace
    close(trace[1].theta, [0 - 0.3 * (3.5 - 4.5)])


def test_algorithm_1_takes_no_newton_step(monkeypatch):
    monkeypatch.setattr("kelly_cvx.ascent.climb.Climb.__init__", None)
    assert kc.solve(forecast(), "gradient").growth > 0


def test_algorithm_1_finds_a_face_that_no_single_constraint_shows():
    market = kc.Market(3, odds=3)
    problem = kc.Problem(market, [market.prob([1, 0, 0]) >= 0.4, market.prob([0, 1, 0]) >= 0.6])
    stakes = kc.solve(problem, "gradient").bet().stakes
    close(stakes, [0.4, 0.6, 0], 1e-6)
    assert stakes[2] == 0


def test_a_slack_constraint_has_a_multiplier_of_exactly_zero():
    problem = forecast()
    known = [*problem.constraints, problem.market.prob([0, 1]).between(0.3, 0.9)]
    assert kc.solve(kc.Problem(problem.market, known), "gradient").multipliers[2] == 0
