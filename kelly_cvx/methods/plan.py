"""Theorem 5 at a given reward: the policy, its values and its occupancy."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.ascent.domain import no_value
from kelly_cvx.books.book import Bets
from kelly_cvx.display import Printable, Summary
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.inputs.labelled import keys_of
from kelly_cvx.inputs.scalars import choice
from kelly_cvx.inputs.values import at
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, conic_instance, select
from kelly_cvx.methods.measures import accurate
from kelly_cvx.methods.values import decoupled_without_end, require_accurate
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.model.reward_model import Reward
from kelly_cvx.model.statistics import Statistic
from kelly_cvx.model.terms import Expectation
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.law import Law
from kelly_cvx.results.rounds import Rounds, ValueFunction
from kelly_cvx.results.solution import Solution, Stats
from kelly_cvx.results.strategy import CompiledStrategy, Strategy

if TYPE_CHECKING:
    from kelly_cvx.primal.polish import Conditions


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Printable):
    """The soft-optimal policy of a reward, made by :func:`plan`.

    Attributes
    ----------
    strategy : Strategy
        The policy. ``strategy.to_array()`` gives it as ``[t, y, x]``.
    law : Law
        The law of the outcomes under it, for :func:`simulate` and :func:`expected`.
    V, Q : Rounds
        The values of Theorem 5, indexed by round: V = log Σ e^Q / odds.
    occupancy : Rounds
        The probability of each state in each round, undiscounted. At an infinite horizon its one
        entry is each state's expected discounted visits, or its share of a long run.
    value : float
        E[V] at the start; per round for a long run.
    stats : Stats
        For a conic method, ``conic_growth`` is the solver's own value.
    """

    strategy: Strategy
    law: Law
    V: Rounds
    Q: Rounds
    occupancy: Rounds
    value: float
    stats: Stats

    def _summary(self) -> Summary:
        facts = [("value", self.value), *self.stats.beside(self.value)]
        return Summary(f"Plan by {self.stats.method}", facts)


def plan(
    market: Market,
    reward: Any,
    method: str = "dual",
    *,
    solver: str | None = None,
    max_cells: int | None = None,
) -> Plan:
    """Give the policy, values and occupancy of a reward, by Theorem 5.

    Parameters
    ----------
    market : Market
    reward : quantity, Statistic, Solution or LearnedReward
        What a round earns. A quantity may read ``y_next``, and ``-inf`` forbids a move. A solution
        stands for its multipliers times its features, and a statistic for the sum of its
        components. These may come from another market with the same labels.
    method : {"dual", "primal", "occupancy"}
        The conic methods minimise the divergence less the reward in CVXPY, and give the same.
        ``"primal"`` has a bet for each history, so its strategy has no ``to_array``.
    solver : str, optional
        The conic solver.
    max_cells : int, optional
        For a conic method, as in :func:`solve`.

    Examples
    --------
    >>> market = kc.Market.from_mdp([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [1, 0], horizon=2)
    >>> kc.plan(market, lambda y_next: y_next == 1).strategy.to_array()[:, 0].round(3)
    array([[0.201, 0.799],
           [0.269, 0.731]])
    """
    started, compiled = time.perf_counter(), compiled_market(market).certain
    choice(method, "method", ("dual", *CONIC))
    earned = _reward(compiled, reward)
    problem = earned.rows_in(compiled)
    select(problem, method, solver, max_cells)
    theta = earned.weights * problem.features.scale

    found: Conditions | Passes
    if method in CONIC:
        from kelly_cvx.primal.program import ConicProgram  # loads CVXPY, which takes a second

        flow = conic_instance(problem, method, max_cells).flow
        instance, doomed = _avoiding(problem.on(flow.everywhere()), earned)
        found, said = ConicProgram(instance, method).lagrangian(theta, solver)
        values = visits = _values(instance, theta, found, doomed)
    elif earned.forbidden is None and (decoupled := decoupled_without_end(problem)):
        flow, found = decoupled, Passes(problem.on(decoupled), theta)
        later = partial(_recursed_values, problem, earned)
        values = ValueFunction(found.instance, theta, found.sweep, recurse=later)
        rounds = flow.by_round
        mass = accurate(rounds.checked(rounds.forward(rounds.implied)))
        visits = ValueFunction(problem.on(rounds), theta, found.sweep, mass=mass)
    else:
        flow, found, values = _recursed(problem, earned, theta)
        visits = values

    centring = float(problem.features.centring(flow, theta) @ flow.weights)
    stats = Stats("dual")
    if method in CONIC:  # the program minimises minus the value
        negated = said._replace(value=None if said.value is None else -said.value)
        stats = report.conic_stats(method, negated, shift=centring)
    bets = CompiledStrategy(compiled, flow.by_round, flow.to_rounds(found.bets(), Bets.at))
    return Plan(
        Strategy(market, bets),
        Law(market, flow, found.law),
        Rounds(values, "V"),
        Rounds(values, "Q"),
        Rounds(visits, "occupancy"),
        found.total + centring,
        replace(stats, seconds=time.perf_counter() - started),
    )


def _recursed(
    problem: CompiledProblem, reward: Reward, theta: Array
) -> tuple[Flow, Passes, ValueFunction]:
    """Run Theorem 5's recursion in every state, on the smallest flow that is exact for it."""

    def attempt(flow: Flow) -> tuple[tuple[Flow, Passes, Field | None], bool]:
        instance, doomed = _avoiding(problem.on(flow.everywhere()), reward)
        passes = Passes(instance, theta)
        spreading = doomed is not None and not flow.stands_for(doomed)
        return (flow, passes, doomed), passes.settled and not spreading

    flow, passes, doomed = problem.market.layouts.search(problem.depends, attempt)
    return flow, passes, _values(passes.instance, theta, passes, doomed)


def _recursed_values(problem: CompiledProblem, reward: Reward, theta: Array) -> ValueFunction:
    return _recursed(problem, reward, theta)[2]


def _values(
    instance: Instance, theta: Array, found: "Conditions | Passes", doomed: Field | None
) -> ValueFunction:
    """Keep the values and the occupancy, if they are finite and accurate."""
    if math.isinf(found.total):
        raise no_value("under this reward some loop does not")
    mass = instance.flow.forward(found.law)
    require_accurate(instance, theta, found.sweep, mass)
    return ValueFunction(instance, theta, found.sweep, doomed, mass)


def _reward(market: CompiledMarket, given: Any) -> Reward:
    if isinstance(given, Solution):
        return _of_solution(market, given)
    if isinstance(given, Statistic):
        return Reward((given,), np.ones(given.size))
    if isinstance(given, Expectation):
        raise ModelError(f"{given.name} is conditional or a distance, so it is no reward")
    learned = None if keys_of(given) else getattr(given, "compiled", None)
    if not isinstance(learned, Reward):
        return Reward.read(market, given)
    if not np.isfinite(learned.weights).all():
        raise ModelError(
            "reward has a weight that runs to infinity, so it has no values. Learn it with a "
            "penalty, or take the limit of the policy from its strategy"
        )
    return learned


def _of_solution(market: CompiledMarket, solution: Solution) -> Reward:
    """Take the multipliers. An infinite one forbids the cells that its constraint rules out."""
    values, constraints = solution.V.compiled, solution.problem.constraints
    if values.instance.features.yardsticks:
        raise ModelError("reward is a solution whose knowledge has a model, which is no feature")
    features = tuple(part for c in constraints for part, _ in c.statistic.linear_parts(c.compiled))
    reward = Reward(features, values.theta / values.instance.features.scale)
    if not values.instance.proofs:
        return reward
    if solution.problem.compiled.market.identity != market.identity:
        raise ModelError(
            "reward is a solution with an infinite multiplier, which has a meaning only in its "
            "own market"
        )
    own, ruled_out = (
        values.instance.flow,
        [layer == -np.inf for layer in values.instance.log_p_odds],
    )
    return replace(reward, forbidden=partial(own.restate, ruled_out), forbidden_depends=own.depends)


def _avoiding(instance: Instance, reward: Reward) -> tuple[Instance, Field | None]:
    """Remove the forbidden cells, and those that risk a node where every cell is forbidden."""
    if reward.forbidden is None:
        return instance, None
    flow = instance.flow
    allowed = each(
        np.logical_and, finite(flow.log_p_odds), each(np.logical_not, reward.forbidden(flow))
    )
    doomed, safe = flow.doomed(allowed)
    if (doomed[0] & (flow.initial > 0)).any():
        where = at(flow.describe(0, int(np.argmax(doomed[0] & (flow.initial > 0)))))
        raise ModelError(f"no policy can avoid a reward of -inf, from the start{where}")
    flow.require_well_posed(safe)
    # A doomed node keeps its cells, so that the arithmetic stays finite. Nothing leads there.
    log_p_odds = each(
        lambda old, ok, lost: np.where(ok | lost, old, -np.inf), flow.log_p_odds, safe, doomed
    )
    spared = each(lambda here, lost: here & ~lost, flow.reachable, doomed)
    return instance.narrowed(log_p_odds, spared), doomed
