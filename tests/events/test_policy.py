"""Fitting a staking rule, and walking forward."""

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from tests.events.books import FEATURES, ODDS, events_of, season
from tests.support import close

TIPPED = {"tipped": FEATURES["tipped"]}


def stakes_of(policy, frame):
    return np.array(
        [
            policy.bet([r.home, r.draw, r.away], tip=r.tip, derby=r.derby).stakes
            for r in frame.itertuples()
        ]
    )


def growth_of(stakes, frame, law):
    payouts = 1 - stakes.sum(axis=1, keepdims=True) + stakes * frame[list(ODDS.values())].to_numpy()
    return (law * np.log(payouts)).sum(axis=1).mean()


@pytest.mark.parametrize(
    ("events", "runs"),
    [(10, 200), (100, 200), (5000, 30), pytest.param(5000, 400, marks=pytest.mark.slow)],
)
def test_a_book_that_is_right_is_rarely_bet_against(events, runs):
    # Without a margin to overcome, the intervals alone must hold the rate down.
    frames = (season(events, seed, margin=0.0)[0] for seed in range(runs))
    assert np.mean([kc.fit(events_of(frame), FEATURES).growth > 0 for frame in frames]) <= 0.05


def test_a_planted_edge_is_found_and_growth_approaches_kellys():
    future, law = season(400, seed=99, edge=0.4)
    best = np.array(
        [kc.kelly(p, odds).stakes for p, odds in zip(law, future[list(ODDS.values())].to_numpy())]
    )
    shares = []
    for events in (600, 4000, 30_000):
        policy = kc.fit(events_of(season(events, edge=0.4)[0]), TIPPED)
        shares.append(
            growth_of(stakes_of(policy, future), future, law) / growth_of(best, future, law)
        )
    assert 0 < shares[0] < shares[1] < shares[2]
    assert shares[2] > 0.97


@pytest.mark.parametrize("margin", [0.05, (0.0, 0.12)])
def test_the_guarantee_is_that_of_the_rule_really_applied(margin):
    frame, law = season(500, edge=0.9, margin=margin)
    features = FEATURES | {"short": lambda odds: odds < 2}
    policy = kc.fit(events_of(frame), features)
    stakes, odds = stakes_of(policy, frame), frame[list(ODDS.values())].to_numpy()
    implied = kc.implied_probabilities(odds)
    x, tip, derby = (
        np.array(list(ODDS)),
        frame.tip.to_numpy()[:, None],
        frame.derby.to_numpy()[:, None],
    )
    values = np.dstack(
        np.broadcast_arrays(x == "D", implied < 0.15, x == tip, derby & (x == "A"), odds < 2)
    )
    market = kc.Market(3, 500, odds=kc.table(odds, "y x"), initial=1 / 500)
    known = market.mean(kc.table(values, "y x k")).between(
        *np.transpose(list(policy.intervals.values()))
    )
    close(
        kc.worst_case(kc.Problem(market, known), kc.table(stakes, "y x")).growth,
        policy.growth,
        1e-7,
    )
    assert 0 < policy.growth < growth_of(stakes, frame, law)
    assert "expectation" in str(policy)


@pytest.mark.parametrize("seed", range(5))
def test_a_uniformly_worse_book_never_gets_a_larger_stake(seed):
    features = FEATURES | {"short": lambda odds: odds < 2}
    frame = season(3000, seed, edge=0.5, margin=(0.02, 0.08))[0]
    frame.loc[(frame.home < 2) & (frame.index % 2 == 0), "result"] = "H"
    policy = kc.fit(events_of(frame), features)
    odds = np.array([2.15, 3.4, 3.6])
    stakes = np.array(
        [
            policy.bet(odds * s, tip="HDA"[seed % 3], derby=False).stakes
            for s in np.linspace(1.2, 0.5, 30)
        ]
    )
    assert stakes[0].any()
    assert not stakes[-1].any()
    assert np.diff(stakes, axis=0).max() <= 1e-12


