"""From demonstrations to a reward."""

import math
import pickle
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

import kelly_cvx as kc
from kelly_cvx.learn.scoring import maximise_likelihood
from tests.support import close, process, weather

MOVES, INITIAL, FEATURES = process(1)
THETA = np.array([0.8, -0.5, 0.3])
TABLE = kc.table(FEATURES, "y x k")


def panel(market, reward, paths, rounds, seed=0):
    plan = kc.plan(market, reward)
    played = kc.simulate(market, plan.law, plan, paths=paths, rounds=rounds, rng=seed)
    return {"xs": played.outcomes, "ys": played.signals}


def by_hand(market, theta, xs, ys):
    """Sum the log probabilities of ragged sequences, one round at a time."""
    policy = kc.plan(market, kc.table(FEATURES @ theta, "y x")).strategy
    pairs = ((t, x, y) for run in zip(xs, ys) for t, (x, y) in enumerate(zip(*run)))
    return sum(math.log(policy.bet(t, y)[x]) for t, x, y in pairs)


@pytest.mark.parametrize(
    ("horizon", "discount"), [(8, 1), (8, 0.7), (10**9, 1), (math.inf, 0.9999), (math.inf, 1)]
)
def test_the_weights_are_a_stationary_point_even_of_a_wrong_model(horizon, discount):
    rng, market = (
        np.random.default_rng(0),
        kc.Market.from_mdp(MOVES, INITIAL, horizon, discount=discount),
    )
    ys = [rng.integers(5, size=rng.integers(9)) for _ in range(40)]
    xs = [(y + rng.integers(2, size=len(y))) % 3 for y in ys]
    fit = kc.learn(market, TABLE, xs=xs, ys=ys)
    close([fit.log_likelihood, fit.score(xs=xs, ys=ys)], by_hand(market, fit.theta, xs, ys), 1e-9)
    for step in 1e-5 * np.eye(3):
        slope = by_hand(market, fit.theta + step, xs, ys) - by_hand(
            market, fit.theta - step, xs, ys
        )
        close(slope / 2e-5, 0, 1e-4)


