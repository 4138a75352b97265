"""Knowledge whose parts overlap barely, or only to rounding."""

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
@pytest.mark.parametrize("odds", [3, 2.99, 2.8, 2])
def test_shares_typed_to_ten_digits(odds, method):
    market, shares = shares_of(odds)
    typed = [0.6666666667, 0.1666666667, 0.1666666667]
    for known in (shares == typed, shares >= typed):
        solution = kc.solve(kc.Problem(market, known), method)
        close(solution.bet().payouts, kc.kelly([4 / 6, 1 / 6, 1 / 6], odds).payouts, 1e-8)
    with pytest.raises(kc.InfeasibleError):
        kc.solve(kc.Problem(market, shares == [0.666666667, 0.166666667, 0.166666667]), method)


@pytest.mark.parametrize("method", EXACT)
@pytest.mark.parametrize("odds", [3, 2.8])
@pytest.mark.parametrize("overlap", [0.099 - 0.07 * math.sqrt(2), 1e-2, 1e-7])
def test_two_balls_that_overlap(overlap, odds, method):
    market, shares = shares_of(odds)
    first = shares.within([0.5, 0.3, 0.2], 0.05)

    def solve(overlap):
        second = shares.within([0.57, 0.23, 0.2], 0.07 * math.sqrt(2) - 0.05 + overlap)
        return kc.solve(kc.Problem(market, [first, second]), method)

    solution = solve(overlap)
    assert np.linalg.norm(solution.adversary.probabilities() - [0.5, 0.3, 0.2]) <= 0.05 + 1e-9
    close(kc.growth(market, solution.adversary, solution), solution.growth, 1e-9)
    assert solution.stats.iterations < 100
    with pytest.raises(kc.InfeasibleError):
        solve(-overlap)
