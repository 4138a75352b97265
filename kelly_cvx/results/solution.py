"""A certified answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.ascent.objective import Iterate
from kelly_cvx.audit.certificate import Certificate
from kelly_cvx.books.limits import described
from kelly_cvx.display import Printable, Summary
from kelly_cvx.flow.process import Process
from kelly_cvx.model.problem import Problem
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.law import Law
from kelly_cvx.results.rounds import Rounds
from kelly_cvx.results.strategy import Strategy

CONIC_ERROR = 1e-4
"""Per round: a conic solver that has found the optimum is no further from it."""
_NO_GROWTH = 1e-9  # a long-run rate within the default tolerance of zero has no known sign


@dataclass(frozen=True)
class Stats:
    """How an answer was found.

    Attributes
    ----------
    method : str
        The method that ran, never ``"auto"``.
    seconds : float
        Wall-clock time.
    trace : tuple of Iterate
        The fit of the multipliers. For a conic method, this is the polish.
    solver, conic_status : str or None
        The conic solver and what it reported.
    conic_growth : float or None
        The conic solver's own optimal value, before the polish.
    polished : bool
        Whether Newton's method refined a conic answer.
    rescued : bool
        Whether the conic solve failed, so that the polish started from nothing.
    """

    method: str
    seconds: float = 0.0
    trace: tuple[Iterate, ...] = ()
    solver: str | None = None
    conic_status: str | None = None
    conic_growth: float | None = None
    polished: bool = False
    rescued: bool = False

    @property
    def iterations(self) -> int:
        """The number of steps in the trace."""
        return max(len(self.trace) - 1, 0)

    def conic_failure(self, polished: float, weight: float) -> str:
        """Say why the conic solver did not confirm a polished value, or nothing if it did."""
        said = f"{self.solver} ended with {self.conic_status!r}"
        if self.solver is None:
            return ""
        if self.conic_growth is None:
            return said
        error = abs(self.conic_growth - polished)
        return f"{said}, but off by {error:.0e}" * (
            error > CONIC_ERROR * max(weight, abs(polished))
        )

    def beside(self, polished: float) -> list[tuple[str, str]]:
        """Give the line of a printed result that compares a conic solver's value with its own."""
        if self.solver is None:
            return []
        said = f"{self.solver}: {self.conic_status}"
        if self.conic_growth is None:
            return [("conic value", f"none ({said}), so the polish started from nothing")]
        difference = self.conic_growth - polished if math.isfinite(polished) else 0.0
        return [("conic value", f"{self.conic_growth:.6g} nats ({said}, off by {difference:.0e})")]

    def __repr__(self) -> str:
        shown = {k: v for k, v in vars(self).items() if k != "trace" and v is not None}
        facts = ", ".join(f"{name}={value!r}" for name, value in shown.items())
        return f"Stats({facts}, iterations={self.iterations})"


class Certified(Printable):
    """A result whose growth is the lower bound of its certificate."""

    problem: Problem
    certificate: Certificate

    @property
    def growth_rate(self) -> float:
        """The guaranteed expected log growth per round, in nats. An episode counts as one round."""
        return self.certificate.lower / self.problem.market.compiled.process.weight

    @property
    def growth(self) -> float:
        """The guaranteed expected log growth over the horizon, in nats.

        For a long-run rate it is infinite, or NaN if the rate is zero.
        """
        return over_horizon(self.problem.market.compiled.process, self.certificate.lower)

    def _facts(self) -> list[tuple[str, Any]]:
        certificate = self.certificate
        episodic = self.problem.compiled.market.process.episodic
        rate = "an episode" if episodic else f"({self.growth_rate + 0.0:.6g} a round)"
        return [
            ("growth", f"{self.growth + 0.0:.6g} nats {rate}"),
            ("certificate", f"gap {certificate.gap:.0e}, residual {certificate.residual:.0e}"),
        ]


def over_horizon(process: Process, total: float) -> float:
    """Report a total. A long-run rate adds up without bound; a rate of zero fixes no total."""
    if not process.long_run:
        return total
    return math.nan if abs(total) < _NO_GROWTH else math.copysign(math.inf, total)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Certified):
    """The best strategy against the worst allowed law, with the proof that it is.

    Attributes
    ----------
    problem : Problem
        What was solved.
    strategy : Strategy
        The bets. Its ``binding`` names the limits on stakes that they reach.
    adversary : Law
        The worst-case law.
    moments : tuple
        The value of each constraint's statistic under the adversary.
    empty : tuple of int
        The constraints with a ``given`` event that the adversary avoids altogether.
    V, Q : Rounds
        The values of Theorem 5, indexed by round.
    certificate : Certificate
        The bounds on the growth.
    stats : Stats
        How the answer was found.
    notes : tuple of str
        What to know before relying on the answer.
    """

    problem: Problem
    strategy: Strategy
    adversary: Law
    _find_multipliers: Callable[[], tuple[Any, ...]]
    moments: tuple[Any, ...]
    empty: tuple[int, ...]
    V: Rounds
    Q: Rounds
    certificate: Certificate
    stats: Stats
    notes: tuple[str, ...]

    @cached_property
    def multipliers(self) -> tuple[Any, ...]:
        """For each constraint, d growth / d bound: a float, or an array for a vector statistic.

        It is zero for a slack constraint. At the edge of what is achievable it is the one-sided
        slope, which may be infinite. Where cash or a model could make that finite, it takes two
        more solves when it is first read, is good to about six digits, and is NaN if they fail.
        """
        return self._find_multipliers()

    def bet(
        self,
        t: int | None = None,
        y: Any = None,
        x_prev: Any = None,
        *,
        ys: Sequence[Any] | None = None,
        xs_prev: Sequence[Any] | None = None,
    ) -> Bet:
        """Look up a bet, as :meth:`Strategy.bet` does."""
        return self.strategy.bet(t, y, x_prev, ys=ys, xs_prev=xs_prev)

    def _constraint_rows(self) -> Iterator[tuple[Any, ...]]:
        for i, constraint in enumerate(self.problem.constraints):
            slope, value = np.atleast_1d(self.multipliers[i]), np.atleast_1d(self.moments[i])
            if len(slope) > 1:
                binding = f"{np.count_nonzero(slope)} of {len(slope)}"
                yield i, constraint, "", binding, f"up to {np.abs(slope).max():.6g} in size"
            elif i in self.empty:
                yield i, constraint, "", "empty", ""
            else:
                yield i, constraint, float(value[0]), "yes" if slope[0] else "no", float(slope[0])

    def _summary(self) -> Summary:
        header = ("", "constraint", "worst case", "binds", "d growth / d bound")
        title = f"Solution by {self.stats.method}"
        facts = self._facts()
        facts[1:1] = self.stats.beside(self.growth)
        if binding := self.strategy.binding:
            facts.append(("binds", described(binding)))
        return Summary(title, facts, header, self._constraint_rows(), self.notes)
