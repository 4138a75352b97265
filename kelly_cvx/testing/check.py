"""Compare anybody's bets with the oracle's."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.scalars import choice
from kelly_cvx.inputs.values import at
from kelly_cvx.methods.choice import CONIC, conic_instance, select, tolerance
from kelly_cvx.methods.risk import excess_risk
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.problem import CompiledProblem, Problem, compiled_problem
from kelly_cvx.results.solution import Solution
from kelly_cvx.results.strategy import Strategy
from kelly_cvx.testing.candidate import ALL_STAKED, Candidate
from kelly_cvx.testing.causes import CAUSES
from kelly_cvx.testing.comparison import Comparison
from kelly_cvx.testing.diagnosis import Evidence, malformed
from kelly_cvx.testing.plain import PlainProcess

TOLERANCE = 1e-4
"""The default limit on the error in a bet. A correct single-precision solver meets it."""
# The primal while it takes a moment, and else a conic form that takes a few seconds at most.
_QUICK_FORMS = (("primal", 1500), ("occupancy", 25_000), ("primal", 25_000))


@dataclass(frozen=True, eq=False, repr=False)
class Report(Printable):
    """The verdict on some bets. It is true when they are ``ok``.

    Attributes
    ----------
    ok : bool
        Whether the bets are well formed and ``bet_error`` is within ``tolerance``. Where cash
        matters they must also keep the best guarantee, to within ``tolerance`` a round.
    bet_error : float
        The largest error in a stake, over the histories that can occur. Where cash matters, the
        largest error in a payout, relative above 1, where the worst-case law has mass.
    where : dict
        The history and the outcome of that error.
    residuals : tuple of float
        How far the bets, read as a law, miss each constraint: per round, and relative to the
        range of the statistic. Empty where cash matters, since the bets are then no law.
    growth_given_up : float
        The best worst-case growth less that of these bets, in nats; per round for a long-run
        rate. Where that linear program is too large, an upper bound. NaN for malformed bets.
    ruin : bool
        Whether an allowed law can reach an outcome on which these bets lose everything.
    reference : str
        ``"primal"``, ``"occupancy"``, or ``"certificate"`` for an answer that is certified, but
        that no conic solver confirmed.
    diagnosis : tuple of str
        Names from ``kc.testing.CAUSES``. Empty when the bets are right.
    tolerance : float
    conic_failure : str
        What went wrong, if a conic form was to be the reference and its solver failed.
    """

    ok: bool
    bet_error: float
    where: dict[str, Any]
    residuals: tuple[float, ...]
    growth_given_up: float
    ruin: bool
    reference: str
    diagnosis: tuple[str, ...]
    tolerance: float
    conic_failure: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def _summary(self) -> Summary:
        facts = [
            (
                "bet error",
                f"{self.bet_error:.1e}{at(self.where):.120} (tolerance {self.tolerance:g})",
            )
        ]
        if self.residuals:
            facts.append(("residuals", listing([f"{residual:.0e}" for residual in self.residuals])))
        facts += [
            ("growth given up", f"{self.growth_given_up:.1e} nats"),
            ("reference", self.reference),
        ]
        notes = [f"{name}: {CAUSES[name]}" for name in self.diagnosis]
        if self.conic_failure:
            notes.append(
                f"The conic solver FAILED on the reference ({self.conic_failure}). These bets were "
                "compared with a certified answer that it did not confirm."
            )
        if self.ruin:
            notes.append(
                "Risk of ruin: a law that meets the constraints can reach an outcome with no "
                "stake on it."
            )
        return Summary("Check passed" if self.ok else "Check FAILED", facts, notes=notes)


def check(
    problem: Problem,
    candidate: Solution | Strategy | Quantity,
    *,
    tol: float = TOLERANCE,
    reference: str = "auto",
) -> Report:
    """Judge some bets against the oracle, and name the fault if they are wrong.

    Everything is recomputed from the bets. Multipliers are never compared, because redundant
    constraints leave them undetermined.

    Parameters
    ----------
    problem : Problem
    candidate : Solution, Strategy or quantity
        For example ``kc.table(policy, "t y x")``. NaN, negative and unnormalised entries are
        findings, not errors.
    tol : float, default 1e-4
        The largest error in a bet that passes.
    reference : {"auto", "primal", "occupancy", "certificate"}
        ``"auto"`` takes the first that is quick: the primal up to 1,500 cells, and then a conic
        form up to 25,000.

    Examples
    --------
    >>> problem = kc.catalog.get("die").problem
    >>> kc.check(problem, kc.solve(problem)).ok
    True
    >>> kc.check(problem, kc.dual_function(problem, [0.3]).strategy).diagnosis
    ('unconverged',)
    """
    market = compiled_problem(problem).market
    choice(reference, "reference", ("auto", *CONIC, "certificate"))
    tol, stakes = tolerance(tol, TOLERANCE), Candidate(problem, candidate)
    reference = _reference(problem.compiled) if reference == "auto" else reference
    best = solve(problem, reference if reference in CONIC else "auto")
    if failure := best.stats.conic_failure(best.certificate.lower, market.process.weight):
        reference = "certificate"
    flow = market.layouts.smallest(stakes.depends | best.strategy.compiled.flow.depends)
    comparison, given = Comparison(best, stakes.sound(), flow), stakes.on(flow)

    counted = np.hstack(
        [layer[:, cells.any(axis=0)] for layer, cells in zip(given, comparison.counted)]
    )
    rounding = max(tol, ALL_STAKED)
    faults: tuple[str, ...]
    if market.offer.limits.are_usual or not np.isfinite(counted).all():
        faults = malformed(counted, market.offer.kind.spent(counted), rounding)
    else:
        faults = ("over-limit",) if comparison.strategy.compiled.breach(market, rounding) else ()
    if problem.drawdown and not faults:
        bets = comparison.strategy.compiled.on(flow)
        faults = ("over-limit",) * (excess_risk(problem, problem.compiled.on(flow), bets) > tol)
    error, where = comparison.largest_error(given if faults and comparison.as_laws else None)
    if faults:
        error = math.inf if "overflow" in faults else error
        return Report(False, error, where, (), math.nan, False, reference, faults, tol, failure)

    given_up = comparison.growth_given_up()
    if error > tol:
        faults = _diagnosis(comparison, error, tol)
    elif not (comparison.as_laws or comparison.keeps_guarantee(given_up, tol)):
        faults = ("unguarded",)
    ruin = given_up == math.inf
    return Report(
        not faults,
        error,
        where,
        comparison.residuals(),
        given_up,
        ruin,
        reference,
        faults,
        tol,
        failure,
    )


def _reference(problem: CompiledProblem) -> str:
    for form, cells in _QUICK_FORMS:
        try:
            conic_instance(problem, select(problem, form), cells)
        except (ModelError, TooLargeError):
            continue
        return form
    method = select(problem, "auto")
    return method if method in CONIC else "certificate"


def _diagnosis(comparison: Comparison, error: float, tol: float) -> tuple[str, ...]:
    best, strategy = comparison.best, comparison.strategy
    problem, depends = best.problem.compiled, strategy.compiled.flow.depends
    process = PlainProcess.of(problem)
    if process is None or depends.history or depends.previous > problem.depends.previous:
        return ("not-tried",)
    if not comparison.as_laws and any(bets.cash.any() for bets in strategy.compiled.bets):
        return ("not-tried",)  # every faulty variant is of the paper's book
    if best.strategy.compiled.flow.depends.history:
        best = solve(best.problem, "occupancy")
    by_state = Comparison(best, strategy, problem.market.layouts.exact(problem.depends))
    values = best.V.compiled
    if values.instance.proofs and len(values.instance.flow.by_round) == len(by_state.flow):
        # A solver that ran towards the boundary has all but left the unusable cells too.
        usable = values.instance.flow.restate(values.instance.log_p_odds, by_state.flow)
        process = replace(process, log_prior=np.array(usable).swapaxes(1, 2))
    output, right = (np.array(by_state.law_of(s)).swapaxes(1, 2) for s in (strategy, best.strategy))
    counted = np.array(by_state.counted).max(axis=1)[..., None]
    evidence = Evidence.of(process, output, counted, error, tol)
    return evidence.at_fitted_reward(values.theta, right, right_book=comparison.as_laws)
