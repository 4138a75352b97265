"""The curated decision processes of the conformance suite."""

import copy
import math
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import choice, choices
from kelly_cvx.inputs.table import table
from kelly_cvx.methods.measures import expected
from kelly_cvx.methods.plan import plan
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.model.statistics import Statistic
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.strategy import Strategy
from kelly_cvx.testing.case import Case
from kelly_cvx.testing.demonstrations import demonstrate

TASKS = ("policy", "occupancy", "fit")
SUPPORTS = ("action_rewards", "prior", "discount", "mask", "terminal", "infeasible", "infinite")


class _Recipe(NamedTuple):
    states: int
    actions: int
    horizon: float
    uses: tuple[str, ...] = ()
    strength: float = 1.0
    offset: float = 0.0
    """Added to every reward. It changes no policy, and overflows a careless exp."""
    discount: float = 1.0
    shape: str = ""
    """What else sets the case apart: "sparse" or "slow" dynamics, or a "uniform" prior."""


def _finite(*given: Any, **options: Any) -> _Recipe:
    recipe = _Recipe(*given, **options)
    return recipe._replace(discount=0.8) if {"discount", "infinite"} & set(recipe.uses) else recipe


def _infinite(states: int, actions: int, discount: float, *uses: str, **options: Any) -> _Recipe:
    return _Recipe(states, actions, math.inf, uses, discount=discount, **options)


_ALL = SUPPORTS[:5]
_ENDING = ("prior", "terminal")
# Smallest first. The three sizes differ, so that no mix-up of axes can pass unnoticed.
_SUITES = {
    "finite": {
        "small": _finite(3, 2, 4),
        "weak": _finite(4, 2, 3, strength=0.3),
        "short": _finite(5, 3, 2, strength=2),
        "sparse": _finite(6, 3, 5, shape="sparse"),
        "long": _finite(5, 4, 12),
        "strong": _finite(4, 3, 5, strength=5),
        "large_rewards": _finite(4, 3, 5, offset=150),
        "negative_rewards": _finite(5, 2, 6, offset=-140),
        **{use: _finite(4, 3, 5, (use,)) for use in SUPPORTS[:-1]},
        "infinite": _finite(4, 3, math.inf, ("infinite",)),
        **{f"{use}_2": _finite(6, 4, 7, (use,)) for use in _ALL},
        "infinite_2": _finite(6, 4, math.inf, ("infinite",)),
        "discounted_actions": _finite(5, 3, 6, ("action_rewards", "discount")),
        "masked_prior": _finite(5, 3, 6, ("prior", "mask")),
        "uniform_prior": _finite(5, 3, 6, _ENDING, shape="uniform"),
        "everything": _finite(7, 4, 6, _ALL),
    },
    "infinite": {
        "infinite_small": _infinite(3, 2, 0.5),
        "infinite_weak": _infinite(4, 2, 0.9, strength=0.3),
        "infinite_strong": _infinite(4, 3, 0.7, strength=5),
        "infinite_sparse": _infinite(6, 3, 0.95, shape="sparse"),
        "infinite_slow": _infinite(5, 3, 0.99, shape="slow", strength=0.5),
        "infinite_patient": _infinite(5, 4, 0.999, strength=0.5),
        "infinite_large_rewards": _infinite(4, 3, 0.8, offset=150),
        "infinite_negative_rewards": _infinite(5, 2, 0.8, offset=-160),
        **{
            f"infinite_{use}": _infinite(4, 3, 0.9, use)
            for use in SUPPORTS[:-1]
            if use != "discount"
        },
        "infinite_uniform_prior": _infinite(5, 3, 0.9, *_ENDING, shape="uniform"),
        "infinite_everything": _infinite(7, 4, 0.99, *(use for use in _ALL if use != "discount")),
    },
}
_RECIPES = _SUITES["finite"] | _SUITES["infinite"]
_STICKINESS = 0.9  # of slow dynamics, under which a fixed number of iterations is too few

OFFSET_CASES = frozenset(name for name, recipe in _RECIPES.items() if recipe.offset)


class Solved(NamedTuple):
    """A case with its answer from the occupancy program. Infeasible targets have no policy."""

    case: Case
    problem: Problem
    theta: Array
    policy: Array | None
    conic_failure: str = ""


def cases(
    task: str = "policy", supports: Iterable[str] = (), horizon: str = "finite"
) -> list[Case]:
    """List the cases of a task that use only what a solver supports, smallest first.

    Examples
    --------
    >>> kc.testing.cases("fit")[0]
    kc.testing.get_case('small', 'fit')
    """
    choice(task, "task", TASKS)
    choice(horizon, "horizon", _SUITES)
    chosen = choices(supports, "supports", SUPPORTS)
    if task != "fit":
        chosen.discard("infeasible")
    return [
        get_case(name, task)
        for name, recipe in _SUITES[horizon].items()
        if chosen.issuperset(recipe.uses) and not (task == "fit" and recipe.offset)
    ]


