"""Whatever carries labels is matched by label, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kelly_cvx as kc
from tests.events.books import FEATURES, events_of, season
from tests.support import close, process
from tests.testing.planted import solver

MARKET = kc.Market(list("abc"), odds=3)
SHUFFLED = {"c": 0.5, "b": 0.3, "a": 0.2}
IDENTITY = pd.DataFrame(np.eye(3), columns=list("abc"))
SHARES = MARKET.mean(kc.table(IDENTITY, "x k"))
BACKWARDS = MARKET.mean(kc.table(IDENTITY[list("cba")], "x k"))


def stakes(*known):
    return kc.solve(kc.Problem(MARKET, known)).bet().stakes


@pytest.mark.parametrize("target", [SHUFFLED, pd.Series(SHUFFLED)])
@pytest.mark.parametrize(
    "statistic",
    [
        SHARES,
        BACKWARDS,
        (3 * SHARES - BACKWARDS) / 2,
        MARKET.mean(kc.table(pl.from_pandas(IDENTITY[list("bca")]), "x k")),
        MARKET.mean(lambda x: {name: x == name for name in "bac"}),
        MARKET.mean(lambda xs: pd.Series({name: xs[0] == name for name in "cab"})),
    ],
)
def test_bounds_and_numbers_meet_the_components(statistic, target):
    for known in (
        statistic == target,
        statistic >= target,
        statistic.between(target, target),
        statistic.within(target, 0),
        statistic - target == 0,
        statistic / target == 1,
    ):
        close(stakes(known), [0.2, 0.3, 0.5])


def test_a_series_on_the_left_of_a_comparison():
    close(stakes(pd.Series(SHUFFLED) <= SHARES), [0.2, 0.3, 0.5])
    close(stakes(pd.Series(SHUFFLED) - SHARES == 0), [0.2, 0.3, 0.5])


def test_components_keep_their_names_and_their_order():
    assert BACKWARDS.components == ("c", "b", "a")
    close(kc.expected(BACKWARDS, SHUFFLED), [0.5, 0.3, 0.2])
    named = MARKET.mean(lambda x: {"first": x == "a", "last": x == "c"})
    assert named.components == ("first", "last")
    close(stakes(named == {"last": 0.5, "first": 0.2}), [0.2, 0.3, 0.5])
    event, given = (kc.table(frame, "x k") for frame in (IDENTITY, IDENTITY[list("cab")]))
    close(kc.expected(MARKET.prob(event, given), SHUFFLED), [1, 1, 1])
    numbered = MARKET.mean(kc.table(np.eye(3), "x k"))
    close(stakes(numbered == pd.Series([0.5, 0.3, 0.2], [2, 1, 0])), [0.2, 0.3, 0.5])


def test_multipliers():
    problem = kc.Problem(MARKET, SHARES == SHUFFLED)
    for theta in (SHUFFLED, [pd.Series(SHUFFLED)]):
        close(
            kc.dual_function(problem, theta).value, kc.dual_function(problem, [0.2, 0.3, 0.5]).value
        )


def test_a_bet_and_a_returned_vector():
    close(kc.growth(MARKET, [1, 0, 0], kc.kelly(SHUFFLED, 3)), np.log(0.6))
    market = kc.Market(
        2, payoffs=lambda x: {"lay": 2 * x, "back": 2 - 2 * x}, assets=["back", "lay"]
    )
    close(kc.best_response(market, [1, 0]).bet().stakes, [1, 0])


@pytest.mark.parametrize("index", [[0, 1, 2], [1, 2, 3], pd.date_range("2020", periods=3)])
def test_rounds(index):
    market, weights = kc.Market(2, horizon=3, odds=2), pd.Series([1, 10, 100], index)
    close(kc.expected(market.expect(kc.table(weights, "t"), at=0), 0.5), 1)
    if index[0] == 0:
        close(kc.expected(market.expect(kc.table(weights[::-1], "t"), at=0), 0.5), 1)
    else:
        with pytest.raises(kc.ModelError, match="labels its rounds"):
            market.total(kc.table(weights[::-1], "t"))


def test_from_mdp():
    transitions, initial, _ = process(0)
    prior = np.random.default_rng(0).dirichlet(np.ones(3), 5)
    plain = {"prior": prior, "allowed": prior > 0.1, "terminal": np.arange(5) == 1}

    def bets(**options):
        market = kc.Market.from_mdp(transitions, initial, 2, **options)
        return kc.solve(kc.Problem(market)).strategy.to_frame()

    frames = {name: pd.DataFrame(plain[name]).iloc[::-1, ::-1] for name in ("prior", "allowed")}
    close(bets(**frames, terminal=pd.Series(plain["terminal"])[::-1]), bets(**plain))
    close(bets(prior=kc.table(frames["prior"].T, "x y")), bets(prior=prior))
    close(bets(prior=pd.Series(prior[0])[::-1]), bets(prior=prior[0]))


def test_observed_sequences_pair_up_by_their_index():
    rng = np.random.default_rng(0)
    xs, ys = pd.Series(rng.integers(2, size=40)), pd.Series(rng.integers(2, size=40))
    right = kc.estimate_dynamics(2, 2, xs=xs, ys=ys).array
    close(kc.estimate_dynamics(2, 2, xs=xs, ys=ys.sort_values()).array, right)
    close(kc.estimate_dynamics(2, 2, xs=[xs], ys=[ys.sort_values()]).array, right)
    with pytest.raises(kc.ModelError, match="unknown label 40"):
        kc.estimate_dynamics(2, 2, xs=xs, ys=ys.set_axis(range(1, 41)))


def test_a_solver_that_returns_a_frame():
    case = kc.testing.get_case("small", "occupancy")
    assert kc.testing.check_case(lambda case: pd.DataFrame(solver()(case)).iloc[:, ::-1], case)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MARKET.mean(kc.table(np.eye(3), "x k")) == pd.Series(SHUFFLED), "label 'c'"),
        (lambda: SHARES == {"a": 0.5, "b": 0.5}, "no value for the label 'c'"),
        (lambda: SHARES + MARKET.mean(lambda x: dict(a=1, b=2, z=3)), "label 'z'"),  # noqa: C408
        (lambda: kc.table([pd.Series(SHUFFLED)] * 2, "y x"), "labelled rows"),
        (lambda: kc.table([[pd.Series(SHUFFLED)]], "t y x"), "labelled rows"),
        (lambda: kc.decimal_odds([pd.Series({"a": 2.0})], "decimal"), "labelled rows"),
        (lambda: kc.implied_probabilities([pd.Series({"a": 2, "b": 2})]), "labelled rows"),
        (lambda: MARKET.linear(IDENTITY[:1]), "nothing to match"),
        (lambda: kc.Market.from_mdp(process(0)[0], 0.2, 2, prior=SHUFFLED), "label 'c'"),
        (lambda: kc.Market(3, odds=pl.DataFrame(SHUFFLED)), "Name them"),
    ],
)
def test_what_cannot_be_matched_is_refused(call, message):
    with pytest.raises(kc.ModelError, match=message):
        call()


def test_polars_gives_what_pandas_does():
    def first_bet(odds):
        market = kc.Market(list("abc"), odds=kc.table(odds, "y x"))
        return kc.solve(kc.Problem(market)).bet().stakes

    close(first_bet(pl.DataFrame({k: [1 / p] for k, p in SHUFFLED.items()})), [0.2, 0.3, 0.5])
    close(first_bet(pl.DataFrame(np.array([[5, 10 / 3, 2]]))), [0.2, 0.3, 0.5])
    frame = season(600, edge=0.6)[0]
    mine, theirs = (kc.fit(events_of(f), FEATURES) for f in (frame, pl.from_pandas(frame)))
    assert mine.weights == theirs.weights
    prices = frame[["home", "draw", "away"]]
    for convert in (kc.implied_probabilities, lambda f: kc.decimal_odds(f, "decimal")):
        pd.testing.assert_frame_equal(convert(pl.from_pandas(prices)), convert(prices))
