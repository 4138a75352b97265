"""Chains that mix or end too slowly for a linear solve get the right answer, or an error."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import kelly_cvx as kc
from kelly_cvx.flow.fold import Fold
from kelly_cvx.flow.steering import Steered, Steering
from kelly_cvx.numerics import markov
from tests.support import close, first, laid_out, seeds

RATE = sum(p * math.log(1.9 * p) + (1 - p) * math.log(1.9 * (1 - p) / 0.9) for p in (0.6, 0.8)) / 2


def walk(signals):
    """Move towards the nearer end with chance 0.9. By symmetry, each half has half the time."""
    here = np.arange(signals)
    outwards = np.where(here < signals // 2, -1, 1)
    there = np.clip(np.r_[here + outwards, here - outwards], 0, signals - 1)
    return sparse.csr_array((np.repeat([0.9, 0.1], signals), (np.r_[here, here], there)))


def two_halves(signals, odds=1.9, horizon=math.inf, **options):
    dynamics = kc.table(walk(signals), "y y_next")
    market = kc.Market(2, signals, horizon, odds, dynamics, {0: 1}, 0, **options)
    lower = np.arange(signals) < signals // 2
    wins = [market.prob([1, 0], given=kc.table(half, "y")) for half in (lower, ~lower)]
    return kc.Problem(market, [wins[0] >= 0.6, wins[1] >= 0.8]), kc.table(lower, "y")


@pytest.mark.parametrize("signals", first(4, [4, 14, 40, 1000, 20, 30, 200, 4000]))
def test_signals_that_ignore_the_outcomes_get_the_right_rate(signals):
    problem, lower = two_halves(signals)
    solution, market = kc.solve(problem), problem.market
    close(RATE, 0.0867549956)
    assert solution.certificate.lower <= RATE <= solution.certificate.upper
    close(kc.expected(market.prob(lower), 0.5), 0.5, 1e-12)
    close(kc.worst_case(problem, solution.strategy).growth_rate, RATE)
    close(kc.dual_function(problem, 2 * np.array(solution.multipliers)).value, RATE)
    planned = kc.plan(market, lower)
    close([planned.value, planned.occupancy[0][: signals // 2].sum()], 0.5, 1e-12)


@pytest.mark.parametrize("signals", [4, 10, 14, 16, 18, 20, 30, 40])
def test_with_feedback_the_rate_is_right_or_refused(signals):
    problem, lower = two_halves(signals, odds=lambda x_prev: 1.9)
    market, stakes = problem.market, [0.2, 0]
    close(kc.expected(market.prob(lower), 0.5), 0.5, 1e-11)
    worst = kc.worst_case(two_halves(signals)[0], stakes).growth_rate
    for call, truth in (
        (lambda: kc.solve(problem).growth_rate, RATE),
        (lambda: kc.worst_case(problem, stakes).growth_rate, worst),
        (lambda: kc.plan(market, lower).value, 0.5),
        (lambda: kc.dual_function(problem, [0, 0]).value, 0),
    ):
        try:
            close(call(), truth, 3e-7)
        except kc.ConvergenceError:
            assert signals > 14


def test_values_too_large_for_floats_are_refused():
    problem, lower = two_halves(40)
    with_feedback = two_halves(40, odds=lambda x_prev: 1.9)[0]
    for call in (
        lambda: kc.solve(problem).V[0],
        lambda: kc.plan(problem.market, lower).Q[0],
        lambda: kc.dual_function(with_feedback, [0.4, 1.3]),
    ):
        with pytest.raises(kc.ConvergenceError, match="so slowly"):
            call()


def test_rounding_in_large_values_is_charged_to_the_lower_bound():
    for signals in (12, 14, 16):
        problem, _ = two_halves(signals, odds=lambda x_prev: 1.9)
        certificate = kc.solve(problem, tol=1e-6).certificate
        assert certificate.lower <= RATE <= certificate.upper
        assert certificate.gap > 1e-16 * 9 ** (signals // 2 - 1)


def test_a_discount_near_one_is_no_excuse():
    discount, leak = 1 - 2.0**-45, 2.0**-45
    market = kc.Market(
        2, 2, math.inf, 2, lambda y: [1 - leak, leak][:: 1 - 2 * y], [1, 0], discount=discount
    )
    kept = Fraction(discount) * (1 - 2 * Fraction(leak))
    close(
        kc.expected(market.prob(lambda y: y == 0), 0.5),
        float(1 + Fraction(leak) / (1 - kept)) / 2,
        1e-14,
    )


def episodes(end, other_end):
    transitions = [[[1 - end, end], [1 - other_end, other_end]], [[0, 1], [0, 1]]]
    return kc.Market.from_mdp(transitions, [1, 0], math.inf, terminal=[1])


@pytest.mark.parametrize("end", [2.0**-5, 2.0**-40, 1e-20])
def test_long_episodes(end):
    market = episodes(end, end)
    solution = kc.solve(kc.Problem(market, market.prob([1, 0]) >= 0.7))
    close(solution.growth * end, 0.7 * math.log(0.7) + 0.3 * math.log(0.3), 1e-13)
    close(kc.plan(market, -1.0).value * end, math.log(2) - 1, 1e-14)
    steered = episodes(end, 3 * end)
    even = kc.table([[0.5, 0.5], [1, 0]], "y x")
    close(kc.expected(steered.total(1), even) * 2 * end, 1, 1e-14)


@pytest.mark.parametrize("power", range(10, 55, 4))
def test_long_episodes_with_feedback_are_right_or_refused(power):
    end = 2.0**-power
    market = episodes(end, 2 * end)
    entropy = -0.7 * math.log(0.7) - 0.3 * math.log(0.3)
    for call, truth in (
        (lambda: kc.solve(kc.Problem(market, market.prob([1, 0]) == 0.7)).growth, -entropy / 1.3),
        (lambda: kc.plan(market, -1.0).value, kc.plan(episodes(2**-10, 2**-9), -1.0).value / 2**10),
    ):
        try:
            close(call() * end, truth, 1e-7)
        except (kc.ConvergenceError, kc.ModelError):
            assert power > 14


def test_a_chain_too_wide_to_eliminate_is_refused(monkeypatch):
    monkeypatch.setattr(markov, "_MOST_WORK", 0)
    problem, lower = two_halves(40)
    with pytest.raises(kc.ConvergenceError, match="too slowly"):
        kc.expected(problem.market.prob(lower), 0.5)
    with pytest.raises(kc.ConvergenceError):
        kc.solve(problem)
    certificate = kc.solve(two_halves(16)[0], tol=1e-3).certificate
    assert certificate.lower <= RATE <= certificate.upper
    assert certificate.residual > 1e-10


def test_a_fold_that_only_seems_to_have_settled_is_charged(monkeypatch):
    """A leak of 1e-13 a round is lost in the test for rest, yet it empties the first signal."""
    monkeypatch.setattr(Fold, "settled", lambda *_: True)
    moves = lambda x, y: [1 - 1e-13, 1e-13] if y == 0 else [0, 1]  # noqa: E731
    market = kc.Market(2, 2, 10**15, 2, moves, [1, 0])
    with pytest.raises(kc.TooLargeError, match="does not settle"):
        kc.expected(market.prob(lambda y: y == 0), 0.5)
    with pytest.raises(kc.TooLargeError, match="does not settle"):
        kc.solve(kc.Problem(market, market.prob([1, 0], given=lambda y: y == 0) >= 0.6))


def test_bounds_on_the_signals_keep_a_tiny_room():
    leak = kc.interval(
        kc.table([[1 - 2.0**-42, 0], [0, 1]], "y y_next"),
        kc.table([[1, 2.0**-42], [0, 1]], "y y_next"),
    )
    market = kc.Market(2, 2, 2, 2, leak, [1, 0])
    solution = kc.solve(kc.Problem(market, market.prob([1, 0], given=lambda y: y == 0) >= 0.9))
    close(solution.adversary.next_signals(0, 0)[:, 1] * 2**42, 1, 1e-3)


@pytest.mark.parametrize("seed", seeds(10, 100))
def test_long_run_shares_against_exact_fractions(seed):
    """Draw chains with several classes, and with chances from 1 down to 1e-30."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 8)
    P = (
        10.0 ** -rng.integers(0, rng.choice([3, 30]), (size, size))
        * (rng.random((size, size)) < 0.35)
        / size
    )
    np.fill_diagonal(P, 0)
    exact = np.vectorize(Fraction)(P)
    np.fill_diagonal(exact, 1 - exact.sum(axis=1))
    start = rng.dirichlet(np.ones(size))
    shares, error = markov.long_run_shares(sparse.csr_array(exact.astype(float)), start, start)

    # Solve x (I - (1 - δ) P) = δ start, for a δ so small that it is the long run.
    delta = Fraction(1, 10**400)
    system = np.c_[
        np.eye(size, dtype=int) - (1 - delta) * exact.T, delta * np.vectorize(Fraction)(start)
    ]
    for i in range(size):
        system[i] /= system[i, i]
        system -= np.outer(system[:, i] * (np.arange(size) != i), system[i])
    assert np.abs(shares - system[:, -1].astype(float)).sum() <= error + 1e-15 < 1e-9


