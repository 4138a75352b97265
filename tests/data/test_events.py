"""Frames as people save them."""

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from tests.data.books import FEATURES, events_of, season
from tests.support import close


def test_typed_cells_give_the_same_policy_and_the_frame_is_untouched():
    clean, _ = season(1500, edge=0.6)
    typed = clean.assign(
        home=[f" {price!r}\u00a0" for price in clean.home],
        result=" " + clean.result.str.lower(),
        tip=clean.tip.str.lower() + " ",
        derby=clean.derby.map({True: "TRUE", False: " false"}),
    ).rename(columns={"draw": " Draw ", "tip": "TIP"})
    before = typed.copy()
    policies = [kc.fit(events_of(frame), FEATURES) for frame in (clean, typed)]
    assert str(policies[0]) == str(policies[1])
    bets = (
        policies[0].bet([2.1, 3.4, 3.6], tip="H", derby=False),
        policies[1].bet({"a": "3.6", "d": 3.4, "h": 2.1}, tip=" h", derby="0"),
    )
    assert bets[0]["H"] == bets[1]["H"] > 0
    pd.testing.assert_frame_equal(typed, before)


@pytest.mark.parametrize(
    ("column", "value"),
    [("draw", "2,50"), ("away", 0.7), ("home", np.inf), ("home", "SP"), ("result", "X")],
)
def test_an_ambiguous_cell_names_its_row_column_and_value(column, value):
    frame = season(8)[0].astype(object).set_axis(list("abcdefgh"))
    frame.loc["f", column] = value
    with pytest.raises(kc.ModelError, match=f"row 'f', column '{column}' is {value!r}"):
        events_of(frame)


def test_an_ambiguous_number_in_a_feature_column():
    frame = season(4)[0].assign(rating=["1.5", "2", "2,50", "3"])
    with pytest.raises(kc.ModelError, match="row 2, column 'rating' is '2,50'"):
        kc.fit(events_of(frame), {"rated": lambda x, rating: (x == "H") * rating})


def test_rows_without_a_price_or_a_result_are_counted_and_announced():
    frame = season(10)[0].astype(object)
    frame.loc[[1, 2, 3, 4], "home"] = [0, "", None, "---"]
    frame.loc[[5, 6], "result"] = [np.nan, " "]
    with pytest.warns(UserWarning, match="2 for no result"):
        events = events_of(frame)
    assert (len(events), events.skipped) == (4, {"no result": 2, "an empty or zero price": 4})
    assert events.skipped_rows["no result"] == [5, 6]
    assert np.isfinite(events.odds).all()
    with pytest.raises(kc.ModelError, match="no usable event"):
        events_of(frame.loc[1:6])


def test_numbered_outcomes_and_other_formats():
    frame = pd.DataFrame({"one": ["5/2", "evens"], "x": "3/1", "two": "2/1", "result": [1.0, " x"]})
    events = events_of(
        frame, odds={1: "one", "X": "x", 2: "two"}, odds_format="fractional", commission=0.5
    )
    assert events.results.tolist() == [0, 1]
    close(events.odds[0], [2.25, 2.5, 2])


def test_runners():
    rows = [
        *[
            (1, "a", 2.0, "1st"),
            (1, "b", 3.0, "2 DH"),
            (1, "c", 4.0, "2 DH"),
            (1, "d", "---", "WV"),
        ],
        *[(2, "a", 1.5, "PU"), (2, "e", 2.5, 1)],
        *[(3, "a", 1.8, "1 DH"), (3, "b", 1.8, "1 DH")],
        *[(4, "a", 1.8, 1), (4, "b", 2.5, 2), (4, "c", None, 3)],
    ]
    frame = pd.DataFrame(rows, columns=["race", "horse", "price", "place"])
    with pytest.warns(UserWarning, match="dead heat"):
        events = kc.Events.from_runners(
            frame, event="race", runner="horse", odds="price", result="place"
        )
    assert events.odds.tolist() == [[2, 3, 4], [1.5, 2.5, np.inf]]
    assert events.results.tolist() == [0, 1]
    assert sorted(events.skipped.values()) == [1, 2, 3]
    with pytest.raises(kc.ModelError, match="repeats the runner 'a'"):
        kc.Events.from_runners(
            frame.iloc[[0, 1, 4]].assign(race=1),
            event="race",
            runner="horse",
            odds="price",
            result="place",
        )


def test_a_policy_on_fields_of_different_sizes():
    rng, rows = np.random.default_rng(0), []
    for race in range(600):
        size = rng.integers(3, 9)
        winner = 0 if rng.random() < 0.3 else rng.integers(size)
        rows += [(race, size / 1.1, stall == winner, stall + 1) for stall in range(size)]
    frame = pd.DataFrame(rows, columns=["race", "price", "won", "stall"])
    events = kc.Events.from_runners(frame, event="race", odds="price", result="won")
    inside = {"inside": lambda stall: stall == 1}
    bet = kc.fit(events, inside).bet({f"horse {n}": 11 for n in range(12)}, stall=range(12, 0, -1))
    assert np.flatnonzero(bet.stakes).tolist() == [11]
    assert kc.backtest(events, inside)["robust"].log_wealth > 0


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"cheat": lambda x, result: x == result}, "the result"),
        ({"cheat": lambda x, RESULT: x == RESULT}, "the result"),
        ({label: lambda x: x == label for label in "HD"}, "in a loop"),  # noqa: B023
        ({label: lambda x: x == label for label in "HZ"}, "in a loop"),  # noqa: B023
        ({"typo": lambda x, tpi: x == tpi}, "'tpi', which is no column"),
        ({"blind": lambda tip: tip == "H"}, "none of x, odds and implied"),
        ({"nothing": lambda x: np.nan}, "must be finite"),
        ([lambda x: 1], "map names to functions"),
    ],
)
def test_bad_features(features, message):
    with pytest.raises(kc.ModelError, match=message):
        kc.fit(events_of(season(30)[0]), features)
