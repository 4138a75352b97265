"""Frames as people save them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import kelly_cvx as kc
from tests.events.books import FEATURES, events_of, season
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
    events = kc.Events.from_runners(frame, event="race", odds="price", result="won", group="race")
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


def tipped_runners():
    places = [1, 2, 1, 2, 2, 1] * 200
    frame = pd.DataFrame({"race": np.arange(1200) // 2, "horse": ["a", "b"] * 600, "place": places})
    return frame.assign(price=1.9, tip=[1, 0] * 600)


def runners_of(frame):
    return kc.Events.from_runners(frame, event="race", odds="price", result="place", runner="horse")


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_runners_columns_are_matched_by_label(form):
    policy = kc.fit(runners_of(tipped_runners()), {"tipped": lambda tip: tip})
    bet = policy.bet(form({"a": 1.9, "b": 1.9}), tip=form({"B": 0, "a": 1}))
    assert bet["a"] > bet["b"] == 0


def test_places_that_cannot_be_trusted():
    frame = pd.DataFrame(
        {"race": np.arange(12) // 3, "horse": list("abc") * 4, "price": 2.5, "place": [1, 2, 3] * 4}
    )
    with pytest.raises(kc.ModelError, match="from 0"):
        runners_of(frame.assign(place=frame.place - 1))
    with pytest.raises(kc.ModelError, match="runners are missing"):
        runners_of(frame.assign(price=9))
    with pytest.warns(UserWarning, match="1 for a non-runner"):
        assert runners_of(frame.assign(place=["1", "2", "NR", *[1, 2, 3] * 3])).odds[0, 2] == np.inf


def rated(dtype=float):
    frame = season(2000, edge=0.6)[0]
    return frame.assign(rating=np.where(frame.tip == "H", 0.1, 0.0).astype(dtype))


def test_a_wild_value_gives_no_wild_stake():
    policy = kc.fit(events_of(rated()), {"rated": lambda x, rating: (x == "H") * rating})
    wild, usual = (policy.bet([2.1, 3.4, 3.6], rating=rating)["H"] for rating in (999, 0.1))
    assert 0 < usual <= wild < 1.5 * usual
    with pytest.raises(kc.ModelError, match="held numbers"):
        policy.bet([2.1, 3.4, 3.6], rating="high")


def test_a_blank_is_no_evidence_and_is_counted():
    frame = rated()
    frame.loc[:4, "rating"] = np.nan
    policy = kc.fit(events_of(frame), {"rated": lambda x, rating: bool(x == "H" and rating)})
    assert (
        policy.bet([2.1, 3.4, 3.6], rating=0.1).cash
        < policy.bet([2.1, 3.4, 3.6], rating=np.nan).cash
        == 1
    )
    assert "rating is blank in 5 events" in str(policy)


def test_single_precision_reads_as_the_decimals_typed():
    features = {"rated": lambda x, rating: x == "H" and rating == 0.1}
    single, double = (kc.fit(events_of(rated(dtype)), features) for dtype in ("float32", float))
    assert (
        single.bet([2.1, 3.4, 3.6], rating=np.float32(0.1))["H"]
        == double.bet([2.1, 3.4, 3.6], rating=0.1)["H"]
        > 0
    )


def seen(column, frame=None, **options):
    """Give the set of values that a feature is given for a column."""
    given = set()
    frame = season(len(column))[0] if frame is None else frame
    kc.fit(events_of(frame.assign(c=column), **options), {"f": lambda x, c: given.add(c) or 0})
    return given


def test_features_are_given_plain_text_in_its_commonest_spelling():
    (going,) = seen(["Good", " good", "Good\u00a0", "GOOD"])
    assert (type(going), going) == (str, "Good")
    assert "typo never differed" in str(
        kc.fit(events_of(season(50)[0]), {"typo": lambda x: x == "Home"})
    )


def test_a_numeric_column_stays_numbers_among_numbered_outcomes():
    frame = pd.DataFrame({"a": 1.9, "b": 1.9, "result": [1, 2, 2, 1]})
    assert seen([1, 2, 1, 2], frame, odds={"1": "a", "2": "b"}) == {1, 2}


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize("categorical", [False, True])
def test_a_stored_decimal_is_the_one_that_was_typed(dtype, categorical):
    column = pd.Series([2.1, 0.3, None, 2.1], dtype=dtype)
    assert seen(column.astype("category") if categorical else column) == {2.1, 0.3}


@pytest.mark.parametrize("form", [int, str])
def test_long_race_numbers_stay_apart(form):
    frame = tipped_runners()[:8]
    assert len(runners_of(frame.assign(race=[form(10**17 + race) for race in frame.race]))) == 4
    with pytest.raises(kc.ModelError, match="last digits"):
        runners_of(frame.assign(race=frame.race + 1e17))


@pytest.mark.parametrize("absent", ["REMOVED", "Non Runner", "N/R"])
@pytest.mark.parametrize(("won", "lost"), [("WINNER", "LOSER"), ("W", "L"), (True, False)])
def test_results_in_words(won, lost, absent):
    frame = pd.DataFrame(
        {"race": 1, "horse": list("abc"), "price": 1.9, "place": [lost, absent, won]}
    )
    with pytest.warns(UserWarning, match="1 for a non-runner"):
        events = runners_of(frame)
    assert (events.odds.tolist(), events.results.tolist()) == ([[1.9, 1.9]], [1])


@pytest.mark.parametrize(
    ("code", "cause"),
    [("ACTIVE", "known code"), ("1½", "known"), ("1DQ", "known"), ("W", "withdrawn")],
)
def test_a_result_that_is_not_understood(code, cause):
    frame = pd.DataFrame({"race": 1, "horse": list("abc"), "price": 2.5, "place": [1, 2, code]})
    with pytest.raises(kc.ModelError, match=f"row 2, column 'place' is '{code}'.*{cause}"):
        runners_of(frame)


def test_sparse_prices_and_a_column_of_lists():
    frame = season(3)[0]
    odd = frame.astype({"home": "Sparse[float]"})
    odd.insert(0, "tags", pd.arrays.ArrowExtensionArray(pa.array([[1], [2], [3]])))
    close(events_of(odd).odds, events_of(frame).odds)


@pytest.mark.parametrize("digits", [1, 6])
def test_a_column_of_winners_prices_is_refused_as_that(digits):
    frame = season(3000)[0].round(digits).assign(result="H")  # rounded prices repeat by chance
    with pytest.raises(kc.ModelError, match=r"'H' wins 3,000 of the 3,000 events.*winner's price"):
        events_of(frame)


def test_a_file_given_twice_is_refused():
    frame = season(400)[0].round(1)
    for twice in (pd.concat([frame, frame]), pd.concat([frame, frame[:60]]).sort_values("day")):
        with pytest.raises(kc.ModelError, match="given twice"):
            events_of(twice)
    with pytest.raises(kc.ModelError, match="given twice"):
        events_of(pd.concat([season(400)[0]] * 2).reset_index())
    with pytest.raises(kc.ModelError, match="given twice"):
        runners_of(pd.concat([tipped_runners()] * 2))
    alike_by_chance = season(5000, edge=1)[0].round(1).drop(columns="day")
    assert alike_by_chance.duplicated().sum() > 200
    assert len(events_of(alike_by_chance)) == 5000


def rated_runners(races):
    """Give races of six at 5.5, in which a higher rating wins more often. Some are blank."""
    rng = np.random.default_rng(0)
    rating = rng.integers(-3, 4, (races, 6)).astype(float)
    won = rng.multinomial(1, np.exp(0.3 * rating) / np.exp(0.3 * rating).sum(axis=1)[:, None])
    rating[rng.random(rating.shape) < 0.05] = np.nan
    race = np.arange(6 * races) // 6
    return pd.DataFrame({"race": race, "price": 5.5, "rating": rating.ravel(), "won": won.ravel()})


def fit_runners(frame, features):
    return kc.fit(kc.Events.from_runners(frame, event="race", odds="price", result="won"), features)


def test_adding_a_constant_to_a_feature_changes_no_stake_even_with_blanks():
    frame, stakes = rated_runners(600), []
    for constant in (0, 80, -1000.1):
        shifted = frame.assign(rating=frame.rating + constant)
        policy = fit_runners(shifted, {"rating": lambda rating: rating})
        stakes.append(policy.stakes(shifted[:60]))
        assert policy.bet([5.5] * 6, rating=[constant] * 5 + [None]).cash == 1
    assert stakes[0].any()
    close(stakes[1:], [stakes[0]] * 2, 1e-9)


@pytest.mark.parametrize(
    ("column", "feature"),
    [
        ("implied", lambda implied: implied),
        (" Implied", lambda implied: implied),
        ("odds", lambda odds: odds),
        ("x", lambda x: x == "H"),
    ],
)
def test_a_column_is_never_shadowed_by_the_book(column, feature):
    frame = season(30)[0]
    with pytest.raises(kc.ModelError, match="the book's or the frame's own column"):
        kc.fit(events_of(frame.assign(**{column: 0.5})), {"f": feature})


def test_the_books_own_columns_are_no_clash():
    frame = rated_runners(30).rename(columns={"price": "odds"})
    events = kc.Events.from_runners(frame, event="race", odds="odds", result="won")
    assert kc.fit(events, {"f": lambda odds: odds}).growth == 0
    assert kc.fit(events_of(season(30)[0].assign(X=3.1)), FEATURES).growth == 0
