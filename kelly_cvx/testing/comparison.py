"""Some bets beside the best ones."""

import contextlib
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.audit.certificate import guaranteed
from kelly_cvx.audit.miss import Miss
from kelly_cvx.errors import ConvergenceError, TooLargeError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, Repeated, each
from kelly_cvx.methods.choice import TOL
from kelly_cvx.methods.worst import least_expected, worst_case
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.solution import Solution
from kelly_cvx.results.strategy import Strategy

_QUICK_WORK = 1e8  # cells times components squared, for the worst case of the candidate
_SOME_MASS = (
    1e-6  # below this, a payout hardly matters to the worst-case law, and is not determined
)
_WORST_CASE_TOL = 1e-7


class Comparison:
    """Lays both out on one flow. It compares laws if the bets are laws, and otherwise payouts."""

    def __init__(self, best: Solution, strategy: Strategy, flow: Flow) -> None:
        self.best, self.strategy, self.flow = best, strategy, flow
        self._market = best.problem.compiled.market
        self._instance = best.problem.compiled.on(flow)
        book = self._instance.book
        free_prices = any(each(lambda own, here: own.free_prices @ here, book, flow.reachable))
        self.as_laws = not (free_prices or flow.bounds or best.problem.drawdown)

    @cached_property
    def counted(self) -> Field:
        """The cells whose bets are determined: after other histories, many are equally good."""
        flow = self.flow
        if self.as_laws:
            best_bets = self.best.strategy.compiled.on(flow)
            used = each(lambda bets: (bets.log_stakes > -np.inf) | (bets.cash > 0), best_bets)
            return flow.filled(each(lambda here: here[None], flow.reach(used)))
        law = self.best.adversary.compiled.on(flow)
        used = each(lambda p: p > _SOME_MASS, law)
        reached = flow.reach(used)
        if flow.bounds:  # the adversary may also steer away from a node
            reached = [nodes > _SOME_MASS for nodes in flow.forward(law).nodes]
        return each(np.logical_and, used, reached)

    def law_of(self, strategy: Strategy) -> Field:
        """Read a strategy as a law."""
        bets = strategy.compiled.on(self.flow)
        return each(lambda book, placed: book.as_law(placed), self._instance.book, bets)

    def _log_payouts(self, strategy: Strategy, flow: Flow) -> Iterator[Array]:
        return strategy.compiled.log_payouts(self._market, flow)

    def _compared(self, strategy: Strategy) -> Field:
        if self.as_laws:
            return self.law_of(strategy)
        return list(map(np.exp, self._log_payouts(strategy, self.flow)))

    def largest_error(self, found: Field | None = None) -> tuple[float, dict[str, Any]]:
        """Give the largest error of the bets, or of some raw stakes, and say where it is."""
        found = found or self._compared(self.strategy)
        errors = each(_error, found, self._compared(self.best.strategy))
        errors = each(np.where, self.counted, errors, Repeated([0.0] * len(errors)))
        layer = int(np.argmax([cells.max() for cells in errors]))
        x, node = np.unravel_index(np.argmax(errors[layer]), errors[layer].shape)
        where = self.flow.describe(layer, int(node)) | {"x": self._market.axes.outcomes.names[x]}
        return float(errors[layer].max()), where

    def residuals(self) -> tuple[float, ...]:
        """Give how far the bets miss each constraint, if they are a law."""
        if not self.as_laws:
            return ()
        mass = self.flow.forward(self.law_of(self.strategy))
        moments, _ = self._instance.features.measure(self.flow, mass)
        residuals = Miss.of(self._instance, moments).residuals
        return tuple(float(residuals[rows].max()) for rows in self.best.problem.compiled.rows)

    def growth_given_up(self) -> float:
        """Bound the bets' worst case at the best multipliers, and solve for it if that is loose."""
        best, instance = self.best.certificate.lower, self._instance
        at_best, lower = self.best.V.compiled, -math.inf
        if not at_best.instance.proofs:
            paid = self._log_payouts(self.strategy, self.flow)
            lower = guaranteed(instance, paid, at_best.theta).value
        loose = best - lower > TOL * instance.weight
        quick = self.flow.cells * instance.features.size**2 <= _QUICK_WORK
        if lower == -math.inf or (loose and quick):
            with contextlib.suppress(ConvergenceError, TooLargeError):
                worst = worst_case(self.best.problem, self.strategy, tol=_WORST_CASE_TOL)
                return max(best - max(lower, worst.certificate.lower), 0.0)
        return max(best - lower, 0.0) if lower > -math.inf else math.nan

    def keeps_guarantee(self, given_up: float, tol: float) -> bool:
        """Tell whether the bets keep the best guarantee, once errors within ``tol`` are forgiven.

        Where the worst-case law has no mass many bets are best, and only this can judge them.
        """
        allowed = tol * self._instance.weight
        if given_up <= allowed:
            return True

        def forgiven(flow: Flow) -> Iterator[Array]:
            for found, right in zip(
                *(self._log_payouts(s, flow) for s in (self.strategy, self.best.strategy))
            ):
                near = _error(np.exp(found), np.exp(right)) <= tol
                yield np.where(near, np.maximum(found, right), found)

        least = self.best.certificate.lower - allowed
        theta = self.best.V.compiled.theta
        if guaranteed(self._instance, forgiven(self.flow), theta).value >= least:
            return True
        worst = least_expected(self.best.problem, forgiven, self.flow.depends, _WORST_CASE_TOL)
        return worst.certificate.upper >= least


def _error(found: Array, right: Array) -> Array:
    """Give the difference, relative above one."""
    return np.asarray(np.abs(found - right) / np.maximum(right, 1))
