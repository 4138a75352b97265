"""Each safeguard of the optimiser, on a problem that needs it."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import (
    EXACT,
    close,
    shares_of,
)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("odds", [6, 5.7])
@pytest.mark.parametrize("angle", 10.0 ** -np.arange(3, 11))
def test_nearly_collinear_constraints_are_solved_or_refused(method, angle, odds):
    faces, law = np.arange(1.0, 7), [0.3, 0.05, 0.05, 0.1, 0.1, 0.4]
    die = kc.Market(6, odds=odds)

    def stakes(second):
        problem = kc.Problem(die, [die.mean(f) == f @ law for f in (faces, second)])
        return kc.solve(problem, method).bet().stakes

    try:
        answer = stakes(faces + angle * (faces - 3.5) ** 2)
    except kc.ConvergenceError as error:
        answer = str(error)
    if isinstance(answer, str):
        assert angle < 1e-5
        assert "collinear" in answer
    else:
        close(answer, stakes(faces**2), 1e-8)


def test_a_small_problem_fails_in_few_steps(monkeypatch):
    steps = []
    monkeypatch.setattr("kelly_cvx.progress.Progress.advance", lambda *_, **__: steps.append(1))
    market, shares = shares_of(2.8)
    touching = [shares.within([0.5 + d, 0.3 - d, 0.2], 0.05 * math.sqrt(2)) for d in (0, 0.1)]
    with pytest.raises(kc.ConvergenceError):
        kc.solve(kc.Problem(market, touching))
    assert len(steps) < 400


@pytest.mark.parametrize("odds", [2, 1.9])
def test_a_rare_row_that_is_still_missed_is_an_error_though_no_gap_shows_it(odds):
    market = kc.Market(2, 2, odds=odds, initial=[1, 1e-30])
    problem = kc.Problem(market, market.prob([0, 1], given=lambda y: y == 1) == 1 - 1e-6)
    close(kc.solve(problem).bet(y=1).payouts, kc.kelly([1e-6, 1 - 1e-6], odds).payouts, 1e-12)
    with pytest.raises(kc.ConvergenceError, match="of its own size"):
        kc.solve(problem, max_steps=1)
