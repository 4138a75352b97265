"""Restate a certified answer in the user's terms."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.ascent.objective import Fit
from kelly_cvx.books.book import Bets
from kelly_cvx.display import listing
from kelly_cvx.flow.flow import at_nodes
from kelly_cvx.flow.layers import finite
from kelly_cvx.methods.slopes import edge_signs, slopes
from kelly_cvx.methods.values import value_function
from kelly_cvx.methods.vanishing import AVOIDED, limit_of_best_bets
from kelly_cvx.model.features import Features
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import Problem
from kelly_cvx.model.statistics import Conditional
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.answer import Answer
from kelly_cvx.results.law import Law
from kelly_cvx.results.rounds import Rounds
from kelly_cvx.results.solution import Solution, Stats
from kelly_cvx.results.strategy import CompiledStrategy, Strategy, Witness

if TYPE_CHECKING:
    from kelly_cvx.primal.conic import SolverReport

_LEAST_GAP = 1e-10  # a conic solver's own bounds are no finer than this


def solution(
    problem: Problem,
    fit: Fit[Answer],
    stats: Stats,
    *,
    bettors: bool = False,
    extended: bool = False,
    drawdown_binds: bool = False,
) -> Solution:
    """Build the public result.

    ``bettors`` says that it is from the bettor's program, and ``extended`` that the user added
    constraints to the program.
    """
    audited, market, answer = stats.polished or not stats.solver, problem.market, fit.result
    if not (bettors and extended):  # the user's constraints may rule out any other stakes
        is_plain = audited and not (extended or problem.drawdown)
        limit = limit_of_best_bets(problem, answer) if is_plain else None
        answer = (
            limit if limit and limit.certificate.lower >= 0 else (limit or answer).or_abstaining()
        )
    instance, flow = answer.instance, answer.instance.flow
    conditions, moments, empty = _by_constraint(problem, answer)
    bets, reached = flow.to_rounds(answer.bets, Bets.at), None
    if instance.is_narrowed:
        reached = flow.to_rounds(flow.reach(finite(instance.log_p_odds)), at_nodes)
    witness = (
        Witness(problem.compiled, instance, answer.theta, answer.mass.law) if audited else None
    )
    values = value_function(problem.compiled, instance, answer.theta, answer.sweep)
    cautious = [np.ones(flow.sizes[0], dtype=bool)] if drawdown_binds else None
    return Solution(
        problem,
        Strategy(
            market,
            CompiledStrategy(market.compiled, flow.by_round, bets, reached, witness, cautious),
        ),
        Law(market, flow, answer.mass.law),
        partial(_multipliers, problem, instance, answer.theta, conditions),
        moments,
        empty,
        Rounds(values, "V"),
        Rounds(values, "Q"),
        answer.certificate,
        replace(stats, trace=fit.trace),
        (*_notes(problem, answer, empty), *_accuracy(answer, stats, bettors)),
    )


def conic_stats(
    form: str, said: "SolverReport", *, shift: float = 0.0, polished: bool = True
) -> Stats:
    """Record a conic solver's account, whose value leaves out ``shift``."""
    return Stats(
        form,
        solver=said.solver,
        conic_status=said.status,
        conic_growth=None if said.value is None else said.value + shift,
        polished=polished,
        rescued=said.value is None,
    )