def test_a_policy_says_why_it_does_not_bet():
    assert "inside every 95% interval" in kc.fit(events_of(season(200)[0]), TIPPED).reason
    assert (
        "not by more than the margin"
        in kc.fit(events_of(season(5000, edge=0.2, margin=0.3)[0]), TIPPED).reason
    )
    policy = kc.fit(events_of(season(3000, edge=0.5)[0]), TIPPED)
    assert "does not cover this book's margin" in policy.why([1.5, 2, 2], tip="H")
    assert "favour no outcome" in policy.why([2.1, 3.4, 3.6], tip=None)
    for odds, columns, message in [
        ([2, 3], {"tip": "H"}, "one price for each"),
        ([2, 3, 4], {}, "give tip="),
        ([2, 3, 4], {"tip": "Home"}, "only the labels"),
        ([2, 0, 4], {"tip": "H"}, r"odds\[1\] is 0"),
        ([2, 3, 4], {"tips": 1}, "no column"),
    ]:
        with pytest.raises(kc.ModelError, match=message):
            policy.bet(odds, **columns)


def test_later_results_move_no_earlier_stake():
    frame = season(900, edge=0.9, margin=(0.02, 0.08))[0]
    changed = frame.assign(result=np.where(frame.index >= 600, "D", frame.result))
    first, second = (kc.backtest(events_of(f, group="day"), FEATURES) for f in (frame, changed))
    for rule in ("robust", "plug-in", "half Kelly"):
        assert first.stakes[rule][:605].any()
        assert (first.stakes[rule][:605] == second.stakes[rule][:605]).all()
        assert (first.stakes[rule][605:] != second.stakes[rule][605:]).any()


def test_a_group_never_exceeds_its_bankroll_and_the_record_adds_up():
    frame = season(1000, edge=2)[0].assign(day=np.arange(1000) // 50)
    events = events_of(frame, group="day")
    record = kc.backtest(events, TIPPED, refit_every=200)
    stakes = record.stakes["plug-in"]
    assert 0.9 < stakes.reshape(20, -1).sum(axis=1).max() <= 1
    gains = (stakes * events.odds)[np.arange(1000), events.results] - stakes.sum(axis=1)
    returns = np.log1p(gains.reshape(20, 50).sum(axis=1))[2:]
    close(record["plug-in"][:2], [returns.sum(), returns.std(ddof=1) * 18**0.5])
    assert record["no bet"] == (0, 0, 0, 0)
    assert list(record.to_frame().index) == ["robust", "plug-in", "half Kelly", "no bet"]


def test_arbitrages_are_reported_apart():
    frame = season(300, edge=1)[0]
    frame.loc[[150, 250], list(ODDS.values())] = 3.3
    record = kc.backtest(events_of(frame), TIPPED)
    assert record.arbitrages == 2
    close(record.arbitrage_log_wealth, 2 * np.log(1.1))
    assert not record.stakes["plug-in"][[150, 250]].any()


def test_dates_set_the_order_and_other_groups_must_be_in_it():
    frame = season(300, edge=1)[0]
    dated = frame.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.day, unit="D"))
    records = [kc.backtest(events_of(f, group="day"), TIPPED) for f in (frame, dated.iloc[::-1])]
    close(records[0].log_wealth["robust"], records[1].log_wealth["robust"], 1e-7)
    with pytest.raises(kc.ModelError, match="not in order of time"):
        kc.backtest(events_of(frame.assign(day=frame.index % 7), group="day"), TIPPED)
    with pytest.raises(kc.ModelError, match="counts down"):
        kc.backtest(events_of(frame.iloc[::-1], group="day"), TIPPED)
    mixed = [
        (day, str(day), day.date(), day.isoformat() + "Z")[i % 4] for i, day in enumerate(dated.day)
    ]
    same = kc.backtest(events_of(frame.assign(day=mixed), group="day"), TIPPED)
    close(same.log_wealth["robust"], records[0].log_wealth["robust"])
    with pytest.raises(kc.ModelError, match="row 299, column 'day' is '2020-3-1'"):
        kc.backtest(events_of(frame.assign(day=[*mixed[:-1], "2020-3-1"]), group="day"), TIPPED)
