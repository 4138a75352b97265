"""Check anybody's solver against the oracle, and name its fault."""

from kelly_cvx.testing.cases import SUPPORTS, TASKS, Case, cases, get_case
from kelly_cvx.testing.check import Report, check
from kelly_cvx.testing.faults import CAUSES
from kelly_cvx.testing.suite import (
    CaseResult,
    SuiteReport,
    check_case,
    check_solver,
    parametrize_with_cases,
)

__all__ = [
    "CAUSES",
    "SUPPORTS",
    "TASKS",
    "Case",
    "CaseResult",
    "Report",
    "SuiteReport",
    "cases",
    "check",
    "check_case",
    "check_solver",
    "get_case",
    "parametrize_with_cases",
]
