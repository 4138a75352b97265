"""Simultaneous bets on independent events."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from kelly_cvx.numerics import interior
from tests.support import close, seeds

LIMITS = [
    {},
    {"max_stake": 0.1},
    {"leverage": 3},
    {"min_stake": -0.2},
    {"min_stake": 0.01, "leverage": 0.5},
    {"min_stake": -1, "leverage": 4},
]


def test_two_coins():
    close(kc.slate([[0.6, 0.4]] * 2, 2).stakes, [[0.2 / 1.04, 0]] * 2)
    close(kc.slate([0.6, 0.6], [2, 2]).stakes, [0.2 / 1.04] * 2)
    close(kc.slate([[0.6], [0.6]], 2).stakes, [[0.2 / 1.04]] * 2)


@pytest.mark.parametrize("seed", [*seeds(24, 170), 179, 215])  # the last two nearly lose everything
def test_against_every_joint_outcome(seed):
    rng = np.random.default_rng(seed)
    events, outcomes = rng.integers(1, 6), rng.integers(2, 4)
    chances = rng.dirichlet(np.full(outcomes, rng.choice([0.3, 3])), events)
    paid_out = rng.choice([1, 0.95, 1.02])
    priced = chances * rng.lognormal(0, rng.choice([0.05, 0.6]), chances.shape) + 1e-4
    odds, limits = (paid_out / priced).clip(1.01), LIMITS[seed % 6]
    slate = kc.slate(chances, odds, **limits)

    results = np.array(list(itertools.product(range(outcomes), repeat=events)))
    law = chances[np.arange(events), results].prod(axis=1)
    payoffs = (np.eye(outcomes)[results] * odds).reshape(len(results), -1)
    close(law @ np.log(payoffs @ slate.stakes.ravel() + slate.cash), slate.growth, 1e-11)
    best = kc.kelly(law, payoffs=kc.table(payoffs, "x asset"), **limits)
    close(law @ np.log(best.payouts), slate.growth, 1e-9)
    assert np.abs(slate.stakes).sum() <= limits.get("leverage", 1) + 1e-13


@pytest.mark.parametrize("events", [30, 300])
def test_many_alike_coins_against_the_binomial(events):
    slate = kc.slate([0.55] * events, 2)
    close(slate.stakes, slate.stakes[0])
    wins = np.arange(events + 1)
    law = np.array([math.comb(events, k) * 0.55**k * 0.45 ** (events - k) for k in wins.tolist()])
    together = kc.kelly(law, payoffs=kc.table(2 * wins[:, None] / events, "x asset"))
    close(slate.stakes.sum(), together[0], 1e-8)
    close(slate.growth, law @ np.log(slate.cash + 2 * wins * slate.stakes[0]), 1e-12)
    assert slate.cash > 0


def test_labels_and_fields_of_any_size():
    chances = pd.DataFrame({"H": [0.5, 0.6], "D": [0.3, None], "A": [0.2, 0.4]}, ["cup", "<tie>"])
    odds = pd.DataFrame({"A": [2.1, 4], "H": [1.8, 2.3], "D": [None, 3]}, ["<tie>", "cup"])
    slate = pickle.loads(pickle.dumps(kc.slate(chances, odds, max_stake={"H": 0.1})))
    ragged = kc.slate([[0.5, 0.3, 0.2], [0.6, 0.4]], [[2.3, 3, 4], [1.8, 2.1]], max_stake=0.1)
    close(slate.growth, ragged.growth)
    assert slate.binding == {"max_stake": (("cup", "H"),)}
    assert "&lt;tie&gt;" in slate._repr_html_()


def test_no_edge_is_no_stake():
    slate = kc.slate([[0.5, 0.5], [0.7, 0.3]], [[2, 1.9], [1.4, 3]])
    assert (slate.cash, slate.stakes.any()) == (1, False)
    close(slate.growth, 0, 1e-14)


def test_stakes_that_are_not_the_best_are_refused(monkeypatch):
    monkeypatch.setattr(interior, "_MAX_STEPS", 4)
    with pytest.raises(kc.ConvergenceError, match="certified only"):
        kc.slate([0.6, 0.7], 2)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0.6, 0.4], 2), {}, "one event or several"),
        (([[0.6, 0.3]], 2), {}, "include every outcome"),
        (([60, 70], 2), {}, r"must lie in \[0, 1\]"),
        (([[0.6, 0.4]], [[2, 0.5]]), {}, "at least 1"),
        (([[0.6, 0.4]], [[2, math.nan]]), {}, "odds"),
        (([[0.6, 0.4]], [2, 2, 2]), {}, "odds has shape"),
        (([{"H": 0.6, "A": 0.4}], 2), {}, "one DataFrame"),
        (([], 2), {}, "a row for each event"),
        (([0.6, 0.7], 2), {"min_stake": 0.5}, "can lose everything"),
        (([0.6, 0.7], 2), {"min_stake": 0.2, "max_stake": 0.1}, "exceeds"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(kc.ModelError, match=message):
        kc.slate(*arguments, **options)


def test_too_many_stakes():
    with pytest.raises(kc.TooLargeError, match="3,000"):
        kc.slate([0.6] * 3001, 2)


PUSH = kc.table([[2], [1], [0]], "x asset")


def test_a_push_refunds_its_stake():
    for payoffs in ([PUSH] * 2, PUSH):
        close(kc.slate([[0.45, 0.25, 0.3]] * 2, payoffs=payoffs).stakes, [[0.194004]] * 2, 5e-7)
    close(kc.slate([[0.45, 0.25, 0.3]], payoffs=[PUSH]).stakes, [[0.2]], 1e-9)


@pytest.mark.parametrize("seed", seeds(18, 150))
def test_payoffs_against_every_joint_outcome(seed):
    rng, limits = np.random.default_rng(seed), LIMITS[seed % 6]
    shapes = rng.integers([2, 1], [6, 4], (rng.integers(1, 4), 2))
    laws = [rng.dirichlet(np.full(outcomes, 2)) for outcomes, _ in shapes]
    returns = [rng.choice([0, 0.5, 1, 1.45, 1.9, 3], shape) for shape in shapes]
    for matrix in returns:
        matrix[0], matrix[1] = 0.5 * (seed % 2), 1.9
    slate = kc.slate(laws, payoffs=[kc.table(r, "x asset") for r in returns], **limits)

    joint = list(itertools.product(*(range(len(law)) for law in laws)))
    chances = [math.prod(law[x] for law, x in zip(laws, xs)) for xs in joint]
    payoffs = np.array([np.concatenate([r[x] for r, x in zip(returns, xs)]) for xs in joint])
    best = kc.kelly(chances, payoffs=kc.table(payoffs, "x asset"), **limits)
    stakes = np.concatenate([row[:assets] for row, (_, assets) in zip(slate.stakes, shapes)])
    close(slate.growth, chances @ np.log(slate.cash + payoffs @ stakes), 1e-10)
    close(slate.growth, chances @ np.log(best.payouts), 1e-8)
    assert chances @ np.log(best.payouts) <= slate.certificate.upper + 1e-12


def test_payoffs_are_matched_by_their_labels():
    def lines(**columns):
        return kc.table(pd.DataFrame(columns, index=["win", "draw", "loss"]), "x asset")

    chances = pd.DataFrame({"loss": 0.3, "win": 0.45, "draw": 0.25}, index=["derby", "final"])
    payoffs = {
        "final": lines(level=[2, 1, 0]),
        "derby": lines(quarter=[2, 0.5, 0], level=[2, 1, 0]),
    }
    slate = kc.slate(chances, payoffs=payoffs, max_stake={"quarter": 0.01})
    assert (slate.events, slate.outcomes) == (("derby", "final"), ("quarter", "level"))
    close(slate.stakes, [[0, 0.194004]] * 2, 5e-7)


@pytest.mark.parametrize(
    ("chances", "options", "message"),
    [
        ([[0.5, 0.5]], {}, "either odds= or payoffs="),
        ([[0.5, 0.5]], {"odds": 2, "payoffs": PUSH}, "either odds= or payoffs="),
        ([[0.5, 0.2, 0.3]] * 2, {"payoffs": [PUSH]}, "one table for each event"),
        ([[0.5, 0.2, 0.3]], {"payoffs": {"final": PUSH}}, "one table for each event"),
        ([[0.5, 0.2, 0.3], [0.5, 0.2, 0.2]], {"payoffs": PUSH}, "event 1: probabilities"),
        ([[0.5, 0.5]], {"payoffs": PUSH}, "event 0: payoffs"),
        ([0.5, 0.2, 0.3], {"payoffs": PUSH}, r"write \[\[p, q"),
        ([[0.5, 0.2, 0.3]], {"payoffs": [[2, 1, 0]]}, "a row for each outcome and a column"),
        ([], {"payoffs": PUSH}, "a row for each event"),
        ([[1]], {"payoffs": kc.table([[1.01]], "x asset"), "leverage": 2}, "riskless rate"),
    ],
)
def test_bad_payoffs(chances, options, message):
    with pytest.raises(kc.ModelError, match=message):
        kc.slate(chances, **options)


def test_too_many_payoffs():
    with pytest.raises(kc.TooLargeError, match="3,001 events"):
        kc.slate([[0.5, 0.2, 0.3]] * 3001, payoffs=PUSH)
    for shape, what in (((3001, 1), "outcomes"), ((2, 3001), "assets")):
        with pytest.raises(kc.TooLargeError, match=f"3,001 {what}"):
            kc.slate([[1 / shape[0]] * shape[0]], payoffs=kc.table(np.ones(shape), "x asset"))


@pytest.mark.parametrize("chances", [[0.6, 0.6], [[0.6, 0.4]] * 2])
def test_half_a_slate(chances):
    whole = kc.slate(chances, 2, max_stake=0.15)
    half = whole.scaled(0.5)
    close(half.stakes, whole.stakes / 2)
    close([half.cash, half.growth], [0.85, 0.36 * np.log(1.15) + 0.16 * np.log(0.85)])
    close(half.certificate.gap, whole.growth - half.growth)
    assert (list(whole.binding), half.binding) == (["max_stake"], {})
    with pytest.raises(kc.ModelError, match=r"scaled by 0\.1.*min_stake"):
        kc.slate(chances, 2, min_stake=0.05).scaled(0.1)


def test_an_event_without_an_edge_is_left_out_even_where_ruin_is_the_limit():
    chances, odds = [[0.9, 0.1]] * 30 + [[0.95, 0.05]], [[2, 1]] * 30 + [[1, 15]]
    borrowing, within_means = (kc.slate(chances, odds, leverage=most) for most in (2, 1))
    close(borrowing.stakes, within_means.stakes, 1e-9)


def test_hundreds_of_events_with_pushes():
    slate = kc.slate([[0.45, 0.25, 0.3]] * 300, payoffs=PUSH)
    close(slate.stakes, 1 / 300, 1e-9)
    assert slate.certificate.gap < 1e-10
