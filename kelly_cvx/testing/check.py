"""Compare anybody's bets with the oracle's."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kelly_cvx.audit.certificate import guaranteed
from kelly_cvx.errors import ConvergenceError, ModelError, TooLargeError
from kelly_cvx.methods.choice import CONIC, conic_instance, select, tolerance
from kelly_cvx.methods.solve import solve
from kelly_cvx.methods.worst import against, worst_case
from kelly_cvx.model import layouts
from kelly_cvx.model.base import Array, Quantity, choice, instance_of
from kelly_cvx.model.display import Printable, Sheet, listing
from kelly_cvx.model.flow import Field, Flow, each, has_margin
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.solution import Solution
from kelly_cvx.model.strategy import Strategy
from kelly_cvx.model.values import at
from kelly_cvx.testing.candidate import ROUNDING, Candidate
from kelly_cvx.testing.diagnosis import Evidence, as_process, malformed
from kelly_cvx.testing.faults import CAUSES

TOLERANCE = 1e-4
"""The default limit on the error in a bet. A correct single-precision solver meets it."""
_QUICK_CELLS = {"primal": 25_000, "occupancy": 25_000}  # what each form solves in a few seconds
_QUICK_WORK = 1e8  # cells times components squared, for the worst case of the candidate
_SOME_MASS = 1e-6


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
        ``"primal"``, ``"occupancy"``, or ``"certificate"`` for the dual's certified answer.
    diagnosis : tuple of str
        Names from ``kc.testing.CAUSES``. Empty when the bets are right.
    tolerance : float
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

    def __bool__(self) -> bool:
        return self.ok

    def _sheet(self) -> Sheet:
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
        if self.ruin:
            notes.append(
                "Risk of ruin: a law that meets the constraints can reach an outcome with no "
                "stake on it."
            )
        return Sheet("Check passed" if self.ok else "Check FAILED", facts, notes=notes)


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
        ``"auto"`` takes the first that is quick: a conic form up to 25,000 cells.

    Examples
    --------
    >>> problem = kc.catalog.get("die").problem
    >>> kc.check(problem, kc.solve(problem)).ok
    True
    >>> kc.check(problem, kc.dual_function(problem, [0.3]).strategy).diagnosis
    ('unconverged',)
    """
    instance_of(problem, "problem", Problem)
    choice(reference, "reference", ("auto", *CONIC, "certificate"))
    market, tol = problem.market, tolerance(tol, TOLERANCE)
    stakes = Candidate(problem, candidate)
    reference = _reference(problem) if reference == "auto" else reference
    best = solve(problem, reference if reference in CONIC else "auto")
    flow = next(market._layouts(stakes.needs | best.strategy._flow.needs))
    given, cash = stakes.on(flow), _cash_matters(flow)
    counted = _counted(best, flow, cash=cash)

    entries = np.hstack([layer[:, cells.any(axis=0)] for layer, cells in zip(given, counted)])
    sums = entries.sum(axis=0)
    faults = malformed(entries, np.maximum(sums, 1) if market.cash else sums, max(tol, ROUNDING))
    strategy = stakes.sound()
    if cash:
        found, right = (list(map(np.exp, s._log_payouts(flow))) for s in (strategy, best.strategy))
    else:
        found, right = (_as_law(s, flow) for s in (strategy, best.strategy))
    if faults and not cash:
        found = given
    errors = each(
        lambda a, b, cells: np.where(cells, _payout_error(a, b), 0), found, right, counted
    )
    layer = int(np.argmax([layer.max() for layer in errors]))
    x, node = np.unravel_index(np.argmax(errors[layer]), errors[layer].shape)
    error = math.inf if "overflow" in faults else float(errors[layer].max())
    where = flow.describe(layer, int(node)) | {"x": market.outcomes[x]}

    residuals: tuple[float, ...] = ()
    given_up = math.nan
    if not faults:
        residuals = () if cash else _residuals(problem, flow, found)
        given_up = _given_up(best, strategy, flow)
        faults = _diagnosis(best, strategy, error, tol, cash=cash) if error > tol else ()
        if cash and not faults and not _guarded(best, strategy, flow, given_up, tol):
            faults = ("unguarded",)
    return Report(
        not faults, error, where, residuals, given_up, given_up == math.inf, reference, faults, tol
    )


def _reference(problem: Problem) -> str:
    for form, cells in _QUICK_CELLS.items():
        try:
            conic_instance(problem, select(problem, form), cells)
        except (ModelError, TooLargeError):
            continue
        return form
    return "certificate" if problem.market._payoffs is None else select(problem, "auto")