def test_a_large_chain_that_mixes_quickly_may_have_any_discount():
    states, rng = 3000, np.random.default_rng(0)
    targets = np.c_[(np.arange(states) + 1) % states, rng.permutation(states)].ravel()
    moves = sparse.csr_array((np.full(2 * states, 0.5), (np.arange(2 * states) // 2, targets)))
    dynamics = kc.table(moves, "y y_next")
    market = kc.Market(2, states, math.inf, 2, dynamics, 1 / states, discount=1 - 1e-8)
    third = market.prob(kc.table(np.arange(states) % 3 == 0, "y"))
    close(kc.expected(third, [0.5, 0.5]), 1 / 3, 1e-10)  # each state is entered as often as left


def test_signals_that_are_steered_to_stay_never_leave_the_first():
    anywhere = kc.interval(0, kc.table(np.ones((2, 2, 2)), "y x y_next"))
    flow = laid_out(kc.Problem(kc.Market(2, 2, math.inf, 2, anywhere, [1, 0]))).flow
    (bounds,) = flow.bounds
    staying = Steering(bounds, np.broadcast_to(np.eye(2)[:, None], (2, 2, 2)))
    mass = flow.forward(Steered(flow.implied, [staying]))
    close(flow.checked(mass._replace(nodes=[np.full(2, 0.5)])).nodes[0], [1, 0])
