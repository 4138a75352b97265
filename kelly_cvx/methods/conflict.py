"""Turn a proof of infeasibility into the constraints that conflict."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.audit.extremes import greatest_along
from kelly_cvx.audit.face import SeparationError
from kelly_cvx.audit.measures import value_of
from kelly_cvx.dual.fit import is_exact
from kelly_cvx.dual.reply import Nearest
from kelly_cvx.errors import InfeasibleError, KellyError, TooLargeError
from kelly_cvx.model.display import listing
from kelly_cvx.model.flow import Flow
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.statistics import Comparable, Conditional

_MOST_TRIED = 20  # constraints or components that are each tested by themselves


@contextmanager
def explained() -> Iterator[None]:
    """Restate any infeasibility in the block in terms of the user's constraints."""
    try:
        yield
    except SeparationError as proof:
        raise _explanation(proof) from None


def _explanation(proof: SeparationError) -> InfeasibleError:
    problem, flow = proof.instance.problem, proof.instance.flow
    weight = sum(np.abs(d) / np.abs(d).max() for d in (proof.direction, *proof.instance.proofs))
    parts = [np.asarray(weight)[rows].max(axis=0) for rows in problem._rows]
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
    message = f"no law meets these together: {'; '.join(names[:8])}" + "; ..." * (len(names) > 8)
    if len(suspects) == 1 and len(parts[suspects[0]]) == 1:
        message = f"no law meets {names[0]}"
    elif len(suspects) == 1:
        components = np.flatnonzero(parts[suspects[0]] > 1e-6 * parts[suspects[0]].max()).tolist()
        message = f"no law meets {names[0]}: its components {listing(components)} conflict"
    advice = "Targets counted from samples are rarely achievable exactly: widen them with between"
    return InfeasibleError(f"{message}. {advice}", tuple(suspects))


def _infeasible(problem: Problem, flow: Flow) -> bool:
    try:
        maximise(Nearest(), Instance.on(problem, flow), 1e-6)
    except KellyError as error:
        return isinstance(error, InfeasibleError)
    return False


def _out_of_range(problem: Problem, i: int, components: list[int]) -> InfeasibleError | None:
    constraint = problem.constraints[i]
    statistic, radius = constraint.statistic, constraint.radius or 0.0
    for k in components:
        least, most = (_extreme(statistic, k, sign) for sign in (-1, 1))
        asked = constraint.lower[k] - radius, constraint.upper[k] + radius
        miss = max(asked[0] - most, least - asked[1])
        if not np.isnan(least + most) and miss > 1e-13 * max(abs(least), abs(most)):
            subject = f"component {k}" if statistic._is_vector else "the statistic"
            return InfeasibleError(
                f"no law meets constraint {i} ({constraint}): {subject} can only lie in "
                f"[{least:.12g}, {most:.12g}], and {asked[bool(least > asked[1])]:.12g} is "
                f"{miss:.3g} outside",
                (i,),
                (least, most),
            )
    return None


def _extreme(statistic: Comparable, k: int, sign: int) -> float:
    """Find the greatest or least value of a component, or NaN if the horizon is too long to."""
    with suppress(TooLargeError):
        for flow in statistic.market._layouts(statistic._needs):
            if not np.isnan(value := _extreme_on(flow, statistic, k, sign)):
                return value
    return np.nan


def _extreme_on(flow: Flow, statistic: Comparable, k: int, sign: int) -> float:
    """Give NaN if the flow is folded too tightly. A ratio takes Dinkelbach's iteration."""
    conditional = isinstance(statistic, Conditional)
    value = float(value_of(statistic, flow, flow.forward(flow.implied))[k])
    for _ in range(50 if conditional else 1):
        level = np.full(statistic.size, np.nan_to_num(value))
        linear = statistic._excess(level) if isinstance(statistic, Conditional) else statistic
        instance = Instance.on(Problem(statistic.market, linear == 0), flow)
        sweep = greatest_along(instance, sign * np.eye(1, statistic.size, k)[0])
        law = [best.law for best in sweep.choices]
        if not is_exact(flow, sweep, law):
            return np.nan
        found = value_of(statistic, flow, flow.forward(law))[k]
        if conditional and not sign * (found - value) > 0:
            break
        value = float(found)
    return value
