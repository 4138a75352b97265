"""Compare a solver's output on one case with the right one."""

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.testing.case import Case
from kelly_cvx.testing.cases import Solved
from kelly_cvx.testing.diagnosis import Evidence, malformed
from kelly_cvx.testing.plain import PlainProcess
from kelly_cvx.testing.results import CaseResult
from kelly_cvx.testing.variants import CONVENTIONS, RIGHT, Variant


def judge(answer: Solved, output: Array, conventions: Iterable[str], tol: float) -> CaseResult:
    """Measure the error, and name its cause."""
    case, process = answer.case, PlainProcess.of(answer.problem.compiled)
    assert process is not None
    assert answer.policy is not None
    one_for_all = (
        not process.infinite
        and output.shape == answer.policy.shape[1 : 2 if case.task == "occupancy" else 3]
    )
    if case.task != "occupancy":
        result = _policy(answer, process, output, tol)
    else:
        reported = reduce(operator.or_, (CONVENTIONS[name] for name in conventions), RIGHT)
        result = _occupancy(answer, process, output, reported, tol)
        if one_for_all and not reported.summed:
            result = _occupancy(answer, process, output, reported | CONVENTIONS["summed"], tol)
            one_for_all = not result.ok
            detail = f"(shape {output.shape}, with no axis for the round)"
            result = CaseResult(case, math.inf, ("summed", *result.diagnosis), detail)
        one_for_all &= not reported.summed
    stationary = not result.ok and (one_for_all or "stationary" in result.diagnosis)
    return replace(result, looks_stationary=stationary)


def _policy(answer: Solved, process: PlainProcess, output: Array, tol: float) -> CaseResult:
    case, problem, right = answer.case, answer.problem.compiled, answer.policy
    assert right is not None
    if output.shape == right.shape[1:]:
        output = np.broadcast_to(output, right.shape)
    if output.shape != right.shape:
        return _misshapen(case, output, right)
    reachable = problem.market.layouts.exact(problem.depends).reachable
    counted = (np.array(reachable) & ~case.terminal)[..., None]
    output = np.where(counted, output, right)
    error, detail = _largest_error(output, right, 1.0)
    if error <= tol:
        return CaseResult(case, error, (), detail)
    faults = malformed(output, output.sum(axis=-1), tol * output.shape[-1])
    evidence = Evidence.of(process, output, counted, error, tol)
    theta = answer.theta * problem.features.scale
    if not faults and case.task == "fit":
        faults = evidence.at_fitted_reward(theta, right, right_book=True)
    return CaseResult(case, error, faults or evidence.at_known_reward(theta), detail)


def _occupancy(
    answer: Solved, process: PlainProcess, output: Array, reported: Variant, tol: float
) -> CaseResult:
    """Measure errors as shares of a round's mass, or of all the mass if the rounds are summed."""
    case = answer.case
    assert answer.policy is not None
    right = process.occupancy(answer.policy, reported)
    if output.shape != right.shape:
        return _misshapen(case, output, right)
    counted, unit = ~case.terminal, float(right.sum(axis=-1).max())
    error, detail = _largest_error(np.where(counted, output, right), right, unit)
    if error <= tol:
        return CaseResult(case, error, (), detail)
    # A mass that does not sum to one may yet be explained, by a discount or by transposed axes.
    live = output[..., counted]
    if faults := malformed(live, np.sign(live.sum(axis=-1)), tol):
        return CaseResult(case, error, faults, detail)
    own_unit = (
        min(float(live.sum(axis=-1).max() / right[..., counted].sum(axis=-1).max()), 1.0) * unit
    )
    evidence = Evidence.of(process, output, counted, error * unit, tol * own_unit)
    theta = answer.theta * answer.problem.compiled.features.scale
    return CaseResult(case, error, evidence.at_known_reward(theta, reported), detail)


def _misshapen(case: Case, output: Array, right: Array) -> CaseResult:
    by_round = case.horizon < math.inf and right.ndim == output.ndim > 1
    one_off = (
        by_round and output.shape[1:] == right.shape[1:] and abs(len(output) - len(right)) == 1
    )
    detail = f"(shape {output.shape}, not {right.shape})"
    return CaseResult(case, math.inf, ("horizon" if one_off else "shape",), detail)


def _largest_error(output: Array, right: Array, unit: float) -> tuple[float, str]:
    errors = np.nan_to_num(np.abs(output - right) / unit, nan=np.inf, posinf=np.inf)
    index = np.unravel_index(np.argmax(errors), errors.shape)
    return float(
        errors.max()
    ), f"at {list(map(int, index))}: {output[index]:.6g} for {right[index]:.6g}"
