"""The group is the unit of evidence, and the order of the rows is no evidence at all."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import kelly_cvx as kc
from kelly_cvx.events.rule import Record
from tests.events.books import (
    FEATURES,
    best_on_goals,
    events_of,
    goal_lines,
    goal_payouts,
    season,
    shared_luck,
    two_way,
)
from tests.support import close

HOME = {"home": lambda x: x == "H"}
TIPPED = {"tipped": FEATURES["tipped"]}
NAMINGS = {
    "numbered": lambda day: day,
    "dated": lambda day: pd.to_datetime(day, unit="D"),
    "text": lambda day: pd.to_datetime(day, unit="D").dt.strftime("%d/%m/%Y"),
}


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize(
    ("correlation", "runs"),
    [(0, 3), (1, 20), *(pytest.param(c, 100, marks=pytest.mark.slow) for c in (0, 0.3, 1))],
)
def test_shared_luck_proves_no_edge(naming, correlation, runs):
    frames = (shared_luck(80, 20, correlation, seed, odds=2) for seed in range(runs))
    sorted_frames = (f.assign(day=NAMINGS[naming](f.day)).sort_values("result") for f in frames)
    assert np.mean([kc.fit(two_way(f), HOME).growth > 0 for f in sorted_frames]) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("correlation", [0.3, 1])
def test_nor_when_it_is_fitted_again_and_again(naming, correlation):
    def ever_bets(frame):
        named = frame.assign(day=NAMINGS[naming](frame.day))
        return any(kc.fit(two_way(named[: 9 * n]), HOME).growth > 0 for n in range(20, 101, 10))

    frames = (shared_luck(100, 9, correlation, seed, odds=2) for seed in range(40))
    assert np.mean([ever_bets(frame) for frame in frames]) <= 0.05


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_the_edge_is_where_the_mixture_over_groups_reaches_one_over_the_risk(confidence):
    frame = shared_luck(200, 5, 0.5, 0, chance=0.7)
    record = Record(two_way(frame), HOME, None, confidence, "skip")
    stakes, past = np.divide(*record.walk_forward(1000)), frame.iloc[record.order]
    returns = 1.95 * np.where(past.result == "H", *stakes.T) - stakes.sum(axis=1)
    of_groups, fractions = returns.reshape(200, 5).sum(axis=1), 0.8 ** np.arange(24)
    wealth = np.prod(1 + np.outer(fractions, of_groups), axis=1)

    def surplus(total):
        mixture = np.average(wealth * np.exp(-fractions * total), weights=fractions)
        return mixture - 1 / (1 - confidence)

    close(1000 * kc.fit(two_way(frame), HOME, confidence).edge, brentq(surplus, 0, 100), 1e-9)


@pytest.mark.parametrize(("size", "most"), [(1, 0.5), (20, 0.9)])
def test_the_most_that_is_staked_on_one_event_and_on_one_group(size, most):
    frame = shared_luck(1000 // size, size, 0, 0, chance=0.93)
    stakes = np.divide(*Record(two_way(frame), HOME, None, 0.95, "skip").walk_forward(1000))
    close(stakes.reshape(-1, 2 * size).sum(axis=1).max(), most)
    assert 0.8 * most < kc.fit(two_way(frame), HOME).stakes(frame[:size]).sum().sum() <= most


def test_a_busy_day_does_not_take_the_whole_bankroll():
    frame = shared_luck(400, 5, 0, 0, chance=0.65)
    assert 0.5 < kc.fit(two_way(frame), HOME).stakes(frame[:60]).sum().sum() <= 0.9


def test_nine_copies_of_a_bet_are_staked_as_one():
    frame = shared_luck(1500, 9, 1, 0, chance=0.65)
    nine, one = (kc.fit(two_way(f), HOME) for f in (frame, frame[::9]))
    close([nine.design_effect, one.design_effect], [9, 1], 1e-6)
    alone = one.bet([1.95, 1.95])["H"]
    assert 0.85 * alone < nine.stakes(frame[:9]).H.sum() < 1.05 * alone
    assert 0.7 * one.growth < 9 * nine.growth < 1.25 * one.growth
    assert 0.85 * one.edge < 9 * nine.edge < 1.25 * one.edge
    two_matches = frame[:18]
    close(nine.stakes(two_matches.rename(columns={"day": " Day"})), nine.stakes(two_matches))
    twice_as_many = frame[:18].assign(day=0, line=range(18))
    assert nine.stakes(twice_as_many).H.sum() < 1.15 * alone


@pytest.mark.parametrize(
    "sizes",
    [[1] * 2000, [1] * 1500 + [4] * 1500, ([1] * 199 + [10]) * 15],
    ids=["never before", "from halfway", "rarely"],
)
def test_copies_in_a_group_are_staked_as_one_however_unusual_they_are(sizes):
    matches = shared_luck(len(sizes), 1, 0, 0, chance=0.62)
    frame = matches.loc[matches.index.repeat(sizes)].assign(line=range(sum(sizes)))
    policy = kc.fit(two_way(frame), HOME)
    ten = matches.loc[[0] * 10].assign(line=range(10))
    kellys = (0.62 * 1.95 - 1) / 0.95
    assert 0.5 * kellys < policy.stakes(ten).H.sum() < 1.1 * kellys


def test_races_that_are_given_twice_under_other_names_are_refused():
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([5] * 4, 200)
    won, prices = rng.multinomial(1, chances).ravel(), (0.9 / chances).round(1).ravel()
    frame = pd.DataFrame({"race": np.arange(800) // 4, "price": prices, "won": won})
    twice = pd.concat([frame, frame[::-1].assign(race=frame.race + 200)])
    assert len(kc.Events.from_runners(frame, event="race", odds="price", result="won")) == 200
    with pytest.raises(kc.ModelError, match="given twice"):
        kc.Events.from_runners(twice, event="race", odds="price", result="won")


@pytest.mark.slow
def test_nine_lines_a_match_keep_most_of_the_best_growth():
    shares = []
    for seed in range(3, 6):
        frame, law, over = goal_lines(3000, seed, edge=1.3)
        record = kc.backtest(two_way(frame), {"over": lambda x, marked: x == "H" and marked})
        growth = (law * np.log(goal_payouts(frame, over, record.stakes["robust"]))).sum(axis=1)
        shares.append(growth.mean() / best_on_goals(frame, law, over))
    assert np.mean(shares) >= 0.7


def test_an_upcoming_event_that_is_listed_twice_is_refused():
    frame = season(300, edge=1.5)[0]
    with pytest.raises(kc.ModelError, match=r"row 3 \(position 2\).*staked twice"):
        kc.fit(events_of(frame), TIPPED).stakes(frame.loc[[3, 4, 3]])


def test_runners_of_one_race_are_in_one_group():
    frame = pd.DataFrame({"race": 1, "day": [1, 2], "price": 1.9, "won": [True, False]})
    with pytest.raises(kc.ModelError, match="in another group"):
        kc.Events.from_runners(frame, event="race", odds="price", result="won", group="day")


def test_the_printed_policy_says_first_what_it_assumes():
    events = events_of(season(30)[0].assign(p=0.3))
    assert "never saw these results" in str(kc.fit(events, model=dict.fromkeys("HD", "p")))[:90]
    assert "known before each bet" in str(kc.fit(events, TIPPED))[:90]


@pytest.fixture(scope="module")
def in_order():
    return kc.backtest(events_of(season(300, edge=1.5)[0], group="day"), TIPPED)


DAYS = pd.Series(pd.Timestamp("2020-01-06") + pd.to_timedelta(np.arange(300) // 5 * 31, unit="D"))


@pytest.mark.parametrize(
    "groups",
    [
        np.arange(300) // 5 - 7.5,
        DAYS,
        DAYS.dt.to_period("M"),
        DAYS.dt.to_period("W"),
        DAYS.dt.strftime("%Y-%m"),
        DAYS.map(lambda day: f"{day.year}/{day.month}"),
        [(day, str(day), day.date(), day.isoformat() + "Z")[i % 4] for i, day in enumerate(DAYS)],
    ],
)
def test_the_groups_set_the_order_and_the_rows_do_not(groups, in_order):
    frame = season(300, edge=1.5)[0].assign(day=groups).sort_values(["result", "home"])
    record = kc.backtest(events_of(frame, group="day"), TIPPED)
    assert record["robust"].bets > 0
    close(record.log_wealth["robust"], in_order.log_wealth["robust"], 1e-9)


def test_nor_do_they_among_text_groups():
    frame = season(1500, edge=0.6)[0]
    frame["day"] = "2024-01-31 match " + frame.day.astype(str)
    first, second = (
        kc.fit(events_of(f, group="day"), TIPPED) for f in (frame, frame.sort_values("result"))
    )
    assert first.growth == second.growth > 0


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (None, "needs the order of time"),
        ([f"round {i // 5}" for i in range(300)], "needs the order of time"),
        (DAYS.dt.strftime("%d/%m/%Y"), "pandas.to_datetime"),
        (DAYS.dt.strftime("%Y-%m-%d %I:%M %p"), "pandas.to_datetime"),
        ([*DAYS[:-1], "soon"], "row 299, column 'day' is 'soon'"),
        ([*DAYS[:-1], None], "row 299, column 'day'.*every event needs its group"),
    ],
)
def test_a_backtest_needs_the_order_of_time(groups, message):
    frame = season(300)[0].assign(day=groups)
    with pytest.raises(kc.ModelError, match=message):
        kc.backtest(events_of(frame, group=None if groups is None else "day"), TIPPED)


def test_an_edge_that_proves_no_growth_is_not_put_down_to_luck(monkeypatch):
    monkeypatch.setattr("kelly_cvx.events.rule._guaranteed", lambda *_: 0.0)
    policy = kc.fit(events_of(season(300, edge=1.5)[0]), TIPPED)
    assert "No bet: the record proves an edge" in policy.reason
