"""Run a solver through the curated cases."""

import math
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labelled import Labelled
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import choices, instance_of
from kelly_cvx.methods.choice import tolerance
from kelly_cvx.testing.case import Case
from kelly_cvx.testing.cases import cases, get_case, solved
from kelly_cvx.testing.check import TOLERANCE
from kelly_cvx.testing.judge import judge
from kelly_cvx.testing.results import CaseResult, SuiteReport
from kelly_cvx.testing.variants import CONVENTIONS

Solver: TypeAlias = Callable[[Case], Any]


def check_solver(
    solver: Solver,
    task: str = "policy",
    *,
    supports: Iterable[str] = (),
    horizon: str = "finite",
    conventions: Iterable[str] = (),
    tol: float = TOLERANCE,
) -> SuiteReport:
    """Run a solver through the conformance suite, and name its fault if it has one.

    Parameters
    ----------
    solver : callable
        Takes a :class:`Case`. An exception that it raises is a finding, but
        ``NotImplementedError`` skips the case.
    task : {"policy", "occupancy", "fit"}
        ``"policy"`` returns ``policy[t, s, a]``, or ``[s, a]``, for the case's reward.
        ``"occupancy"`` returns ``mass[t, s]``, the undiscounted probability of each state; at an
        infinite horizon, its discounted sum ``[s]``. ``"fit"`` returns the policy that meets the
        case's targets.
    supports : iterable of str
        What the solver handles beyond state-only rewards and a finite undiscounted horizon:
        ``"action_rewards"``, ``"prior"``, ``"discount"``, ``"mask"``, ``"terminal"``,
        ``"infinite"`` (discounted), and ``"infeasible"`` (it must raise, or return None).
    horizon : {"finite", "infinite"}
        ``"infinite"`` runs a suite of discounted infinite horizons instead, at discounts from 0.5
        to 0.999.
    conventions : iterable of str
        How the solver reports an occupancy: ``"summed"`` over the rounds, with their discount, or
        ``"normalised"`` to a total of one, or both.
    tol : float, default 1e-4
        The largest error in any entry that passes. For an occupancy that is summed, as a share of
        its total.

    Examples
    --------
    >>> def uniform(case):
    ...     return case.prior
    >>> kc.testing.check_solver(uniform).ok
    False
    """
    declared = choices(conventions, "conventions", CONVENTIONS)
    results = tuple(
        check_case(solver, case, conventions=declared, tol=tol)
        for case in cases(task, supports, horizon)
    )
    return SuiteReport(results, tolerance(tol, TOLERANCE))


def parametrize_with_cases(
    solver: Solver,
    task: str = "policy",
    *,
    supports: Iterable[str] = (),
    horizon: str = "finite",
    conventions: Iterable[str] = (),
    tol: float = TOLERANCE,
) -> Any:
    """Make a pytest item of each case. The arguments are those of :func:`check_solver`.

    The decorated test takes ``check``, and calls it::

        @kc.testing.parametrize_with_cases(my_solver, task="policy")
        def test_my_solver(check):
            check()
    """
    import pytest

    declared = choices(conventions, "conventions", CONVENTIONS)

    def item(case: Case) -> Any:
        def check() -> None:
            __tracebackhide__ = True
            result = check_case(solver, case, conventions=declared, tol=tol)
            if result.skipped:
                pytest.skip(result.detail)
            if not result:
                raise AssertionError(str(result))

        return pytest.param(check, id=f"{task}-{case.name}")

    return pytest.mark.parametrize("check", [item(case) for case in cases(task, supports, horizon)])


def check_case(
    solver: Solver, case: Case, *, conventions: Iterable[str] = (), tol: float = TOLERANCE
) -> CaseResult:
    """Run a solver on one case of the suite."""
    if not callable(solver):
        raise ModelError(f"solver must be a function of one case, not {reprlib.repr(solver)}")
    instance_of(case, "case", Case)
    declared = choices(conventions, "conventions", CONVENTIONS)
    answer, tol = solved(case.name, case.task), tolerance(tol, TOLERANCE)
    try:
        with np.errstate(all="ignore"):  # an overflow shows in the output, whatever the filters
            returned = solver(get_case(case.name, case.task))
    except NotImplementedError as error:
        return CaseResult(case, math.nan, (), f"NotImplementedError: {error!s:.200}", skipped=True)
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
    return replace(judge(answer, output, declared, tol), conic_failure=answer.conic_failure)