@pytest.mark.parametrize("panels", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_intervals_cover(panels):
    market = kc.Market.from_mdp(MOVES, INITIAL, 10, discount=0.9)
    played = panel(market, kc.table(FEATURES @ THETA, "y x"), 100 * panels, 10)
    fits = [
        kc.learn(market, TABLE, xs=played["xs"][i::panels], ys=played["ys"][i::panels])
        for i in range(panels)
    ]
    covered = np.mean([np.abs(fit.theta - THETA) <= 1.96 * fit.standard_errors for fit in fits])
    close(covered, 0.95, 0.4 / math.sqrt(panels))


def test_logistic_regression_in_any_units_with_a_ridge():
    coin, xs = kc.Market(2, horizon=100, odds=2), [1] * 75 + [0] * 25
    fit = kc.learn(coin, lambda x: 1e6 * (x + 7), xs=xs)
    close(1e6 * fit.theta, math.log(3), 1e-6)
    close(1e12 * fit.covariance, 1 / (100 * 0.75 * 0.25), 1e-7)
    (theta,) = kc.learn(coin, lambda x: 2 * x, xs=xs, penalty=5).theta
    close(2 * (75 - 100 / (1 + math.exp(-2 * theta))), 5 * theta, 1e-5)


def test_the_previous_outcome_and_the_round():
    market = weather(4)
    features = {"repeat": lambda x, x_prev: x == x_prev, "late": lambda t, x: t * (x == "wet")}
    played = panel(market, lambda t, x, x_prev: (x == x_prev) - 0.3 * t * (x == "wet"), 4000, 4)
    fit = pickle.loads(pickle.dumps(kc.learn(market, features, **played)))
    assert fit.names == ("repeat", "late")
    assert (np.abs(fit.theta - [1, -0.3]) < 3 * fit.standard_errors).all()
    assert not fit.notes


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_a_constant_and_shaping_are_named(penalty):
    market, potential = kc.Market.from_mdp(MOVES, INITIAL, math.inf, discount=0.9), np.arange(5.0)
    played = panel(market, kc.table(FEATURES[..., 0], "y x"), 50, 20)
    features = {
        "real": kc.table(FEATURES[..., 0], "y x"),
        "constant": 1,
        "here": kc.table(potential, "y"),
        "next": kc.table(potential, "y_next"),
    }
    fit = kc.learn(market, features, **played, penalty=penalty)
    assert fit.unidentified == ({"constant": 1}, pytest.approx({"here": 1, "next": -0.9}))
    assert np.isfinite(fit.standard_errors).tolist() == [True, False, False, False]
    assert str(fit).count("not identified") == 3
    close(fit.theta[0], 1, 3 * fit.standard_errors[0])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_weight_that_runs_to_infinity_is_named(sign):
    die, xs = kc.Market(3, horizon=50, odds=3), [0] * 30 + [1] * 10
    features = {"zero": lambda x: x == 0, "unseen": lambda x: sign * (x == 2)}
    fit = kc.learn(die, features, xs=xs)
    close(fit.theta, [math.log(3), -sign * math.inf], 1e-6)
    close(fit.standard_errors, [1 / math.sqrt(7.5), math.inf], 1e-6)
    assert f"runs to {-sign * math.inf:+}" in str(fit)
    assert np.isfinite(kc.learn(die, features, xs=xs, penalty=1e-3).standard_errors).all()


def test_weights_that_diverge_only_together():
    die = kc.Market(3, horizon=50, odds=3)
    fit = kc.learn(die, [lambda x: x == 0, lambda x: x == 1], xs=[0] * 30 + [1] * 10)
    assert fit.theta.tolist() == [math.inf, math.inf]
    close(fit.strategy.bet(0).stakes, [0.75, 0.25, 0], 1e-6)


def test_a_reward_on_arrival_is_learned_as_such():
    market = kc.Market.from_mdp(MOVES, INITIAL, 5)
    other = kc.Market.from_mdp(process(2)[0], INITIAL, 7)
    fit = kc.learn(
        market, lambda y_next: y_next == 2, **panel(market, lambda y_next: y_next == 2, 99, 5)
    )
    by_value = kc.plan(other, lambda y_next: fit.theta[0] * (y_next == 2))
    close(kc.plan(other, fit).strategy.to_array(), by_value.strategy.to_array())


def test_moves_that_the_dynamics_rule_out_are_noted():
    market = kc.Market(2, 2, 4, 2, lambda x, y_next: x == y_next, [1, 0])
    assert "1 observed moves" in str(
        kc.learn(market, lambda x: x, xs=[0, 1, 1, 0], ys=[0, 0, 0, 1])
    )


def test_an_unfinished_fit_is_an_error(monkeypatch):
    monkeypatch.setitem(maximise_likelihood.__globals__, "_MAX_STEPS", 2)
    with pytest.raises(kc.ConvergenceError, match="still rising"):
        kc.learn(kc.Market(2, horizon=9, odds=2), lambda x: x, xs=[0] + [1] * 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"xs": ["dry"] * 4, "ys": ["clear"] * 4}, "4 rounds, but the horizon is 3"),
        ({"ys": ["clear"] * 4}, "pair up"),
        ({"penalty": -1}, "penalty"),
        ({"features": []}, "empty"),
        ({"features": lambda xs: len(xs)}, "Markov"),
        ({"market": weather(odds=1.9)}, "cash=False"),
        ({"market": weather(odds=[1, math.inf])}, "x='wet', whose odds are inf"),
    ],
)
def test_bad_arguments(changes, message):
    arguments = {"market": weather(), "features": lambda x: x == "wet", "xs": ["dry", "wet"]}
    with pytest.raises(kc.ModelError, match=message):
        kc.learn(**arguments | {"ys": ["clear"] * 2} | changes)


