"""Turn a proof of infeasibility into the constraints that conflict."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.audit.extremes import ROUNDING, greatest_along
from kelly_cvx.audit.face import SeparationError
from kelly_cvx.display import listing
from kelly_cvx.dual.adversary import Projection
from kelly_cvx.errors import InfeasibleError, KellyError, TooLargeError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.methods.measures import value_of
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.problem import CompiledProblem, Problem
from kelly_cvx.model.statistics import Conditional
from kelly_cvx.model.terms import Expectation

_MOST_TRIED = 20  # constraints or components that are each tested by themselves
_ROUGH_TOL = 1e-6  # only a proof of infeasibility is wanted of these solves
_INVOLVED = 1e-6  # the least share of a proof that puts a component in the message
_DINKELBACH_STEPS = 50
_SAMPLED = (
    "Targets counted from samples are rarely achievable exactly: widen them with between, or fit "
    "a reward to the sequences themselves with kc.learn"
)
_NAMED = 8  # constraints in one message


@contextmanager
def explained(problem: Problem) -> Iterator[None]:
    """Restate any infeasibility in the block in terms of the user's constraints."""
    try:
        yield
    except SeparationError as proof:
        raise _explanation(problem, proof) from None


def _explanation(problem: Problem, proof: SeparationError) -> InfeasibleError:
    flow = proof.instance.flow
    directions = (proof.direction, *proof.instance.proofs)
    weight = np.sum([np.abs(d) / np.abs(d).max() for d in directions], axis=0)
    weight[list(proof.instance.features.yardsticks)] += 1  # a model confines any direction's laws
    parts = [weight[rows].max(axis=0) for rows in problem.compiled.rows]
    suspects = sorted(
        (i for i, part in enumerate(parts) if part.any()), key=lambda i: parts[i].max()
    )
    if len(suspects) <= _MOST_TRIED:
        for i in list(suspects):
            others = [j for j in suspects if j != i]
            if others and _infeasible(
                Problem(problem.market, [problem.constraints[j] for j in others]), flow
            ):
                suspects = others
    for i in suspects[::-1][:_MOST_TRIED]:
        if alone := _out_of_range(problem, i, np.argsort(-parts[i])[:_MOST_TRIED].tolist()):
            return alone
    suspects.sort()
    names = [f"constraint {i} ({problem.constraints[i]})" for i in suspects]
    message = f"no law meets these together: {'; '.join(names[:_NAMED])}" + "; ..." * (
        len(names) > _NAMED
    )
    if len(suspects) == 1 and len(parts[suspects[0]]) == 1:
        message = f"no law meets {names[0]}"
    elif len(suspects) == 1:
        components = np.flatnonzero(
            parts[suspects[0]] > _INVOLVED * parts[suspects[0]].max()
        ).tolist()
        message = f"no law meets {names[0]}: its components {listing(components)} conflict"
    return InfeasibleError(f"{message}. {_SAMPLED}", tuple(suspects))


def _infeasible(problem: Problem, flow: Flow) -> bool:
    try:
        maximise(Projection(), problem.compiled.on(flow), _ROUGH_TOL)
    except KellyError as error:
        return isinstance(error, InfeasibleError)
    return False


def _out_of_range(problem: Problem, i: int, components: list[int]) -> InfeasibleError | None:
    constraint = problem.constraints[i]
    statistic, allowed = constraint.statistic, constraint.compiled
    for k in () if statistic.yardstick else components:
        least, most = (_extreme(statistic, k, sign) for sign in (-1, 1))
        asked = allowed.lower[k], allowed.upper[k]
        miss = max(asked[0] - most, least - asked[1])
        if not np.isnan([least, most]).any() and miss > ROUNDING * abs(
            least if least > asked[1] else most
        ):
            subject = f"component {k}" if statistic.is_vector else "the statistic"
            return InfeasibleError(
                f"no law meets constraint {i} ({constraint}): {subject} can only lie in "
                f"[{least:.12g}, {most:.12g}], and {asked[bool(least > asked[1])]:.12g} is "
                f"{miss:.3g} outside" + (f". {_SAMPLED}" if asked[0] == asked[1] else ""),
                (i,),
                (least, most),
            )
    return None


def _extreme(statistic: Expectation, k: int, sign: int) -> float:
    """Find the greatest or least value of a component, or NaN if the horizon is too long to."""
    if decoupled := statistic.owner.layouts.decoupled(statistic.depends):
        return _extreme_on(statistic, k, sign, decoupled)[0]
    try:
        return statistic.owner.layouts.search(
            statistic.depends, partial(_extreme_on, statistic, k, sign)
        )
    except TooLargeError:
        return np.nan


def _extreme_on(statistic: Expectation, k: int, sign: int, flow: Flow) -> tuple[float, bool]:
    """Give it, and whether the flow is exact for it. A ratio takes Dinkelbach's iteration."""
    conditional = isinstance(statistic, Conditional)
    anything = Interval(np.full(statistic.size, -np.inf), np.full(statistic.size, np.inf))
    value = float(value_of(statistic, flow, flow.forward(flow.implied))[k])
    for _ in range(_DINKELBACH_STEPS if conditional else 1):
        bound = np.full(statistic.size, np.nan_to_num(value))
        linear = statistic.excess(bound) if isinstance(statistic, Conditional) else statistic
        instance = CompiledProblem.of(statistic.owner, [Constraint(linear, anything)]).on(flow)
        extreme = greatest_along(instance, sign * np.eye(1, statistic.size, k)[0])
        if math.isinf(extreme.sweep.total):  # an episode can go round a loop as often as it likes
            return sign * math.inf, True
        if not (extreme.sweep.settled and flow.settled(extreme.law)):
            return np.nan, False
        found = value_of(statistic, flow, flow.checked(flow.forward(extreme.law)))[k]
        if conditional and not sign * (found - value) > 0:
            break
        value = float(found)
    return value, True
