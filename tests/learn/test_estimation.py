"""Intervals from observed sequences."""

import math

import numpy as np
import pytest
from scipy.stats import betabinom, binom

import kelly_cvx as kc
from kelly_cvx.numerics.confidence import any_count
from tests.support import close, weather


def sticky(horizon):
    market = kc.Market(
        2, 2, horizon, 2, kc.table([[0.9, 0.1], [0.2, 0.8]], "x y_next"), [0.5, 0.5], 0
    )
    return market, kc.table([[[0.98, 0.02], [0.9, 0.1]], [[0.1, 0.9], [0.03, 0.97]]], "x_prev y x")


@pytest.mark.parametrize(("rounds", "confidence"), [(8, 0.95), (60, 0.5), (600, 0.95)])
def test_joint_coverage_on_a_sticky_chain(rounds, confidence):
    market, law = sticky(rounds)
    paths, (future, _) = kc.simulate(market, law, law, paths=150, rng=rounds), sticky(3)
    covered = []
    for xs, ys in zip(paths.outcomes, paths.signals):
        known = kc.estimate(
            future,
            [lambda x: x, future.prob(lambda x, y: x == y)],
            xs=xs,
            ys=ys,
            confidence=confidence,
        )
        covered.append(
            all(c.lower[0] <= kc.expected(c.statistic, law) <= c.upper[0] for c in known)
        )
    assert np.mean(covered) >= confidence


def test_the_guarantee_holds_and_grows_with_the_data():
    (market, law), growth = sticky(20), []
    paths = kc.simulate(market, law, law, paths=3000, rng=0)
    for n in (3, 100, 3000):
        known = kc.estimate(
            market, lambda x: x, xs=paths.outcomes[:n], ys=paths.signals[:n], previous=0
        )
        solution = kc.solve(kc.Problem(market, known))
        assert solution.growth <= kc.growth(market, law, solution.strategy)
        growth.append(solution.growth)
    assert growth == sorted(growth)
    assert growth[-1] > 0.9 * kc.growth(market, law, law)


def test_a_few_lucky_rounds_give_no_bet():
    coin = kc.Market(["heads", "tails"], odds=1.95)
    known = kc.estimate(coin, lambda x: x == "heads", xs=["heads"] * 5)
    assert kc.solve(kc.Problem(coin, known)).bet().cash == 1


def test_estimated_dynamics_are_announced():
    paths = kc.simulate(weather(50), 0.5, 0.5, paths=400, rng=0)
    market = weather()
    moves = kc.estimate_dynamics(
        market.outcomes, market.signals, xs=paths.outcomes, ys=paths.signals, given="x"
    )
    close(moves.array, [[0.6, 0.3, 0.1], [0.1, 0.5, 0.4]], 0.02)
    assert "covers every law of the signals" in str(kc.solve(kc.Problem(weather(dynamics=moves))))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"xs": ["dry", "damp"]}, r"xs\[1\] has the unknown label 'damp'"),
        ({"xs": ["dry"]}, "must pair up"),
        ({"xs": []}, "empty"),
        ({"ys": None}, "ys is needed"),
        ({"confidence": 95}, "confidence"),
        ({"features": lambda t, x: t}, "reads only x and the state"),
        ({"features": lambda y: y == "clear"}, "nothing to learn"),
        ({"state": "t"}, "state is 't'"),
    ],
)
def test_bad_records(changes, message):
    arguments = {"features": lambda x: x == "wet", "xs": ["dry", "wet"], "ys": ["clear", "clear"]}
    with pytest.raises(kc.ModelError, match=message):
        kc.estimate(weather(), **arguments | changes)


def test_the_risk_is_shared_among_the_intervals():
    die, xs = kc.Market(3, odds=3), [0, 1, 0, 2, 0, 1, 0, 2, 0, 1] * 10
    first, _ = kc.estimate(die, [lambda x: x == 0, lambda x: x == 1], xs=xs, confidence=0.9)
    (alone,) = kc.estimate(die, lambda x: x == 0, xs=xs, confidence=0.95)
    close([first.lower, first.upper], [alone.lower, alone.upper])


def test_no_transition_runs_from_one_sequence_into_the_next():
    moves = kc.estimate_dynamics(
        1, 2, xs=[[0, 0]] * 2, ys=[[0, 0], [1, 1]], given="y", pseudocount=0
    )
    close(moves.array, np.eye(2))


