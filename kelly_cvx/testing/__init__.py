"""Check anybody's solver against the oracle, and name its fault."""

from kelly_cvx.testing.case import Case
from kelly_cvx.testing.cases import SUPPORTS, TASKS, cases, get_case
from kelly_cvx.testing.causes import CAUSES
from kelly_cvx.testing.check import Report, check
from kelly_cvx.testing.demonstrations import Demonstrations
from kelly_cvx.testing.results import CaseResult, SuiteReport
from kelly_cvx.testing.suite import check_case, check_solver, parametrize_with_cases

__all__ = [
    "CAUSES",
    "SUPPORTS",
    "TASKS",
    "Case",
    "CaseResult",
    "Demonstrations",
    "Report",
    "SuiteReport",
    "cases",
    "check",
    "check_case",
    "check_solver",
    "get_case",
    "parametrize_with_cases",
]
