"""Fitting a staking rule, and walking forward."""

import numpy as np
import pandas as pd
import pytest

import kelly_cvx as kc
from kelly_cvx.events.rule import Record, _following
from kelly_cvx.numerics.confidence import least_expected_total
from tests.events.books import FEATURES, ODDS, events_of, growth_of, kellys_growth, season, world
from tests.support import close

TIPPED = {"tipped": FEATURES["tipped"]}


def stakes_of(policy, frame):
    return np.array(
        [
            policy.bet([r.home, r.draw, r.away], tip=r.tip, derby=r.derby).stakes
            for r in frame.itertuples()
        ]
    )


@pytest.mark.parametrize(
    ("events", "runs"), [(10, 60), (300, 60), pytest.param(3000, 100, marks=pytest.mark.slow)]
)
def test_a_book_that_is_right_is_rarely_bet_against_however_the_rows_are_sorted(events, runs):
    # Without a margin to overcome, the bound alone must hold the rate down.
    frames = (season(events, seed, margin=0.0)[0].sort_values("result") for seed in range(runs))
    assert np.mean([kc.fit(events_of(frame), FEATURES).growth > 0 for frame in frames]) <= 0.05


@pytest.mark.slow
def test_nor_however_often_it_is_fitted_again():
    frames = (season(300, seed, margin=0.0)[0] for seed in range(40))
    records = (
        kc.backtest(events_of(f, group="day"), TIPPED, warmup=20, refit_every=5) for f in frames
    )
    assert np.mean([record["robust"].bets > 0 for record in records]) <= 0.05


def test_the_bound_holds_at_every_count_at_once():
    paths = np.where(np.random.default_rng(0).random((200, 400)) < 0.3, 0.8, -0.3)  # mean 0.03
    missed = [
        any(least_expected_total(returns[:n], 0.2) > 0.03 * n for n in range(5, 400, 15))
        for returns in paths
    ]
    assert 0.02 < np.mean(missed) <= 0.2


@pytest.mark.parametrize("group", ["day", None])
def test_the_order_of_the_rows_changes_nothing(group):
    frame = season(1500, edge=0.6)[0]
    first, second = (
        kc.fit(events_of(f, group=group), FEATURES) for f in (frame, frame.sort_values("result"))
    )
    assert first.growth == second.growth > 0


@pytest.mark.parametrize(
    ("kind", "share", "runs"),
    [
        ("overconfident", 0.7, 1),
        pytest.param("overconfident", 0.7, 6, marks=pytest.mark.slow),
        pytest.param("indicator", 0.8, 6, marks=pytest.mark.slow),
        pytest.param("heavy tails", 0.7, 6, marks=pytest.mark.slow),
    ],
)
def test_the_share_of_kellys_growth_walking_forward(kind, share, runs):
    shares = []
    for seed in range(1, 1 + runs):
        frame, law, known = world(kind, 20_000, seed)
        stakes = kc.backtest(events_of(frame, group="day"), **known).stakes["robust"]
        shares.append(growth_of(stakes, frame, law) / kellys_growth(frame, law))
    assert np.mean(shares) >= share


def test_a_model_that_is_too_cautious_is_followed_in_full():
    frame = pd.DataFrame({"home": 1.95, "away": 1.95, "p": 0.54, "result": list("HHHAA") * 2000})
    policy = kc.fit(events_of(frame, odds={"H": "home", "A": "away"}), model={"H": "p"})
    close(policy.shrinkage, 1, 1e-3)
    assert 0.005 < policy.growth < [0.6, 0.4] @ np.log(policy.bet([1.95, 1.95], p=0.54).payouts)


def test_one_odd_row_hides_no_edge():
    frame, _, known = world("indicator", 6000, 0)
    odd = frame.copy()
    odd.loc[3000, ["z", "result"]] = 1e6, "A"
    clean, spoilt = (
        kc.fit(events_of(f), **known).bet([2.1, 3.4, 3.6], z=0.55)["H"] for f in (frame, odd)
    )
    assert 0.9 * clean < spoilt <= 1.02 * clean


def test_a_model_is_trusted_as_far_as_the_record_shows():
    frame, law, known = world("overconfident", 8000, 0)
    frame[["tH", "tD", "tA"]], frame[["jH", "jD", "jA"]] = law.round(2), law[::-1]
    events = events_of(frame)
    true, bold, junk = (kc.fit(events, model={x: c + x for x in "HDA"}) for c in "tpj")
    assert junk.trust < 0.1 < 0.35 < bold.trust < 0.65 < 0.8 < true.trust
    assert 0 == junk.shrinkage < bold.shrinkage < true.shrinkage < 1
    assert f"{bold.shrinkage:.0%} of what plain Kelly" in bold.reason
    assert "trust in the model" in str(bold)
    close(kc.fit(events, model={"h": "pH", "a": "pA"}).growth, bold.growth, 1e-3)
    assert kc.fit(events, {"draw": FEATURES["draw"]}, **known).growth > 0.8 * bold.growth


