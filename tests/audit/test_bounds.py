"""Each term of the certificate, against numbers worked by hand."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.audit.certificate import Audited, affordable, best_possible, certify
from tests.support import close, laid_out

COIN = kc.Market(2, horizon=4, odds=2)
INSTANCE = laid_out(kc.Problem(COIN, COIN.mean([0, 10]) >= 6))


def every_round(*column):
    return [np.array(column)[:, None]] * 4


def judged(law, theta):
    """Judge the bets (0.4, 0.6), with a law's own divergence as the ceiling."""
    paid, ceiling = every_round(*np.log([0.8, 1.2])), every_round(*np.log(2 * np.array(law)))
    mass = INSTANCE.flow.forward(every_round(*law))
    return certify(INSTANCE, paid, np.array([theta]), mass, ceiling)


def test_a_law_that_misses_the_knowledge_is_charged_for_it():
    theta, best = math.log(1.5), 4 * (0.4 * math.log(0.8) + 0.6 * math.log(1.2))
    certificate = judged([0.5, 0.5], theta)
    close(certificate.lower, best)
    close(certificate.upper, 2 * theta * 4 * 0.1)  # the law's own growth is zero, and no bound
    close(certificate.residual, 0.1)  # per round, and relative to the range of 10
    close(certificate.gap, certificate.upper - best)
    close(judged([0.3, 0.7], theta).gap, 4 * (0.3 * math.log(0.6) + 0.7 * math.log(1.4)) - best)
    close(judged([0.4, 0.6], theta).gap, 0)


@pytest.mark.parametrize(
    ("upper", "gap", "residual", "error"),
    [
        (0, 1e-3, 0, 1e-3 / 4),
        (10, 1e-3, 0, 1e-4),
        (0, 0, 1e-3, 1e-3),
        (0, math.nan, 0, math.inf),
        (math.inf, math.inf, 0, math.inf),
    ],
)
def test_the_error_is_per_round_and_never_nan(upper, gap, residual, error):
    audited = Audited(INSTANCE, None, None, kc.Certificate(0.0, upper, gap, residual))
    assert audited.error == error
    with pytest.raises(kc.ConvergenceError):
        audited.require(9e-5)


@pytest.mark.parametrize("cash", [True, False])
@pytest.mark.parametrize(
    "book",
    [{"odds": [2.5, 3.2, 2.8]}, {"payoffs": kc.table([[3, 0.1], [0, 1], [0.2, 0.5]], "x asset")}],
)
def test_no_prices_bring_the_upper_bound_below_kellys_growth(book, cash):
    market, law = kc.Market(3, cash=cash, **book), np.array([0.45, 0.3, 0.25])
    instance = laid_out(kc.Problem(market))
    best = kc.growth(market, law, kc.best_response(market, law))
    for prices in np.random.default_rng(0).lognormal(-1, 1, (200, 3, 1)):
        lowered = affordable(instance, [np.log(prices)])
        assert law @ next(best_possible([law[:, None]], lowered))[:, 0] >= best - 1e-12