def _cash_matters(flow: Flow) -> bool:
    market = flow.market
    margins = each(lambda log_q, here: (has_margin(log_q) & here).any(), flow.log_q, flow.reachable)
    return market._payoffs is not None or (market.cash and any(margins))


def _counted(best: Solution, flow: Flow, *, cash: bool) -> Field:
    """Mark the cells whose bets are determined: after other histories, many are equally good."""
    if cash:
        used = each(lambda p: p > _SOME_MASS, best.adversary._on(flow, best.adversary._law))
        return each(np.logical_and, used, flow.reach(used))
    used = each(np.isfinite, best.strategy._on(flow, best.strategy._log_stakes))
    return flow.filled(each(lambda here: here[None], flow.reach(used)))


def _as_law(strategy: Strategy, flow: Flow) -> Field:
    """At fair odds cash is the same as a stake on every outcome in proportion to 1/odds."""
    stakes, cash = strategy._on(flow, strategy._log_stakes), strategy._on(flow, strategy._cash)
    return each(lambda s, held, log_q: np.exp(s) + held * np.exp(log_q), stakes, cash, flow.log_q)


def _residuals(problem: Problem, flow: Flow, law: Field) -> tuple[float, ...]:
    moments, _ = problem._features.measure(flow, flow.forward(law))
    miss = np.abs(moments - problem._region.nearest(moments)) / problem._features.norm
    return tuple(float(miss[rows].max()) for rows in problem._rows)


def _given_up(best: Solution, strategy: Strategy, flow: Flow) -> float:
    """Bound the bets' worst case at the best multipliers, and solve for it if that leaves a gap."""
    problem, at_best, lower = best.problem, best.V._function, -math.inf
    if not at_best.instance.proofs:
        lower = guaranteed(Instance.on(problem, flow), strategy._log_payouts(flow), at_best.theta)
    loose = best.certificate.lower - lower > 1e-9 * problem.market._weight
    if lower == -math.inf or (loose and flow.cells * problem._features.size**2 <= _QUICK_WORK):
        with contextlib.suppress(ConvergenceError, TooLargeError):
            lower = max(lower, worst_case(problem, strategy, tol=1e-7).certificate.lower)
            return max(best.certificate.lower - lower, 0.0)
    return max(best.certificate.lower - lower, 0.0) if lower > -math.inf else math.nan


def _guarded(best: Solution, strategy: Strategy, flow: Flow, given_up: float, tol: float) -> bool:
    """Tell whether bets keep the best guarantee, once errors within the tolerance are forgiven.

    Where the worst-case law has no mass many bets are best, so only the guarantee can judge them.
    """
    problem = best.problem
    allowed = tol * problem.market._weight
    if given_up <= allowed:
        return True

    def forgiven(flow: Flow) -> Iterator[Array]:
        for found, right in zip(strategy._log_payouts(flow), best.strategy._log_payouts(flow)):
            near = _payout_error(np.exp(found), np.exp(right)) <= tol
            yield np.where(near, np.maximum(found, right), found)

    least = best.certificate.lower - allowed
    if guaranteed(Instance.on(problem, flow), forgiven(flow), best.V._function.theta) >= least:
        return True
    needs = strategy._flow.needs | best.strategy._flow.needs
    return against(problem, strategy, forgiven, needs, 1e-7).certificate.upper >= least


def _payout_error(found: Array, right: Array) -> Array:
    return np.asarray(np.abs(found - right) / np.maximum(right, 1))


def _diagnosis(
    best: Solution, strategy: Strategy, error: float, tol: float, *, cash: bool
) -> tuple[str, ...]:
    problem = best.problem
    needs = strategy._flow.needs
    process = as_process(problem)
    if process is None or needs.history or needs.previous > problem._needs.previous:
        return ("unknown",)
    flow = layouts.exact(problem.market, problem._needs)
    if best.strategy._flow.needs.history:
        best = solve(problem, "occupancy")
    if cash and any(each(np.any, strategy._cash)):
        return ("unknown",)
    values = best.V._function
    if values.instance.proofs and len(values.instance.log_q) == len(flow):
        # A solver that ran towards the boundary has all but left the unusable cells too.
        process = replace(process, log_prior=np.array(values.instance.log_q).swapaxes(1, 2))
    output, right = (np.array(_as_law(s, flow)).swapaxes(1, 2) for s in (strategy, best.strategy))
    counted = np.array(_counted(best, flow, cash=cash)).max(axis=1)[..., None]
    evidence = Evidence.of(process, output, counted, error, tol)
    return evidence.at_fitted_reward(values.theta, right, cash=cash)
