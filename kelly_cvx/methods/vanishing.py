"""Choose the bets for an event that the worst case avoids.

Suppose that a bet wins at least 60% of the time unless it is pushed. The adversary then always
pushes, and a whole range of stakes has the best guarantee. The one to return is the limit of the
best bets as the chance of no push vanishes, which is Kelly's bet at 60%.

So the adversary is made to give such events a small chance, and the problem is solved again. The
new bets are kept if the audit finds that they have the best guarantee in the original problem too.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.dual.betting import Betting
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import KellyError
from kelly_cvx.flow.layers import each, finite
from kelly_cvx.inputs.values import Values
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.methods.choice import TOL
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.features import Features
from kelly_cvx.model.problem import CompiledProblem, Problem
from kelly_cvx.model.terms import Expectation, Term
from kelly_cvx.numerics.matrices import pattern
from kelly_cvx.numerics.softmax import evenly
from kelly_cvx.results.answer import Answer

AVOIDED = 1e-9
"""The share of its usual chance that smoothing leaves of an event that is avoided."""
_FORCED_SHARES = (1e-3, 1e-7, 1e-10)  # a large one is exact unless it moves the other bets
_AS_GOOD = TOL / 20


def limit_of_best_bets(problem: Problem, answer: Answer) -> Answer | None:
    """Give the answer with those bets, if it leans on a constraint whose event is avoided."""
    instance, flow = answer.instance, answer.instance.flow
    if not instance.kinked:  # then the worst law has mass in every usable cell
        return None
    _, magnitudes = instance.features.measure(flow, answer.mass)
    leaned_on = (answer.theta != 0) & (magnitudes <= AVOIDED * instance.features.span)
    leaned_on[list(instance.features.yardsticks)] = False
    if not leaned_on.any():
        return None
    events = list(_events_of(problem, np.flatnonzero(leaned_on).tolist()))
    chances = Features(flow.process, events)
    usual = chances.evaluate(flow, flow.forward(each(evenly, finite(instance.log_p_odds))))
    avoided = np.flatnonzero(chances.evaluate(flow, answer.mass) < AVOIDED * usual)

    for share in _FORCED_SHARES if len(avoided) else ():
        forced = [
            Constraint(events[i], Interval(np.array([share * usual[i]]), np.array([np.inf])))
            for i in avoided
        ]
        extended = CompiledProblem.of(problem.compiled.market, [*problem.constraints, *forced])
        on_face = extended.on(flow).narrowed(instance.log_p_odds, flow.reachable)
        with suppress(KellyError):
            found = maximise(Betting(), on_face, TOL).result
            theta = found.theta[: len(answer.theta)]
            sweep, law = Passes(instance, theta).sweep, answer.mass.law
            limit = Answer.audit(instance, theta, sweep, found.bets, law, answer.log_prices)
            if limit.error <= max(answer.error, _AS_GOOD):
                return limit
    return None


def _events_of(problem: Problem, rows: list[int]) -> Iterator[Expectation]:
    """Yield, for each of some rows, the expected number of rounds where its feature is not zero."""
    components = [
        (statistic, k)
        for constraint in problem.constraints
        for statistic, _ in constraint.statistic.linear_parts(constraint.compiled)
        for k in range(statistic.size)
    ]
    for statistic, k in (components[row] for row in rows):
        terms = (
            Term(Values(pattern(own.matrix[:, [k]]), own.shape, None, own.levels), at, np.ones(1))
            for own, at, *_ in statistic.terms
        )
        yield Expectation(statistic.owner, statistic.name, tuple(terms))
