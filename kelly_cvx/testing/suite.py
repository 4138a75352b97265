"""Run a solver through the curated cases."""

import math
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labelled import Labelled
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.methods.choice import tolerance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.testing.cases import OFFSET_CASES, Case, Solved, cases, get_case, solved
from kelly_cvx.testing.check import TOLERANCE
from kelly_cvx.testing.diagnosis import Evidence, as_process, malformed
from kelly_cvx.testing.faults import CAUSES, Variant

Solver: TypeAlias = Callable[[Case], Any]
_VAGUE = {"unknown", "unconverged"}


@dataclass(frozen=True, eq=False, repr=False)
class CaseResult(Printable):
    """A solver's result on one case. It is true when it is ``ok``.

    Attributes
    ----------
    case : Case
    error : float
        The largest error in the output, over the states that can occur.
    diagnosis : tuple of str
        Names from ``CAUSES``. Several mean that each reproduces the output, or that it takes both.
    detail : str
        Where the error is, or what was raised.
    """

    case: Case
    error: float
    diagnosis: tuple[str, ...]
    detail: str = ""

    @property
    def ok(self) -> bool:
        """Whether the output is right."""
        return not self.diagnosis

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        facts = [("case", repr(self.case)), ("error", f"{self.error:.1e} {self.detail}")]
        notes = [f"{name}: {CAUSES[name]}" for name in self.diagnosis]
        return Summary("Case passed" if self.ok else "Case FAILED", facts, notes=notes)