def get_case(name: str, task: str = "policy") -> Case:
    """Give a fresh copy of one case."""
    choice(name, "name", _RECIPES)
    choice(task, "task", TASKS)
    if "infeasible" in _RECIPES[name].uses and task != "fit":
        raise ModelError("only the task 'fit' has an infeasible case")
    return copy.deepcopy(solved(name, task).case)


@cache
def solved(name: str, task: str) -> Solved:
    """Build a case and solve it by a conic form, never by the dual."""
    recipe, rng = _RECIPES[name], np.random.default_rng(zlib.crc32(name.encode()))
    case, theta = _build(rng, name, task, recipe)
    market = _market(case)
    planned = plan(market, table(case.reward, "y x"), "occupancy")
    policy, rounds = _by_round(planned.strategy), market.compiled.process.weight
    if task != "fit":
        failure = planned.stats.conic_failure(planned.value, rounds)
        return Solved(case, Problem(market, _counts(market, case) == 0), theta, policy, failure)

    shown = demonstrate(rng, case.transitions, policy[0], case.terminal, case.horizon)
    case = replace(case, transitions=shown.transitions, initial=shown.initial, reward=None)
    market = _market(case)
    targets = expected(_counts(market, case), table(shown.policy, "y x"))
    if "terminal" not in recipe.uses:
        # Small targets stay achievable when a solver mistakes their scale, so it converges to
        # something that can be recognised. Moving every feature alike changes no policy.
        small = -0.1 * theta / np.abs(theta).max() / rounds
        case = replace(case, features=case.features + (small - targets) / rounds)
        targets = small
    if "infeasible" in recipe.uses:
        targets[0] = rounds * case.features[..., 0].max() + 0.5
        case = replace(case, targets=targets)
        return Solved(case, Problem(market, _counts(market, case) == targets), theta, None)
    case = replace(case, targets=targets, demonstrations=shown.demonstrations)
    best = solve(Problem(market, _counts(market, case) == targets), "occupancy")
    failure = best.stats.conic_failure(best.growth, rounds)
    return Solved(case, best.problem, best.multipliers[0], _by_round(best.strategy), failure)


def _market(case: Case) -> Market:
    options: dict[str, Any] = {
        name: getattr(case, name) for name in ("discount", "prior", "allowed", "terminal")
    }
    return Market.from_mdp(case.transitions, case.initial, case.horizon, **options)


def _counts(market: Market, case: Case) -> Statistic:
    return market.total(table(case.features, "y x k"))


def _by_round(strategy: Strategy) -> Array:
    """Give [t, s, a], with one round for an infinite horizon."""
    policy = strategy.to_array()
    return policy.reshape(-1, *policy.shape[-2:])


def _build(rng: np.random.Generator, name: str, task: str, recipe: _Recipe) -> tuple[Case, Array]:
    uses, states, actions, components = recipe.uses, recipe.states, recipe.actions, 2
    transitions = rng.dirichlet(np.full(states, 0.6), (states, actions))
    if recipe.shape == "sparse":
        transitions[transitions < np.sort(transitions)[..., -2:-1]] = 0
        transitions /= transitions.sum(axis=2, keepdims=True)
    if recipe.shape == "slow":
        transitions = (1 - _STICKINESS) * transitions + _STICKINESS * np.eye(states)[:, None]
    initial = rng.dirichlet(np.full(states, 3.0))
    prior = np.full((states, actions), 1 / actions)
    if "prior" in uses and recipe.shape != "uniform":
        prior = rng.dirichlet(np.full(actions, 2.0), states)
    allowed, terminal = np.ones((states, actions), dtype=bool), np.zeros(states, dtype=bool)
    if "mask" in uses:
        allowed[np.arange(0, states, 2), rng.integers(actions, size=(states + 1) // 2)] = False
    features = rng.normal(size=(states, actions if "action_rewards" in uses else 1, components))
    features = np.repeat(
        features - features.mean(axis=(0, 1)), actions // features.shape[1], axis=1
    )
    if "terminal" in uses:
        terminal[-1], features[-1], transitions[-1] = True, 0, np.eye(states)[-1]
        allowed[-1] = np.arange(actions) == 0
        if "prior" in uses:  # so that a terminal state is worth zero, as most solvers have it
            prior[-1] = allowed[-1]
    theta = recipe.strength * np.array([1.0, -0.7])
    if recipe.offset:
        features = np.dstack([features, np.ones((states, actions))])
        theta = np.append(theta, recipe.offset)
    arrays = prior, allowed, terminal, features, features @ theta
    return Case(
        name, task, transitions, initial, recipe.horizon, recipe.discount, *arrays, None
    ), theta
