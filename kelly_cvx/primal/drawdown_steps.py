"""Refine stakes under a drawdown limit, by sequential quadratic programming.

A stake of 1e-4 grows by about 1e-8, which a conic solver can hardly tell from nothing, and its
exponential cones cannot be rescaled. So write each payout as w (1 + u), about the last stakes:

    -log(w (1 + u))  ≈  -log w - u + u² / 2
    (w (1 + u))^-λ   ≈  w^-λ (1 - λ u + λ (λ + 1) u² / 2)

With these losses the bettor's program is quadratic, and can be divided by the size of the payouts.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from kelly_cvx.books.book import Bets
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.primal import conic
from kelly_cvx.primal.bettor import BettorProgram, combined_multipliers
from kelly_cvx.primal.expressions import evaluated
from kelly_cvx.primal.guarantee import Guarantee

_MAX_STEPS = 3
_CONVERGED = 1e-5  # a step this small against the payouts leaves an error of about its square


class Refined(NamedTuple):
    """Stakes as (nodes, assets), and d growth / d bound for each row."""

    stakes: Array
    theta: Array


def refined(program: BettorProgram, exponent: float, size: float, solver: Any) -> Refined | None:
    """Go on from the solver's stakes. ``size`` is about the largest log payout."""
    cells, found = program.cells, None
    stakes = evaluated(program.stakes)
    for _ in range(_MAX_STEPS):
        payouts = program.book.payouts(Bets.of(stakes.T))[cells.usable]
        if not payouts.min() > 0:
            break
        step = cp.Variable(stakes.shape)  # in units of the size, as are u and both losses
        u = cp.multiply(1 / payouts, program.gains(step, cells.usable))
        half_square = size * cp.square(u) / 2
        loss = Guarantee(cells, -np.log(payouts) / size - u + half_square)
        change = exponent * ((exponent + 1) * half_square - u)
        risk_less_one = np.expm1(-exponent * np.log(payouts)) / size
        risk = Guarantee(cells, risk_less_one + cp.multiply(payouts**-exponent, change))
        safe = risk.most <= -program.risk_margin
        allowed, _ = program.allowed(stakes + size * step)
        rows = [*loss.constraints, *risk.constraints, safe, *allowed]
        if conic.run(cp.Problem(cp.Minimize(loss.most), rows), solver, tight=True).value is None:
            break
        stakes = stakes + size * evaluated(step)
        found = Refined(stakes, size * combined_multipliers(cells, loss, risk, safe))
        if np.abs(evaluated(u)).max() <= _CONVERGED:
            break
    return found
