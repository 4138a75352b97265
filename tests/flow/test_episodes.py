"""An infinite horizon without a discount, which ends in a terminal state."""

import math

import numpy as np
import pytest

import kelly_cvx as kc
from tests.support import EXACT, close, process, seeds

METHODS = EXACT[1:]


def corridor(horizon=math.inf, slip=0.2, **options):
    moves = np.zeros((5, 2, 5))
    for state in range(5):
        for action, step in enumerate((-1, 1)):
            moves[state, action, np.clip(state + step, 0, 4)] += 1 - slip
            moves[state, action, np.clip(state - step, 0, 4)] += slip
    return kc.Market.from_mdp(moves, {2: 1}, horizon, terminal=[0, 4], **options)


def exit_pays(y_next):
    return 2 * (y_next == 4) - 1


@pytest.mark.parametrize("method", METHODS)
def test_the_corridor(method):
    plan = kc.plan(corridor(), exit_pays, method)
    close(plan.strategy.bet(y=2)[1], 0.6674999, 1e-7)
    close(plan.V[0][[0, 4]], 0)
    close(plan.occupancy[0][[0, 4]].sum(), 1)


@pytest.mark.parametrize("prior", [None, [0.3, 0.7]])
def test_episodes_are_the_limit_of_long_horizons(prior):
    long = kc.plan(corridor(400, prior=prior), lambda y, y_next: exit_pays(y_next) * (0 < y < 4))
    close(
        kc.plan(corridor(prior=prior), exit_pays).strategy.to_array(), long.strategy.to_array()[0]
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cost", [0, 0.3, -1])
def test_a_loop_that_pays_has_no_value(cost, method):
    with pytest.raises(kc.ModelError, match="no finite value"):
        kc.plan(corridor(slip=0), -cost, method)


@pytest.mark.parametrize("method", METHODS)
def test_either_side_of_the_cost_at_which_the_value_diverges(method):
    market = kc.Market.from_mdp([[[1, 0], [1, 0], [0, 1]]] * 2, [1, 0], math.inf, terminal=[1])
    with pytest.raises(kc.ModelError, match="no finite value"):
        kc.plan(market, -math.log(2), method)
    close(kc.plan(market, -math.log(2) - 1e-4, method).value, -math.log(2 * math.expm1(1e-4)), 1e-8)


@pytest.mark.parametrize("method", [*METHODS, "gradient"])
def test_solve_recovers_the_plan_from_its_counts(method):
    market = corridor()
    plan, counts = (
        kc.plan(market, exit_pays),
        [market.total(1), market.total(lambda y_next: y_next == 4)],
    )
    law = kc.table(plan.strategy.to_array(), "y x")
    solution = kc.solve(kc.Problem(market, [c == kc.expected(c, law) for c in counts]), method)
    close(solution.multipliers, [-1, 2], 1e-5 if method == "gradient" else 1e-9)
    close(solution.growth, -kc.causal_entropy(market, law), 1e-8)
    assert "an episode" in str(solution)
    if method != "gradient":
        close(kc.worst_case(solution.problem, solution).growth, solution.growth, 1e-8)
        assert kc.check(solution.problem, law)


@pytest.mark.parametrize("seed", seeds(8, 150))
def test_random_episodes_by_both_methods(seed):
    moves, initial, features = process(seed)
    rng = np.random.default_rng(seed)
    if seed % 2:  # action 0 never ends the episode
        moves[:, 0, 4] = 0
        moves /= moves.sum(axis=2, keepdims=True)
    prior = rng.dirichlet([3] * 3, 5) if seed % 3 == 0 else None
    market = kc.Market.from_mdp(moves, initial, math.inf, terminal=[4], prior=prior)
    law = rng.dirichlet([3] * 3, 5)
    law[4] = [1, 0, 0]
    counts, steps = market.total(kc.table(features, "y x k")), market.total(1)
    centre, length = (kc.expected(s, kc.table(law, "y x")) for s in (counts, steps))
    near = [
        counts == centre,
        counts.between(centre - 0.1, centre + 0.1),
        counts.within(centre, 0.1),
    ]
    problem = kc.Problem(market, [near[seed // 2 % 3], steps <= length + 0.5])
    dual, oracle = kc.solve(problem), kc.solve(problem, "occupancy")
    close(dual.growth, oracle.growth, 1e-9)
    close(dual.strategy.to_array(), oracle.strategy.to_array(), 1e-8)


def test_shares_of_the_rounds_faces_and_conflicts():
    market = corridor(prior=0.5)
    right = market.prob(lambda x: x == 1)
    close(kc.solve(kc.Problem(market, right >= 0.7)).moments, [0.7])
    assert kc.solve(kc.Problem(market, right == 1)).bet(y=2).stakes.tolist() == [0, 1]
    with pytest.raises(kc.InfeasibleError, match="can only lie in"):
        kc.solve(kc.Problem(market, market.total(1) == 1))
    close(kc.solve(kc.Problem(market, market.total(1) == 9)).moments, [9], 1e-8)


def test_simulated_episodes_stay_ended():
    market = corridor()
    plan = kc.plan(market, exit_pays)
    paths = kc.simulate(market, plan.law, plan, rounds=80, rng=0)
    close((paths.signals[:, -1] == 4).mean(), plan.occupancy[0][4], 0.04)
    assert np.isin(paths.signals[:, -1], [0, 4]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kc.solve(kc.Problem(corridor(slip=0))), "no finite value"),
        (lambda: kc.solve(kc.Problem(m := corridor(slip=0), m.total(1) >= 9)), "no finite value"),
        (lambda: corridor().mean(1), "use total"),
        (lambda: kc.plan(corridor(), kc.table([-1, -1, -1, -1, 2], "y")), "on arrival"),
        (
            lambda: kc.plan(kc.Market.from_mdp(np.eye(2)[:, None], 0.5, math.inf, terminal=1), 0),
            "state 0",
        ),
    ],
)
def test_what_has_no_value_is_refused(call, message):
    with pytest.raises(kc.ModelError, match=message):
        call()


@pytest.mark.parametrize("method", [*METHODS, "gradient"])
def test_a_limit_on_the_length_gives_a_value_where_there_was_none(method):
    market = corridor(slip=0)
    solution = kc.solve(kc.Problem(market, market.total(1) <= 4), method)
    close(solution.growth, -4 * math.log(2), 1e-7)  # a fair walk from the middle takes four steps
    close(solution.multipliers, [-math.log(2)], 1e-6)
