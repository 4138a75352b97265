"""What the suite found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.testing.case import Case
from kelly_cvx.testing.cases import OFFSET_CASES
from kelly_cvx.testing.causes import CAUSES

_VAGUE = {"unknown", "unconverged"}
_TRY_INFINITE = (
    "The solver looks stationary. If it is meant for the discounted infinite horizon, check it "
    "with horizon='infinite'."
)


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
    skipped : bool
        Whether the solver raised ``NotImplementedError``. That is neither a pass nor a failure.
    looks_stationary : bool
        Whether it gave one wrong answer for all the rounds of a finite horizon.
    conic_failure : str
        What went wrong, if the conic solver failed to confirm the expected answer.
    """

    case: Case
    error: float
    diagnosis: tuple[str, ...]
    detail: str = ""
    skipped: bool = False
    looks_stationary: bool = False
    conic_failure: str = ""

    @property
    def ok(self) -> bool:
        """Whether the output is right."""
        return not (self.diagnosis or self.skipped)

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        facts = [("case", repr(self.case)), ("error", f"{self.error:.1e} {self.detail}")]
        notes = [f"{name}: {CAUSES[name]}" for name in self.diagnosis]
        notes += [_TRY_INFINITE] * self.looks_stationary
        notes += _unconfirmed([self])
        if self.skipped:
            return Summary("Case skipped", [facts[0], ("reason", self.detail)])
        return Summary("Case passed" if self.ok else "Case FAILED", facts, notes=notes)


@dataclass(frozen=True, eq=False, repr=False)
class SuiteReport(Printable):
    """A solver's results on every case. It is true when it is ``ok``.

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
        return tuple(result for result in self.results if result.diagnosis)

    @property
    def skipped(self) -> tuple[CaseResult, ...]:
        """The results of the cases for which the solver raised ``NotImplementedError``."""
        return tuple(result for result in self.results if result.skipped)

    @property
    def ok(self) -> bool:
        """Whether some case was checked, and every such case passed."""
        return not self.failures and len(self.skipped) < len(self.results)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def diagnosis(self) -> tuple[str, ...]:
        """The fewest faults that explain the failures, with any that the cases cannot rule out."""
        left = [set(result.diagnosis) for result in self.failures]
        if left and all(result.case.name in OFFSET_CASES for result in self.failures):
            # These differ from cases that passed only by a constant added to every reward.
            left = [names if names == {"exception"} else {"overflow"} for names in left]
        named = [names - _VAGUE for names in left if names - _VAGUE]
        if named and (left[0].isdisjoint(_VAGUE) or 2 * len(named) >= len(left)):
            # A named fault can derail a solver so far on other cases that nothing matches there.
            left = named
        found: list[str] = []
        while left:
            counts = Counter(name for names in left for name in names)
            best = [name for name in CAUSES if counts[name] == max(counts.values())]
            found += best
            left = [names for names in left if names.isdisjoint(best)]
        return tuple(found)

    def _summary(self) -> Summary:
        failures, skipped = self.failures, [result.case.name for result in self.skipped]
        checked = [result for result in self.results if not result.skipped]
        facts = (
            [("skipped", f"{len(skipped)} (NotImplementedError): {listing(skipped)}")]
            if skipped
            else []
        )
        if not checked:
            return Summary("Solver NOT CHECKED: it skipped every case", facts)
        if not failures:
            error = f"{max(result.error for result in checked):.1e} (tolerance {self.tolerance:g})"
            title = f"Solver passed all {len(checked)} cases{' that it took' * bool(skipped)}"
            return Summary(title, [("largest error", error), *facts], notes=_unconfirmed(checked))
        first = failures[0]
        facts[:0] = [
            ("smallest", f"case = {first.case!r}"),
            ("its error", f"{first.error:.1e} {first.detail}"),
        ]
        rows = [(r.case.name, f"{r.error:.1e}", ", ".join(r.diagnosis)) for r in failures]
        notes = [f"{name}: {CAUSES[name]}" for name in self.diagnosis]
        notes += [_TRY_INFINITE] * any(result.looks_stationary for result in failures)
        notes += _unconfirmed(checked)
        title = f"Solver FAILED {len(failures)} of {len(checked)} cases"
        return Summary(title, facts, ("case", "error", "matches"), rows, notes)


def _unconfirmed(results: Sequence[CaseResult]) -> list[str]:
    """Give a note if some expected answers lack the conic solver's confirmation."""
    failed = [result for result in results if result.conic_failure]
    return [
        f"The conic solver FAILED on {listing([result.case.name for result in failed])} "
        f"({first.conic_failure}). The expected answers there are from Newton's method alone."
        for first in failed[:1]
    ]
