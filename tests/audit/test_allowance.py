"""Each thing that a bound relies on moves it outwards, when it is planted large enough to see."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.audit import allowance
from kelly_cvx.audit.certificate import certify, from_solver
from kelly_cvx.audit.face import SeparationError, narrow
from kelly_cvx.books.book import Bets
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.flow.flow import Flow
from kelly_cvx.knowledge.transport import Transport
from kelly_cvx.numerics import markov, sparse
from tests.audit.test_allowed import column
from tests.support import close, laid_out

COIN = kc.Market(2, odds=2)
HEADS = COIN.prob([1, 0])


def certified(stakes=(0.6, 0.4), **options):
    instance = laid_out(kc.Problem(COIN, HEADS >= 0.6))
    mass, paid = instance.flow.forward([column(0.6, 0.4)]), [np.log(2 * column(*stakes))]
    theta, ceiling = np.array([math.log(1.5)]), [np.log(column(1.2, 0.8))]
    return certify(instance, paid, theta, mass, ceiling, **options)


@pytest.mark.parametrize(
    ("planted", "below", "above"), [("for_values", 1e-3, 0), ("for_mass", 0, 1e-3)]
)
def test_an_allowance_moves_its_bound(planted, below, above, monkeypatch):
    before = certified()
    monkeypatch.setattr(allowance, planted, lambda *_: 1e-3)
    after = certified()
    close([before.lower - after.lower, after.upper - before.upper], [below, above])


def test_what_is_overspent_is_charged():
    close(certified().lower - certified(overspent=1e-3).lower, 1e-3)


def test_a_bound_is_raised_to_zero_only_if_no_loss_is_known(monkeypatch):
    monkeypatch.setattr(allowance, "for_values", lambda *_: 1.0)
    assert certified().lower < 0 == certified(safe=True).lower
    assert certified((0.1, 0.9), safe=True).lower < 0


def test_a_solvers_bound_is_moved_by_its_tolerance():
    certificate = from_solver(1.0, 1.0, 0.0, 10.0, lower_too=True)
    close([1 - certificate.lower, certificate.upper - 1], [1e-9] * 2, 1e-15)


def test_the_rounding_of_a_charge_for_deviating_grows_with_its_multiplier():
    instance = laid_out(kc.Problem(COIN, COIN.divergence([0.6, 0.4]) <= 0.01))
    assert allowance.for_rounding(instance, np.array([-1e6]), 0, np.zeros(1), 0) > 1e-10


def test_what_the_values_lack_of_a_fixed_point_is_charged():
    class Unsettled:
        uncounted_rise = 1e-3

    instance = laid_out(kc.Problem(COIN))
    close(allowance.for_values(instance, Unsettled, instance.flow.forward([column(1, 0)])), 1e-3)


@pytest.mark.parametrize(
    "doubt",
    [
        (allowance, "for_values", lambda *_: 1.0),
        (Flow, "checked", lambda _, mass: mass._replace(error=1.0)),
    ],
)
def test_constraints_are_not_called_infeasible_within_the_doubt(doubt, monkeypatch):
    instance = laid_out(kc.Problem(COIN, [HEADS >= 0.61, HEADS <= 0.6]))
    with pytest.raises(SeparationError):
        narrow(instance, np.array([1.0, -1.0]), 1e-9)
    monkeypatch.setattr(*doubt)
    assert narrow(instance, np.array([1.0, -1.0]), 1e-9) is None


def test_cash_is_no_safe_bet_where_a_stake_is_forced():
    market = kc.Market(2, odds=1.9, min_stake=[0.1, 0])
    assert laid_out(kc.Problem(market)).riskless_bets is None


def test_stakes_that_beat_their_own_upper_bound_are_refused(monkeypatch):
    monkeypatch.setattr(Payoffs, "placed", lambda *_: Bets.of(column(0.9), np.full(1, 0.9)))
    book = laid_out(kc.Problem(kc.Market(2, payoffs=kc.table([[2], [0]], "x asset")))).book[0]
    with pytest.raises(kc.ConvergenceError, match="certified only"):
        book.kelly(column(0.6, 0.4))


def test_a_time_to_leave_that_is_lost_in_rounding_is_no_bound():
    chain = sparse.csr_array([[1 - 2.0**-52]])
    assert markov._durations(chain, sparse.csr_array([[2.0**-52]])) is None


def test_an_impossible_outcome_has_no_worth():
    market = kc.Market(3, odds=[2, 2, math.inf], max_stake=0.5)
    worths, of_cash = laid_out(kc.Problem(market)).book[0].worths(column(0.5, 0.4, 7))
    close([*worths[:, 0], *of_cash], [1, 0.8, 0, 0.9])


UPHILL = np.array([[0, 1], [0.25, 0]])  # from the first outcome to the second costs the most


def test_mass_that_a_plan_leaves_over_is_moved_at_the_greatest_cost(monkeypatch):
    monkeypatch.setattr(Transport, "plan", lambda *_: column(0.6, 0, 0, 0.3))
    assert Transport(column(0.7, 0.3), UPHILL).of(column(0.6, 0.4)) >= 0.1


def test_a_transport_cost_runs_from_the_model_to_the_law():
    transport = Transport(column(1, 0), UPHILL)
    close(transport.of(column(0.6, 0.4)), 0.4, 1e-9)
    close(transport.conjugate(column(0, 3), 2), 3 - 2 * 1)