@pytest.mark.parametrize("scale", [1, 1.05])
def test_the_guarantee_is_that_of_the_stakes_really_placed(scale):
    frame = season(900, edge=0.9, margin=(0.0, 0.12))[0]
    frame[list(ODDS.values())] *= scale
    record = Record(events_of(frame), FEATURES, None, 0.95, "stake")
    rule, offers = record.rule(900), record.offers[record.order]
    candidate, _ = record.walk_forward(900)
    market = kc.Market(3, 900, odds=kc.table(offers.odds, "y x"), initial=1 / 900)
    returns = candidate * offers.odds - candidate.sum(axis=1, keepdims=True)
    problem = kc.Problem(market, market.mean(kc.table(returns, "y x")) >= rule.proved / 900)
    placed = _following(candidate, offers, rule.theta)
    worst = kc.worst_case(problem, kc.table(placed, "y x"))
    assert 0.97 * worst.growth < rule.guarantee / 900 <= worst.growth + 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_a_uniformly_worse_book_never_gets_a_larger_stake(seed):
    policy = kc.fit(
        events_of(season(3000, seed, edge=0.5, margin=(0.02, 0.08))[0]),
        FEATURES,
        arbitrages="stake",
    )
    odds = np.array([2.15, 3.4, 3.6])
    stakes = np.array(
        [
            policy.bet(odds * s, tip="HDA"[seed], derby=False).stakes
            for s in np.linspace(1.2, 0.5, 30)
        ]
    )
    assert stakes[0].any()
    assert not stakes[-1].any()
    assert np.diff(stakes, axis=0).max() <= 1e-12


def test_under_a_model_no_worse_price_gets_a_larger_stake():
    frame, _, known = world("overconfident", 6000, 0)
    policy, rng = kc.fit(events_of(frame), arbitrages="stake", **known), np.random.default_rng(0)
    for _ in range(20):
        ladder = pd.concat([frame.sample(1, random_state=rng)] * 40)
        ladder["home"] = np.geomspace(30, 1.05, 40)
        rows = (
            policy.bet([r.home, r.draw, r.away], pH=r.pH, pD=r.pD, pA=r.pA)
            for r in ladder.itertuples()
        )
        stakes = [bet["H"] for bet in rows]
        assert stakes[0] > stakes[-1]
        assert np.diff(stakes).max() <= 1e-12


def test_a_policy_says_why_it_does_not_bet():
    assert "could be luck" in kc.fit(events_of(season(200, edge=0.5)[0]), TIPPED).reason
    assert "no money" in kc.fit(events_of(season(500, margin=0.5)[0]), TIPPED).reason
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
    changed = frame.assign(result=[*frame.result[:600], *frame.result[600:][::-1]])
    first, second = (kc.backtest(events_of(f, group="day"), FEATURES) for f in (frame, changed))
    for rule in ("robust", "plug-in", "half Kelly"):
        assert first.stakes[rule][:605].any()
        assert (first.stakes[rule][:605] == second.stakes[rule][:605]).all()
        assert (first.stakes[rule][605:] != second.stakes[rule][605:]).any()