def test_infeasible_counts_point_here():
    market = weather()
    with pytest.raises(kc.InfeasibleError, match=r"kc\.learn"):
        kc.solve(kc.Problem(market, market.prob(lambda y: y == "cloudy") == 0.9))


@pytest.mark.parametrize(("horizon", "discount"), [(60, 1), (math.inf, 0.95), (math.inf, 1)])
@pytest.mark.parametrize("name", ["FrozenLake8x8", "CliffWalking", "Taxi"])
def test_two_hundred_demonstrations_in_a_toy_text_environment(name, horizon, discount):
    env = gymnasium.make(max(key for key in gymnasium.registry if key.startswith(f"{name}-")))
    market = kc.Market.from_gymnasium(env, horizon, discount=discount)
    step = 1.0 * ~market.compiled.process.terminal
    reward = kc.table(
        (10 if "Lake" in name else 1) * market.reward.array - 2 * step[:, None], "y x"
    )
    seen, unseen = (panel(market, reward, 200, 60, seed) for seed in (0, 1))
    fit = kc.learn(market, {"reward": market.reward, "step": kc.table(step, "y")}, **seen)
    live = step[unseen["ys"]] > 0
    truth = kc.plan(market, reward).strategy.to_array()
    index = (np.arange(60),) * (horizon == 60) + (unseen["ys"], unseen["xs"])
    close(fit.score(**unseen) / live.sum(), np.log(truth[index][live]).mean(), 0.02)


def test_an_environment_is_read_from_its_table():
    table = {
        0: {0: [(0.5, 0, -1, False), (0.25, 1, 4, True), (0.25, 1, 8, True)]},
        1: {0: [(1, 0, -1, False)]},
    }
    market = kc.Market.from_gymnasium(SimpleNamespace(P=table), math.inf, initial={0: 1})
    close(market.reward.array, [[2.5], [0]])
    close(kc.plan(market, market.reward).value, 5)
    table[0][0][1] = (0.25, 1, 4, False)
    for env, message in ((object(), "no table P"), (SimpleNamespace(P=table), "some do not")):
        with pytest.raises(kc.ModelError, match=message):
            kc.Market.from_gymnasium(env, 3, initial=[1, 0])


def with_an_unreachable_state():
    moves = np.zeros((3, 2, 3))
    moves[0, 0, 0] = moves[2, 0, 2] = moves[:, 1, 1] = moves[1, 0, 1] = 1
    return kc.Market.from_mdp(moves, [1, 0, 0], math.inf, terminal=[1])


def test_the_policy_follows_the_reward_where_no_sequence_can_go():
    fit = kc.learn(with_an_unreachable_state(), {"step": 1}, xs=[0, 0, 0, 1], ys=[0] * 4)
    close(fit.strategy.to_array()[[0, 2]], [[0.75, 0.25]] * 2, 1e-6)


def test_a_diverging_weight_is_no_reward_to_plan_with():
    market = with_an_unreachable_state()
    with pytest.raises(kc.ModelError, match="runs to infinity"):
        kc.plan(market, kc.learn(market, {"step": 1}, xs=[1], ys=[0]))


def test_a_goal_by_state_is_not_dropped_in_silence():
    market, goal = with_an_unreachable_state(), lambda y: 10 if y == 1 else -1
    with pytest.raises(kc.ModelError, match="on arrival"):
        kc.plan(market, goal)
    fit = kc.learn(market, {"step": 1, "goal": lambda y: y == 1}, xs=[0, 1], ys=[0, 0])
    assert "must read y_next" in fit.notes[-1]


def test_a_bare_vector_that_could_be_by_state_is_refused():
    market = kc.Market.from_mdp(np.full((2, 2, 2), 0.5), [1, 0], 3)
    with pytest.raises(kc.ModelError, match="Say which"):
        kc.plan(market, [0, 1])
    with pytest.raises(kc.ModelError, match="Say which"):
        kc.learn(market, np.arange(2), xs=[0, 1], ys=[0, 0])