def _by_constraint(
    problem: Problem, answer: Answer
) -> tuple[Array, tuple[Any, ...], tuple[int, ...]]:
    """Give each row's chance of its condition, the statistics' values and empty constraints."""
    instance, mass = answer.instance, answer.mass
    flow, features = instance.flow, instance.features
    conditions = np.ones(features.size)
    moments, empty = features.evaluate(flow, mass), []

    ratios = {
        i: constraint.statistic
        for i, constraint in enumerate(problem.constraints)
        if isinstance(constraint.statistic, Conditional)
    }
    if ratios:
        of = partial(Features, flow.process, timed=flow.depends.timed)
        joint = of([ratio.joint for ratio in ratios.values()])
        condition = of([ratio.condition for ratio in ratios.values()])
        chance = condition.evaluate(flow, mass)
        usual = condition.evaluate(flow, flow.forward(flow.implied))
        avoided = chance <= (AVOIDED if instance.kinked else 0.0) * usual
        values = np.divide(
            joint.evaluate(flow, mass), chance, out=np.full(len(chance), np.nan), where=~avoided
        )
        ends = np.cumsum([ratio.size for ratio in ratios.values()])
        for i, own in zip(ratios, np.split(np.arange(len(chance)), ends[:-1]), strict=True):
            rows = problem.compiled.rows[i]
            conditions[rows] = np.where(avoided[own], 0.0, chance[own])
            moments[rows] = values[own] / len(rows)
            if avoided[own].any():
                empty.append(i)
    return conditions, _per_constraint(problem, moments), tuple(empty)


def _multipliers(
    problem: Problem, instance: Instance, theta: Array, conditions: Array
) -> tuple[Any, ...]:
    """Give d growth / d bound. A conditional row is its constraint times its condition's chance."""
    by_row = np.where(conditions > 0, slopes(problem.compiled, instance, theta), 0.0)
    return _per_constraint(problem, by_row / instance.features.scale * conditions + 0.0)


def _per_constraint(problem: Problem, numbers: Array) -> tuple[Any, ...]:
    """Split a number for each row into a float or a vector for each constraint."""
    summed = (numbers[rows].sum(axis=0) for rows in problem.compiled.rows)
    return tuple(
        entry if constraint.statistic.is_vector else float(entry[0])
        for entry, constraint in zip(summed, problem.constraints, strict=True)
    )


def _notes(problem: Problem, answer: Answer, empty: tuple[int, ...]) -> tuple[str, ...]:
    notes = []
    if empty:
        notes.append(
            f"Constraint {listing(empty)} is empty: the worst case avoids its given event "
            "altogether, so it says nothing about what happens there."
        )
    near = [i for i, constraint in enumerate(problem.constraints) if constraint.statistic.yardstick]
    signs = edge_signs(answer.instance)
    on_edge = [i for i, rows in enumerate(problem.compiled.rows) if signs[rows].any()]
    if answer.instance.is_narrowed and not answer.instance.proofs:
        notes.append(
            "A model gives some outcomes no chance, so they are taken to be impossible. A bet may "
            "lose everything if one happens."
        )
    if edge := [i for i in on_edge if i not in near and i not in empty]:
        notes.append(
            f"Constraint {listing(edge)} is at the edge of what any law can achieve, so some "
            "outcomes are taken to be impossible. A bet may lose everything if one happens."
        )
    if above_cash := problem.compiled.market.offer.assets_above_cash():
        notes.append(
            f"Asset {listing(above_cash)} pays more than cash in every outcome, so it is taken to "
            "be a sure gain, even with borrowed money. A payoff is what comes back from one unit "
            "staked: if these are prices, divide each by the one before."
        )
    if (confidence := problem.compiled.market.confidence) is not None:
        notes.append(
            "The dynamics were estimated. The guarantee covers every law of the signals within "
            + (
                f"bounds that hold with confidence {confidence:g}."
                if confidence
                else "bounds that hold with no confidence: pseudocount=0 rules out unseen moves."
            )
        )
    return tuple(notes)


def _accuracy(answer: Answer, stats: Stats, bettors: bool) -> tuple[str, ...]:
    """Say what an answer that is not polished rests on."""
    if stats.polished or not stats.solver:
        return ()
    gap = max(answer.certificate.gap, _LEAST_GAP)
    if bettors:
        return (
            "Not polished, because of the limits on the stakes. The guarantee is audited, and by "
            f"{stats.solver} it is within about {gap:.0e} nats of the best.",
        )
    return (
        f"Not polished, because of the extra constraints. The bounds rest on {stats.solver}, "
        f"and hold to about {gap:.0e} nats. At a history of probability w a bet may be off by "
        f"{np.sqrt(gap):.0e} / sqrt(w).",
    )