@pytest.mark.parametrize("limits", [{}, {"max_stake": {"h": 0.01}, "leverage": 0.3}])
def test_the_backtest_stakes_a_day_as_a_live_policy_would(limits):
    frame = season(1000, edge=2)[0].assign(day=np.arange(1000) // 50)
    events = events_of(frame, group="day")
    record = kc.backtest(events, TIPPED, refit_every=200, **limits)
    policy = kc.fit(events_of(frame[:700], group="day"), TIPPED)
    live = policy.stakes(frame[750:800].drop(columns="result"), **limits)
    assert (list(live.index), list(live.columns)) == (list(range(750, 800)), list(ODDS))
    assert (live.to_numpy() == record.stakes["robust"][750:800]).all()
    assert 0.5 < live.sum().sum() / limits.get("leverage", 0.9) <= 1
    assert (live.H.max() <= 0.01) == bool(limits)

    stakes = record.stakes["half Kelly"]
    assert (2 * stakes == record.stakes["plug-in"]).all()
    gains = (stakes * events.odds)[np.arange(1000), events.results] - stakes.sum(axis=1)
    returns = np.log1p(gains.reshape(20, 50).sum(axis=1))[2:]
    close(record["half Kelly"][:2], [returns.sum(), returns.std(ddof=1) * 18**0.5])
    assert record["no bet"] == (0, 0, 0, 0)
    assert list(record.to_frame().index) == ["robust", "plug-in", "half Kelly", "no bet"]


def test_a_days_stakes_are_the_slate_of_the_laws_behind_the_bets():
    frame = season(2000, edge=0.6)[0]
    policy, day = kc.fit(events_of(frame), TIPPED), frame[:4].copy()
    alone, odds = stakes_of(policy, day), day[list(ODDS.values())].to_numpy()
    close(policy.stakes(day[:1], leverage=0.99), alone[:1], 1e-9)
    backed = odds[alone > 0]
    chances = (alone.sum(axis=1) * (backed - 1) + 1) / backed
    close(
        policy.stakes(day).sum(axis=1),
        kc.slate(chances[:, None], backed[:, None]).stakes[:, 0],
        1e-9,
    )
    day.loc[2, "home"] = None
    assert policy.stakes(day).any(axis=1).tolist() == [True, True, False, True]
    assert policy.stakes(day[:0]).shape == (0, 3)


def test_arbitrages_are_skipped_alike_unless_they_are_asked_for():
    frame = season(300, edge=1.5)[0]
    frame.loc[[150, 250], list(ODDS.values())] = 3.3
    events = events_of(frame, group="day")
    record = kc.backtest(events, TIPPED)
    close([record.arbitrages, record.arbitrage_log_wealth], [2, 2 * np.log(1.1)])
    assert "apparent arbitrage" in kc.fit(events, TIPPED).why([3.3] * 3, tip="H")
    for option, staked in (("skip", 0), ("stake", 2)):
        walked = kc.backtest(events, TIPPED, arbitrages=option).stakes["plug-in"][[150, 250]]
        live = kc.fit(events, TIPPED, arbitrages=option).stakes(frame.loc[[150, 250]])
        assert np.count_nonzero(walked) == np.count_nonzero(live) == staked


def test_a_void_event_refunds_its_stakes():
    frame = pd.DataFrame({"home": 1.9, "away": 1.9, "result": ["H", "tie", "H", "A"] * 200})
    frame["day"], home = frame.index, {"home": lambda x: x == "H"}
    two_way = {"odds": {"H": "home", "A": "away"}, "group": "day"}
    with pytest.raises(kc.ModelError, match="give void="):
        events_of(frame, **two_way)
    events = events_of(frame, void="Tie", **two_way)
    record = kc.backtest(events, home)
    assert record.stakes["robust"][-3, 0] > 0 == np.diff(record.log_wealth["robust"])[-3]
    settled = kc.fit(events_of(frame[frame.result != "tie"], **two_way), home)
    close(kc.fit(events, home).bet([1.9, 1.9]).stakes, settled.bet([1.9, 1.9]).stakes)


def test_commission_is_charged_on_net_winnings():
    frame = pd.DataFrame({"home": 3.0, "draw": 3.0, "away": 2.5, "result": list("HDHDHDHDA") * 100})
    events = events_of(frame.reset_index(), commission=0.05, group="index")
    away = {"away": lambda x: x == "A"}
    bet, record = kc.fit(events, away).bet([3, 3, 2.5]), kc.backtest(events, away)
    assert bet["H"] == pytest.approx(bet["D"])
    close(bet.payouts, 1 + bet["H"] * np.array([0.95, 0.95, -2]))
    close(np.diff(record.log_wealth["robust"])[-2], np.log1p(0.95 * record.stakes["robust"][-2, 0]))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {}, "give features, or model="),
        ({}, {"model": {"H": "p"}}, "map each outcome"),
        ({}, {"model": "p"}, "map each outcome"),
        ({}, {"model": {"H": "p", "D": "result"}}, "the result"),
        ({"p": 33}, {"model": {"H": "p", "D": "p"}}, "between 0 and 1"),
        ({"p": 0.35}, {"model": dict.fromkeys("HDA", "p")}, "sums to 1.05"),
        ({"p": 0.3}, {"model": dict.fromkeys("HDA", "p")}, "sums to 0.9"),
        ({}, {"features": TIPPED, "arbitrages": True}, "choose from"),
    ],
)
def test_bad_arguments(changes, options, message):
    with pytest.raises(kc.ModelError, match=message):
        kc.fit(events_of(season(30)[0].assign(**{"p": 1 / 3} | changes)), **options)


def test_a_model_for_runners():
    rng, rows = np.random.default_rng(0), []
    for race in range(500):
        law = rng.dirichlet(np.full(rng.integers(3, 7), 3))
        won = rng.multinomial(1, law)
        rows += [(race, len(law) / 1.1, p, bool(w)) for p, w in zip(law, won)]
    frame = pd.DataFrame(rows, columns=["race", "price", "p", "won"])
    frame.loc[0, "p"] = None
    policy = kc.fit(
        kc.Events.from_runners(frame, event="race", odds="price", result="won"), model="p"
    )
    last = frame[frame.race == 499].drop(columns="won")
    close(policy.stakes(last), policy.bet(last.price.to_numpy(), p=last.p.to_numpy()).stakes)
    assert policy.stakes(last).idxmax() == last.p.idxmax()
    assert not policy.stakes(last.assign(price=last.price.mask(last.p == last.p.min()))).any()
    withdrawn = last.assign(won=np.where(last.p == last.p.min(), "NR", None))
    close(policy.stakes(withdrawn).sum(), policy.stakes(last.drop(last.p.idxmin())).sum())
    close(policy.stakes(withdrawn.rename(columns={"won": "Won"})), policy.stakes(withdrawn))
    assert "The model is blank in 1 events" in str(policy)
