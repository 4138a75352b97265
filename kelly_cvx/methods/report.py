"""Restate a certified answer in the user's terms."""

from dataclasses import replace

import numpy as np

from kelly_cvx.ascent.game import Answer
from kelly_cvx.model.base import Array
from kelly_cvx.model.display import listing
from kelly_cvx.model.features import Features
from kelly_cvx.model.flow import each
from kelly_cvx.model.law import Law
from kelly_cvx.model.rounds import Rounds, ValueFunction
from kelly_cvx.model.solution import Solution, Stats
from kelly_cvx.model.statistics import Conditional
from kelly_cvx.model.strategy import Strategy, Witness


def solution(answer: Answer, stats: Stats) -> Solution:
    """Build the public result."""
    instance, strategy = answer.instance, answer.strategy
    problem, flow = instance.problem, instance.flow
    multipliers, moments, empty = _by_constraint(answer)
    reached = flow.reach(each(np.isfinite, instance.log_q)) if instance.proofs else None
    strategy = Strategy(flow, strategy._log_stakes, strategy._cash, reached)
    if stats.polished or not stats.solver:
        strategy._set(_witness=Witness(instance, answer.theta, answer.law))
    values = ValueFunction.of(instance, answer.theta, answer.sweep)
    return Solution(
        problem,
        strategy,
        Law(flow, answer.law),
        multipliers,
        moments,
        empty,
        Rounds(values, _by_outcome=False),
        Rounds(values, _by_outcome=True),
        answer.certificate,
        replace(stats, trace=answer.trace),
        _notes(answer, stats, multipliers, empty),
    )


def _by_constraint(answer: Answer) -> tuple[tuple[Array, ...], tuple[Array, ...], tuple[int, ...]]:
    """Give the multipliers, the statistics' values and the constraints that are empty."""
    instance = answer.instance
    problem, flow, features = instance.problem, instance.flow, instance.features
    multipliers = answer.theta / features.scale + 0.0
    directions = [*instance.proofs, *([] if answer.runaway is None else [answer.runaway])]
    for direction in reversed(directions):
        diverges = np.abs(direction) > 1e-9 * np.abs(direction).max()
        multipliers[diverges] = np.copysign(np.inf, direction[diverges])
    mass = answer.mass
    moments, empty = features.evaluate(flow, mass), []

    ratios = {
        i: c.statistic
        for i, c in enumerate(problem.constraints)
        if isinstance(c.statistic, Conditional)
    }
    if ratios:
        joint, given = (
            Features(flow.market, [r._part(part) for r in ratios.values()]) for part in (0, 1)
        )
        chance, usual = given.evaluate(flow, mass), given.evaluate(flow, flow.forward(flow.implied))
        # With cash the adversary is smoothed, and so never quite reaches zero.
        avoided = chance <= (1e-9 if flow.market.cash else 0.0) * usual
        ratio = np.divide(
            joint.evaluate(flow, mass), chance, out=np.full(len(chance), np.nan), where=~avoided
        )
        ends = np.cumsum([statistic.size for statistic in ratios.values()])
        for i, own in zip(ratios, np.split(np.arange(len(chance)), ends[:-1]), strict=True):
            rows = problem._rows[i]
            # The row is the constraint times the chance of its condition.
            multipliers[rows] = np.where(avoided[own], 0.0, multipliers[rows]) * chance[own]
            moments[rows] = ratio[own] / len(rows)
            if avoided[own].any():
                empty.append(i)
    return problem._per_constraint(multipliers), problem._per_constraint(moments), tuple(empty)


def _notes(
    answer: Answer, stats: Stats, multipliers: tuple[Array, ...], empty: tuple[int, ...]
) -> tuple[str, ...]:
    notes = []
    if empty:
        notes.append(
            f"Constraint {listing(empty)} is empty: the worst case avoids its given event "
            "altogether, so it says nothing about what happens there."
        )
    if edge := [i for i, multiplier in enumerate(multipliers) if np.isinf(multiplier).any()]:
        notes.append(
            f"Constraint {listing(edge)} is at the edge of what any law can achieve, so some "
            "outcomes are taken to be impossible. A bet may lose everything if one happens."
        )
    if answer.instance.flow.market._estimated:
        notes.append("The dynamics were estimated, and the guarantee treats them as known.")
    if stats.solver and not stats.polished:
        gap = max(answer.certificate.gap, 1e-10)
        notes.append(
            f"Not polished, because of the extra constraints. The bounds rest on {stats.solver}, "
            f"and hold to about {gap:.0e} nats. At a history of probability w a bet may be off by "
            f"{np.sqrt(gap):.0e} / sqrt(w)."
        )
    return tuple(notes)
