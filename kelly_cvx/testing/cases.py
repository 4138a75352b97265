"""The curated decision processes of the conformance suite."""

import copy
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import choice
from kelly_cvx.inputs.table import table
from kelly_cvx.methods.lagrangian import dual_function
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array

TASKS = ("policy", "occupancy", "fit")
SUPPORTS = ("action_rewards", "prior", "discount", "mask", "terminal", "infeasible", "infinite")


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One problem for a solver, in NumPy arrays that are the solver's own to change.

    The right policy is proportional to ``allowed * prior * exp(Q)``, where
    ``Q[t] = reward + discount * transitions @ V[t + 1]`` and ``V[horizon] = 0``.

    Attributes
    ----------
    name, task : str
    transitions : numpy.ndarray, shape (S, A, S)
        ``transitions[s, a, s']``.
    initial : numpy.ndarray, shape (S,)
    horizon : int or math.inf
        The number of actions taken, and of states rewarded.
    discount : float
    prior : numpy.ndarray, shape (S, A)
    allowed : numpy.ndarray of bool, shape (S, A)
    terminal : numpy.ndarray of bool, shape (S,)
        These states already absorb in ``transitions``, allow one action and earn nothing.
    features : numpy.ndarray, shape (S, A, K)
    reward : numpy.ndarray, shape (S, A), or None
        For the tasks ``"policy"`` and ``"occupancy"``.
    targets : numpy.ndarray, shape (K,), or None
        For the task ``"fit"``: the expected sum of ``discount**t * features``.
    """

    name: str
    task: str
    transitions: Array
    initial: Array
    horizon: float
    discount: float
    prior: Array
    allowed: Array
    terminal: Array
    features: Array
    reward: Array | None
    targets: Array | None

    def __repr__(self) -> str:
        return f"kc.testing.get_case({self.name!r}, {self.task!r})"


class _Recipe(NamedTuple):
    states: int
    actions: int
    horizon: float
    uses: tuple[str, ...] = ()
    strength: float = 1.0
    offset: float = 0.0
    """Added to every reward. It changes no policy, and overflows a careless exp."""


# Smallest first. The three sizes differ, so that no mix-up of axes can pass unnoticed.
_RECIPES = {
    "small": _Recipe(3, 2, 4),
    "weak": _Recipe(4, 2, 3, strength=0.3),
    "short": _Recipe(5, 3, 2, strength=2),
    "sparse": _Recipe(6, 3, 5),
    "long": _Recipe(5, 4, 12),
    "strong": _Recipe(4, 3, 5, strength=5),
    "large_rewards": _Recipe(4, 3, 5, offset=150),
    "negative_rewards": _Recipe(5, 2, 6, offset=-140),
    **{use: _Recipe(4, 3, 5, (use,)) for use in SUPPORTS[:-1]},
    "infinite": _Recipe(4, 3, math.inf, ("infinite",)),
    **{f"{use}_2": _Recipe(6, 4, 7, (use,)) for use in SUPPORTS[:5]},
    "infinite_2": _Recipe(6, 4, math.inf, ("infinite",)),
    "discounted_actions": _Recipe(5, 3, 6, ("action_rewards", "discount")),
    "masked_prior": _Recipe(5, 3, 6, ("prior", "mask")),
    "everything": _Recipe(7, 4, 6, SUPPORTS[:5]),
}

OFFSET_CASES = frozenset(name for name, recipe in _RECIPES.items() if recipe.offset)


class Solved(NamedTuple):
    """A case with its answer from the occupancy program. Infeasible targets have no policy."""

    case: Case
    problem: Problem
    theta: Array
    policy: Array | None


def cases(task: str = "policy", supports: Iterable[str] = ()) -> list[Case]:
    """List the cases of a task that use only what a solver supports, smallest first.

    Examples
    --------
    >>> kc.testing.cases("fit")[0]
    kc.testing.get_case('small', 'fit')
    """
    choice(task, "task", TASKS)
    chosen = {supports} if isinstance(supports, str) else set(supports)
    for name in chosen:
        choice(name, "supports", SUPPORTS)
    if task != "fit":
        chosen.discard("infeasible")
    return [
        get_case(name, task)
        for name, recipe in _RECIPES.items()
        if chosen.issuperset(recipe.uses) and not (task == "fit" and recipe.offset)
    ]


def get_case(name: str, task: str = "policy") -> Case:
    """Give a fresh copy of one case."""
    choice(name, "name", _RECIPES)
    choice(task, "task", TASKS)
    if name == "infeasible" and task != "fit":
        raise ModelError("only the task 'fit' has an infeasible case")
    return copy.deepcopy(solved(name, task).case)


@cache
def solved(name: str, task: str) -> Solved:
    """Build a case and solve it by a conic form, never by the dual."""
    recipe = _RECIPES[name]
    case, theta = _build(name, task, recipe)
    options = {"discount": case.discount, "prior": case.prior, "allowed": case.allowed}
    market = Market.from_mdp(case.transitions, case.initial, case.horizon, **options)  # type: ignore[arg-type]
    problem = Problem(market, market.total(table(case.features, "y x k")) == 0)
    at_theta = dual_function(problem, theta, "occupancy")
    strategy = at_theta.strategy
    if task == "fit":
        targets = -at_theta.gradient  # the counts at theta, since the bound is zero
        if "terminal" not in recipe.uses:
            # Small targets stay achievable when a solver mistakes their scale, so it converges to
            # something that can be recognised. Moving every feature alike changes no policy.
            small = -0.1 * theta / np.abs(theta).max() / market.compiled.process.weight
            case = replace(
                case, features=case.features + (small - targets) / market.compiled.process.weight
            )
            targets = small
        counts = market.total(table(case.features, "y x k"))
        if "infeasible" in recipe.uses:
            targets[0] = case.horizon * case.features[..., 0].max() + 0.5
        case, problem = (
            replace(case, reward=None, targets=targets),
            Problem(market, counts == targets),
        )
        if "infeasible" in recipe.uses:
            return Solved(case, problem, theta, None)
        strategy = solve(problem, "occupancy").strategy
    return Solved(
        case,
        problem,
        theta,
        np.exp([bets.log_stakes for bets in strategy.compiled.bets]).swapaxes(1, 2),
    )


def _build(name: str, task: str, recipe: _Recipe) -> tuple[Case, Array]:
    rng, uses = np.random.default_rng(zlib.crc32(name.encode())), recipe.uses
    states, actions, components = recipe.states, recipe.actions, 2
    transitions = rng.dirichlet(np.full(states, 0.6), (states, actions))
    if name == "sparse":
        transitions[transitions < np.sort(transitions)[..., -2:-1]] = 0
        transitions /= transitions.sum(axis=2, keepdims=True)
    initial = rng.dirichlet(np.full(states, 3.0))
    prior = (
        rng.dirichlet(np.full(actions, 2.0), states)
        if "prior" in uses
        else np.full((states, actions), 1 / actions)
    )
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
    theta = recipe.strength * np.array([1.0, -0.7])
    if recipe.offset:
        features, theta = (
            np.dstack([features, np.ones((states, actions))]),
            np.append(theta, recipe.offset),
        )
    discount = 0.8 if {"discount", "infinite"} & set(uses) else 1.0
    arrays = prior, allowed, terminal, features, features @ theta
    return Case(name, task, transitions, initial, recipe.horizon, discount, *arrays, None), theta
