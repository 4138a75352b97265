"""Models and comparisons that several test files use."""

import numpy as np
import pytest
from scipy import sparse

import kelly_cvx as kc

EXACT = ("primal", "occupancy", "dual")
METHODS = (*EXACT, "gradient")


def first(quick, cases):
    """Run the first cases by default, and the rest under ``-m slow``."""
    return [pytest.param(c, marks=[pytest.mark.slow] * (i >= quick)) for i, c in enumerate(cases)]


def seeds(quick, full):
    return first(quick, range(full))


def weather(horizon=3, **changes):
    arguments = {
        "outcomes": ["dry", "wet"],
        "signals": ["clear", "cloudy", "stormy"],
        "horizon": horizon,
        "odds": kc.table([[4 / 3, 4], [10 / 3, 10 / 7]], "x_prev x"),
        "dynamics": kc.table([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4]], "x y_next"),
        "initial": [0.5, 0.3, 0.2],
        "previous": "dry",
    }
    return kc.Market(**arguments | changes)


def forecast(horizon=3, **changes):
    market = weather(horizon, **changes)
    wet = market.prob(lambda x: x == "wet", given=lambda y: y == "cloudy")
    missed = market.mean(lambda x, y: x == "wet" and y == "clear")
    return kc.Problem(market, [wet >= 0.7, missed <= 0.04])


def process(seed, states=5, actions=3):
    """Give the transitions, the initial law and some features of a dense decision process."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 0.5), (states, actions))
    return transitions, rng.dirichlet(np.ones(states)), rng.normal(size=(states, actions, 3))


def matching(market, features, seed=0):
    """Ask for the feature means of a random policy."""
    statistic = market.mean(features)
    policy = np.random.default_rng(seed).dirichlet([2] * len(market.outcomes), len(market.signals))
    return kc.Problem(market, [statistic == kc.expected(statistic, kc.table(policy, "y x"))])


def unfolded(problem):
    """Add a slack constraint that reads the round, which forces a layer for every round."""
    clock = problem.market.mean(kc.table(np.arange(problem.market.horizon), "t")) >= -1
    return kc.Problem(problem.market, [*problem.constraints, clock])


def reachable_bets(oracle):
    """Yield each history that a law meeting the constraints can reach, with the oracle's bet.

    At fair odds the worst-case law uses every such history, so its zeros mark the others.
    """
    frame, market = oracle.strategy.to_frame(), oracle.problem.market
    stakes = {(ys, xs): row for (_, ys, xs), row in zip(frame.index, frame.to_numpy())}
    for (ys, xs), row in stakes.items():
        if all(stakes[ys[: t + 1], xs[:t]][market.outcomes.index(x)] > 0 for t, x in enumerate(xs)):
            yield {"ys": ys, "xs_prev": xs}, row[: len(market.outcomes)]


def bet_distance(oracle, other):
    return max(np.abs(other.bet(**at).stakes - row).max() for at, row in reachable_bets(oracle))


def laid_out(problem):
    """Give what the methods and the audit see of a problem."""
    compiled = problem.compiled
    return compiled.on(compiled.market.layouts.smallest(compiled.depends))


def close(actual, desired, tolerance=1e-10):
    np.testing.assert_allclose(actual, desired, rtol=0, atol=tolerance, equal_nan=False)


def ring(states, horizon, **options):
    """Give a walk on a ring that can aim left or right, slips, and sometimes jumps."""
    rows = np.repeat(np.arange(2 * states), 3)
    moves = np.tile([-1, 1, 37, 1, -1, 53], states)
    chances = np.tile([0.7, 0.2, 0.1], 2 * states)
    transitions = sparse.csr_array((chances, (rows, (rows // 2 + moves) % states)))
    return kc.Market.from_mdp(transitions, np.full(states, 1 / states), horizon, **options)


def shares_of(odds):
    market = kc.Market(3, odds=odds)
    return market, market.mean(kc.table(np.eye(3), "x k"))


def without_cheap_hessians(monkeypatch):
    """Make even a small problem begin with secant steps."""
    monkeypatch.setattr("kelly_cvx.ascent.cost._CHEAP_HESSIAN", 0)
    monkeypatch.setattr("kelly_cvx.ascent.cost._FEW_LAYERS", 0)