def test_previous_is_the_state_of_each_first_round():
    market = kc.Market(2, odds=2, previous=0)
    after_0, after_1 = kc.estimate(market, lambda x: x, xs=[[1]] * 50, previous=1)
    assert after_0.lower[0] == 0
    assert after_1.lower[0] > 0.8


def test_the_ends_of_an_interval_are_where_the_mixture_reaches_one_over_the_risk():
    (known,) = kc.estimate(kc.Market(2, odds=2), lambda x: x, xs=[1] * 70 + [0] * 30, state="y")
    for p in (known.lower[0], known.upper[0]):
        mixed = 0.1 * betabinom.pmf(70, 100, 0.5, 0.5) + sum(
            share * betabinom.pmf(70, 100, strength * p, strength * (1 - p))
            for strength, share in [(20, 0.6), (500, 0.2), (10_000, 0.1)]
        )
        close(mixed / binom.pmf(70, 100, p), 20, 1e-6)


@pytest.mark.parametrize("runs", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_the_guarantee_covers_the_error_in_estimated_dynamics(runs):
    def regimes(horizon, dynamics):
        return kc.Market(2, 2, horizon, 2, dynamics, [0.5, 0.5])

    moves = kc.table([[0.995, 0.005], [0.005, 0.995]], "y y_next")
    law = kc.table([[0.5, 0.5], [0.1, 0.9]], "y x")
    paths, fell_short = kc.simulate(regimes(2000, moves), law, 0, paths=runs, rng=0), []
    for xs, ys in zip(paths.outcomes, paths.signals):
        market = regimes(math.inf, kc.estimate_dynamics(2, 2, xs=xs, ys=ys, given="y"))
        solution = kc.solve(kc.Problem(market, kc.estimate(market, lambda x: x, xs=xs, ys=ys)))
        true = kc.growth(regimes(math.inf, moves), law, solution, per_round=True)
        fell_short.append(true < solution.growth_rate - 1e-9)
    assert np.mean(fell_short) <= 0.05


def test_the_intervals_hold_however_often_they_are_computed_again():
    wins = np.random.default_rng(0).random((300, 3000)) < 0.3
    counts = np.unique(np.geomspace(1, 3000, 150).astype(int))
    low, high = any_count(wins.cumsum(axis=1)[:, counts - 1], counts, 0.1)
    assert 0.01 < ((low > 0.3) | (high < 0.3)).any(axis=1).mean() <= 0.1


def test_one_states_interval_does_not_move_with_the_visits_to_another():
    market = kc.Market(2, 2, odds=2, initial=0.5)
    short, long = (
        kc.estimate(market, lambda x: x, xs=[0, 1, 1] * 10 + [0] * n, ys=[0] * 30 + [1] * n)[0]
        for n in (5, 5000)
    )
    assert (short.lower, short.upper) == (long.lower, long.upper)


def test_the_dynamics_take_their_share_of_the_risk():
    records = {"xs": [0, 1, 1] * 20, "ys": [0, 1] * 30}
    moves = kc.estimate_dynamics(2, 2, confidence=0.97, **records)
    estimated, known = (kc.Market(2, 2, 2, 2, given, 0.5) for given in (moves, 0.5))
    shared = kc.estimate(estimated, lambda x: x, confidence=0.9, **records)[0]
    close(shared.lower, kc.estimate(known, lambda x: x, confidence=0.93, **records)[0].lower)
    assert (moves.lower.array <= moves.array).all()
    with pytest.raises(kc.ModelError, match="give estimate_dynamics a higher one"):
        kc.estimate(estimated, lambda x: x, confidence=0.99, **records)


def test_estimated_dynamics_are_matched_by_label():
    growths = []
    for outcomes, signals in (([0, 1], ["s", "t"]), ([1, 0], ["t", "s"])):
        moves = kc.estimate_dynamics(outcomes, signals, xs=[0, 0, 1] * 90, ys=list("sstss") * 54)
        market = kc.Market(2, ["s", "t"], 3, 2, moves, 0.5)
        known = market.prob(lambda x: x == 1, given=lambda y: y == "s") >= 0.9
        growths.append(kc.solve(kc.Problem(market, known)).growth)
    close(*growths)
    with pytest.raises(kc.ModelError, match="unknown label"):
        kc.Market(["a", "b"], ["s", "t"], 3, 2, moves, 0.5)


def streaks(rounds, stay, seed):
    return np.cumsum(np.random.default_rng(seed).random(rounds) > stay) % 2


@pytest.mark.parametrize("stay", [0.6, 0.75, 0.9, 0.97])
def test_outcomes_that_persist_are_refused_or_covered(stay):
    def misses(seed):
        try:
            (known,) = kc.estimate(kc.Market(2, odds=2), lambda x: x, xs=streaks(300, stay, seed))
        except kc.ModelError:
            return False
        return not known.lower[0] <= 0.5 <= known.upper[0]

    assert np.mean([misses(seed) for seed in range(60)]) <= 0.05


def test_persistence_needs_previous_or_the_users_own_claim():
    coin, xs = kc.Market(2, odds=2), streaks(500, 0.8, 0)
    with pytest.raises(kc.ModelError, match="previous="):
        kc.estimate(coin, lambda x: x, xs=xs)
    assert len(kc.estimate(coin, lambda x: x, xs=xs, state="y")) == 1
    assert len(kc.estimate(kc.Market(2, odds=2, previous=0), lambda x: x, xs=xs)) == 2
    assert len(kc.estimate(coin, lambda x: x, xs=xs[:, None])) == 1  # each a sequence of its own


def test_what_the_signal_explains_is_no_persistence():
    market = kc.Market(3, 2, odds=3, initial=[0.5, 0.5])
    for seed in range(30):
        ys = streaks(500, 0.98, seed)
        xs = np.where(np.random.default_rng([seed, 1]).random(500) < 0.9, ys, 2)
        assert len(kc.estimate(market, lambda x: x, xs=xs, ys=ys)) == 2
    for rounds in range(40, 60):  # nor is the rounding in the mean of a feature that never varied
        assert kc.estimate(kc.Market(2, odds=2), lambda x: 0.1 + x, xs=[0] * rounds)


@pytest.mark.parametrize("rounds", [2000, 5000, 100_000])
def test_an_interval_adapts_to_the_variance(rounds):
    returns = np.linspace(-0.12, 0.12, 97)
    drawn = 0.008 * np.random.default_rng(0).standard_t(4, rounds)
    xs = np.abs(drawn[:, None] - returns).argmin(axis=1)
    (known,) = kc.estimate(kc.Market(97, odds=97), lambda x: returns[x], xs=xs, state="y")
    of_a_fixed_sample = 2 * 1.96 * returns[xs].std() / np.sqrt(rounds)
    assert 1.2 < (known.upper[0] - known.lower[0]) / of_a_fixed_sample < 2.05


def test_its_ends_are_where_a_gambler_reaches_two_over_the_risk():
    values, counts = np.array([0, 0.2, 1]), np.array([30, 60, 10])
    xs = np.repeat([0, 1, 2], counts)
    (known,) = kc.estimate(kc.Market(3, odds=3), lambda x: values[x], xs=xs, state="y")
    stakes = 0.99 * 0.6 ** np.arange(24)[:, None]
    for payout in (values / known.lower[0], (1 - values) / (1 - known.upper[0])):
        close(
            np.prod((1 + stakes * (payout - 1)) ** counts, axis=1) @ (0.75 ** np.arange(24) / 4),
            40,
            1e-6,
        )


def test_ruling_out_what_was_never_seen_has_no_confidence():
    seen, unseen = (
        kc.estimate_dynamics(1, 2, xs=[0] * 5, ys=ys, given="y", pseudocount=0)
        for ys in ([0, 0, 1, 1, 0], [0, 0, 1, 0, 1])
    )
    assert (seen.confidence, unseen.confidence) == (0.995, 0)
    notes = " ".join(kc.solve(kc.Problem(kc.Market(1, 2, 2, 1.5, unseen, [1, 0]))).notes)
    assert "with no confidence" in notes


def test_a_streak_of_a_rare_outcome_and_a_change_of_regime_persist_too():
    chances = np.repeat([0.35, 0.65] * 5, 100)
    for xs in (
        [0] * 100 + [1] * 10 + [0] * 90,
        1 * (np.random.default_rng(0).random(1000) < chances),
    ):
        with pytest.raises(kc.ModelError, match="previous="):
            kc.estimate(kc.Market(2, odds=2), lambda x: x, xs=xs)