@dataclass(frozen=True, eq=False, repr=False)
class SuiteReport(Printable):
    """A solver's results on every case. It is true when they are all ``ok``.

    Attributes
    ----------
    results : tuple of CaseResult
        Smallest case first.
    tolerance : float
    """

    results: tuple[CaseResult, ...]
    tolerance: float

    @property
    def failures(self) -> tuple[CaseResult, ...]:
        """The results that are wrong, smallest case first."""
        return tuple(result for result in self.results if not result.ok)

    @property
    def ok(self) -> bool:
        """Whether every case passed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    @property
    def diagnosis(self) -> tuple[str, ...]:
        """The fewest faults that explain the failures, with any that the cases cannot rule out."""
        left = [set(result.diagnosis) for result in self.failures]
        if left and all(result.case.name in OFFSET_CASES for result in self.failures):
            # These differ from cases that passed only by a constant added to every reward.
            left = [names if names == {"exception"} else {"overflow"} for names in left]
        if left and left[0].isdisjoint(_VAGUE):
            # A named fault can derail a fit so far on other cases that nothing matches there.
            left = [names for names in left if names.isdisjoint(_VAGUE)]
        elif left and sum(bool(names & _VAGUE) for names in left) > len(left) / 2:
            # A fault that matches nothing on most cases may match something on one by chance.
            left = [names for names in left if names & {*_VAGUE, "overflow", "exception"}]
        found: list[str] = []
        while left:
            counts = Counter(name for names in left for name in names)
            best = [name for name in CAUSES if counts[name] == max(counts.values())]
            found += best
            left = [names for names in left if names.isdisjoint(best)]
        return tuple(found)

    def _summary(self) -> Summary:
        total, failures = len(self.results), self.failures
        if not failures:
            error = (
                f"{max(result.error for result in self.results):.1e} (tolerance {self.tolerance:g})"
            )
            return Summary(f"Solver passed all {total} cases", [("largest error", error)])
        first = failures[0]
        facts = [
            ("smallest", f"case = {first.case!r}"),
            ("its error", f"{first.error:.1e} {first.detail}"),
        ]
        rows = [(r.case.name, f"{r.error:.1e}", ", ".join(r.diagnosis)) for r in failures]
        notes = [f"{name}: {CAUSES[name]}" for name in self.diagnosis]
        return Summary(
            f"Solver FAILED {len(failures)} of {total} cases",
            facts,
            ("case", "error", "matches"),
            rows,
            notes,
        )


def check_solver(
    solver: Solver, task: str = "policy", *, supports: Iterable[str] = (), tol: float = TOLERANCE
) -> SuiteReport:
    """Run a solver through the conformance suite, and name its fault if it has one.

    Parameters
    ----------
    solver : callable
        Takes a :class:`Case`. An exception that it raises is a finding.
    task : {"policy", "occupancy", "fit"}
        ``"policy"`` returns ``policy[t, s, a]``, or ``[s, a]``, for the case's reward.
        ``"occupancy"`` returns ``mass[t, s]``, the undiscounted probability of each state; at an
        infinite horizon, its discounted sum ``[s]``. ``"fit"`` returns the policy that meets the
        case's targets.
    supports : iterable of str
        What the solver handles beyond state-only rewards and a finite undiscounted horizon:
        ``"action_rewards"``, ``"prior"``, ``"discount"``, ``"mask"``, ``"terminal"``,
        ``"infinite"`` (discounted), and ``"infeasible"`` (it must raise, or return None).
    tol : float, default 1e-4
        The largest error in any entry that passes.

    Examples
    --------
    >>> def uniform(case):
    ...     return case.prior
    >>> kc.testing.check_solver(uniform).ok
    False
    """
    results = tuple(check_case(solver, case, tol=tol) for case in cases(task, supports))
    return SuiteReport(results, tolerance(tol, TOLERANCE))


def parametrize_with_cases(
    solver: Solver, task: str = "policy", *, supports: Iterable[str] = (), tol: float = TOLERANCE
) -> Any:
    """Make a pytest item of each case. The arguments are those of :func:`check_solver`.

    The decorated test takes ``check``, and calls it::

        @kc.testing.parametrize_with_cases(my_solver, task="policy")
        def test_my_solver(check):
            check()
    """
    import pytest

    def item(case: Case) -> Any:
        def check() -> None:
            __tracebackhide__ = True
            if not (result := check_case(solver, case, tol=tol)):
                raise AssertionError(str(result))

        return pytest.param(check, id=f"{task}-{case.name}")

    return pytest.mark.parametrize("check", [item(case) for case in cases(task, supports)])


def check_case(solver: Solver, case: Case, *, tol: float = TOLERANCE) -> CaseResult:
    """Run a solver on one case of the suite."""
    if not callable(solver):
        raise ModelError(f"solver must be a function of one case, not {reprlib.repr(solver)}")
    instance_of(case, "case", Case)
    answer, tol = solved(case.name, case.task), tolerance(tol, TOLERANCE)
    try:
        with np.errstate(all="ignore"):  # an overflow shows in the output, whatever the filters
            returned = solver(get_case(case.name, case.task))
    except Exception as error:
        if answer.policy is None:
            return CaseResult(case, 0.0, ())
        fault = "overflow" if isinstance(error, OverflowError | FloatingPointError) else "exception"
        return CaseResult(case, math.inf, (fault,), f"({type(error).__name__}: {error!s:.200})")
    if answer.policy is None:
        return (
            CaseResult(case, 0.0, ())
            if returned is None
            else CaseResult(case, math.inf, ("infeasible",))
        )
    try:
        given = Labelled.read(returned, "the output")
        output = given.along(
            [Labels(size, "positions") for size in given.array.shape], "the output"
        )
    except (ModelError, RuntimeError):
        return CaseResult(case, math.inf, ("shape",), f"(it returned {reprlib.repr(returned)})")
    return CaseResult(case, *_judge(answer, output, tol))


def _judge(answer: Solved, output: Array, tol: float) -> tuple[float, tuple[str, ...], str]:
    case, problem, process = (
        answer.case,
        answer.problem.compiled,
        as_process(answer.problem.compiled),
    )
    assert process is not None
    assert answer.policy is not None
    forward, endless = case.task == "occupancy", math.isinf(case.horizon)
    right = answer.policy
    counted = np.array(problem.market.layouts.exact(problem.depends).reachable)[..., None]
    if forward:
        right = process.visits(
            np.broadcast_to(right, (process.horizon, *right.shape[1:])), Variant()
        )
        right = case.discount ** np.arange(len(right)) @ right if endless else right
        counted = np.ones(right.shape, dtype=bool)
    elif output.shape == right.shape[1:]:
        output = np.broadcast_to(output, right.shape)
    if output.shape != right.shape:
        one_off = (
            not endless
            and output.shape[1:] == right.shape[1:]
            and abs(len(output) - len(right)) == 1
        )
        return (
            math.inf,
            ("horizon" if one_off else "shape",),
            f"(shape {output.shape}, not {right.shape})",
        )

    output = np.where(counted, output, right)
    errors = np.nan_to_num(np.abs(output - right), nan=np.inf, posinf=np.inf)
    index = np.unravel_index(np.argmax(errors), errors.shape)
    error, detail = (
        float(errors.max()),
        f"at {list(map(int, index))}: {output[index]:.6g} for {right[index]:.6g}",
    )
    if error <= tol:
        return error, (), detail
    # A mass that does not sum to one may yet be explained, by a discount or by transposed axes.
    sums = np.sign(output.sum(axis=-1)) if forward else output.sum(axis=-1)
    faults = malformed(output, sums, tol * output.shape[-1])
    evidence, theta = (
        Evidence.of(process, output, counted, error, tol),
        answer.theta * problem.features.scale,
    )
    if not faults and case.task == "fit":
        faults = evidence.at_fitted_reward(theta, right, right_book=True)
    return error, faults or evidence.at_known_reward(theta, forward=forward), detail
