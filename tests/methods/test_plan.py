"""The policy, values and occupancy of a reward."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp

import kelly_cvx as kc
from tests.support import EXACT, close, forecast, process, weather

MOVES, INITIAL, FEATURES = process(0)
REWARD = FEATURES[..., 0] + 3


def by_hand(reward, horizon, discount=1.0, moves=MOVES):
    """Give V, Q and the policy as [t, s(, a)], where minus infinity times no chance is nothing."""
    V, rounds = np.zeros(len(moves)), []
    for _ in range(horizon):
        Q = reward + discount * (moves * np.where(moves > 0, V, 0)).sum(axis=2)
        V = logsumexp(Q, axis=1) - math.log(reward.shape[1])
        rounds.insert(0, (V, Q, np.exp(Q - np.where(V > -np.inf, V, 0)[:, None]) / reward.shape[1]))
    return map(np.array, zip(*rounds))


@pytest.mark.parametrize("method", EXACT[1:])
@pytest.mark.parametrize(("horizon", "discount"), [(4, 1), (4, 0.8), (150, 1), (math.inf, 0.8)])
def test_against_soft_value_iteration(horizon, discount, method):
    market = kc.Market.from_mdp(MOVES, INITIAL, horizon, discount=discount)
    plan = pickle.loads(pickle.dumps(kc.plan(market, kc.table(REWARD, "y x"), method)))
    V, Q, policy = by_hand(REWARD, min(horizon, 200), discount)
    mass = [INITIAL]
    for bets in policy[:-1]:
        mass.append(np.einsum("s,sa,san->n", mass[-1], bets, MOVES))
    if horizon == math.inf:
        V, Q, policy, mass = V[:1], Q[:1], policy[0], [discount ** np.arange(200) @ mass]
    for found, right in (
        (plan.V, V),
        (plan.Q, Q),
        (plan.occupancy, mass),
        (plan.value, INITIAL @ V[0]),
    ):
        close(found, right, 1e-9)
    assert plan.strategy.to_array().shape == policy.shape
    close(plan.strategy.to_array(), policy)
    if method != "dual":
        close(plan.stats.conic_growth, plan.value, 1e-5)


def test_the_primal_gives_the_same_over_histories():
    market, reward = weather(), kc.table([[0, 1], [2, 0], [1, -np.inf]], "y x")
    oracle, dual = kc.plan(market, reward, "primal"), kc.plan(market, reward)
    close(oracle.value, dual.value)
    close(oracle.strategy.bet(1, "cloudy", "wet").stakes, dual.strategy.to_array()[1, 1, 1])
    with pytest.raises(kc.ModelError, match="to_frame"):
        oracle.strategy.to_array()


@pytest.mark.parametrize("method", EXACT[1:])
def test_a_reward_on_arrival(method):
    market, paid = (
        kc.Market.from_mdp(MOVES, INITIAL, 3),
        np.random.default_rng(0).normal(size=(5, 3, 5)),
    )
    *_, policy = by_hand((MOVES * paid).sum(axis=2), 3)
    for reward in (
        kc.table(paid, "y x y_next"),
        kc.table(sparse.csr_array(paid.reshape(15, 5)), "y x y_next"),
        kc.table([paid] * 3, "t y x y_next"),
        lambda y, x, y_next: paid[y, x, y_next],
    ):
        close(kc.plan(market, reward, method).strategy.to_array(), policy)


def cliff(length):
    """Give a slope on which action 1 steps down, and then nothing stops the fall."""
    moves = np.zeros((length, 2, length))
    moves[0, 0, 0] = moves[0, 1, 1] = moves[-1, :, -1] = 1
    moves[np.arange(1, length - 1), :, np.arange(2, length)] = 1
    return moves, np.where(np.arange(length)[:, None] == length - 1, -np.inf, [0, 1])


@pytest.mark.parametrize("method", EXACT[1:])
@pytest.mark.parametrize(("horizon", "length"), [(6, 4), (200, 4), (200, 30), (math.inf, 4)])
def test_minus_infinity_forbids_a_move_and_all_that_risks_it(horizon, length, method):
    moves, reward = cliff(length)
    market = kc.Market.from_mdp(moves, {0: 1}, horizon, discount=0.5)
    plan = kc.plan(market, kc.table(reward, "y x"), method)
    V, Q, policy = (
        array[: len(plan.V)] for array in by_hand(reward, min(horizon, 200), 0.5, moves)
    )
    close(plan.V, V)
    close(plan.Q, Q)
    close(plan.strategy.to_array().reshape(policy.shape)[V > -np.inf], policy[V > -np.inf])


def test_states_that_cannot_be_reached_get_their_true_policy():
    moves = np.zeros((3, 2, 3))
    moves[0, :, 0], moves[1, 0, 1], moves[1, 1, 2], moves[2, :] = 1, 1, 1, [0.02, 0, 0.98]
    reward = np.array([[0, 0], [-0.01, 0], [0.1, 0.1]])
    plan = kc.plan(kc.Market.from_mdp(moves, [1, 0, 0], 400), kc.table(reward, "y x"))
    close(plan.strategy.to_array(), list(by_hand(reward, 400, moves=moves))[2])


@pytest.mark.parametrize("seed", range(25))
def test_a_solutions_multipliers_give_its_bets(seed):
    solution = kc.solve(kc.catalog.random(seed))
    market = solution.problem.market
    plan = kc.plan(market, solution)
    close(plan.strategy.to_array(), solution.strategy.to_array(), 1e-9)


def test_a_reward_carries_over_to_other_dynamics():
    solution, other = kc.solve(forecast()), weather(5, dynamics=[0.2, 0.3, 0.5])
    missed = solution.problem.constraints[1].statistic
    alone = kc.solve(kc.Problem(solution.problem.market, missed <= 0.04))
    by_value = kc.plan(other, lambda x, y: alone.multipliers[0] / 3 * (x == "wet" and y == "clear"))
    for reward in (alone, alone.multipliers[0] * missed):
        close(kc.plan(other, reward).strategy.to_array(), by_value.strategy.to_array())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kc.plan(weather(), [0, np.inf]), "x='wet' is inf"),
        (lambda: kc.plan(weather(), [0, np.nan]), "is nan"),
        (lambda: kc.plan(weather(), -np.inf), "no policy can avoid"),
        (lambda: kc.plan(weather(), lambda x: [1, 2]), "2 components"),
        (lambda: kc.plan(weather(), 0, "gradient"), "choose from"),
        (lambda: kc.plan(weather(1, dynamics=None), lambda y_next: 1), "after the last round"),
        (
            lambda: kc.plan(weather(dynamics=lambda t: [t, 1 - t, 0]), lambda y_next: 1),
            "after the last",
        ),
        (lambda: kc.plan(kc.Market(2, odds=2), kc.solve(forecast())), "other outcomes"),
        (lambda: kc.plan(weather(4), weather().expect([0, 1])), "reads the history or the round"),
        (lambda: kc.plan(weather(), weather().prob([0, 1], [1, 1])), "conditional"),
        (
            lambda: kc.plan(weather(), kc.solve(kc.Problem(m := weather(), m.prob([0, 1]) == 1))),
            "infinite",
        ),
    ],
)
def test_bad_rewards(call, message):
    with pytest.raises(kc.ModelError, match=message):
        call()


def test_no_prior_and_a_uniform_one_differ_with_terminal_states():
    def stakes(**options):
        moves = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
        return (
            kc.plan(kc.Market.from_mdp(moves, [1, 0], 10, terminal=[1], **options), 0)
            .strategy.bet(0, 0)
            .stakes
        )

    close(stakes(), [10 / 11, 1 / 11])
    close(stakes(prior=[0.5, 0.5]), [0.5, 0.5])


def test_the_size_of_a_conic_plan_or_dual_value_is_the_callers_to_set():
    coin = kc.Market(2, horizon=3, odds=2)
    with pytest.raises(kc.TooLargeError, match="max_cells"):
        kc.plan(coin, 0, "occupancy", max_cells=2)
    with pytest.raises(kc.TooLargeError, match="max_cells"):
        kc.dual_function(kc.Problem(coin), [], "occupancy", max_cells=2)
