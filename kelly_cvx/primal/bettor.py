"""The bettor's side of the game as a CVXPY program, in which the stakes are the variables.

    maximise   σ(θ) - E[V_0]
    subject to V(s) >= θ·f(s, x) + discount * E[V(s') | s, x] - log payout(s, x)     in every cell

Its value is that of Equation 12, and its multipliers are the worst law. For one round it is the
program of Sun and Boyd.
"""

import math
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.audit.miss import Miss
from kelly_cvx.books.book import Bets
from kelly_cvx.books.drawdown import Drawdown
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal import conic, verify
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.conic import SolverReport
from kelly_cvx.primal.expressions import times
from kelly_cvx.primal.guarantee import Guarantee

_SOLVERS_DUST = 1e-9  # of a payout: a conic solver keeps about this far from every limit
_NO_COST = 1e-7  # a conic solver's multiplier for a slack constraint is below this
_RISK_MARGIN = 1e-8  # kept in hand where stakes that are a little too risky cannot be scaled down


class BettorProgram:
    """``stakes`` is (nodes, assets), over the nodes that can be reached."""

    def __init__(self, instance: Instance, drawdown: Drawdown | None) -> None:
        cells = self.cells = Cells(instance)
        book = self.book = instance.offer.limited_stack(cells.stack, instance.log_p_odds).at(
            cells.nodes
        )
        _, nodes, assets = book.returns.shape
        self.stakes = cp.Variable((nodes, assets), name="stakes")
        self.risk_margin = _RISK_MARGIN * (not book.may_abstain)
        rows, self._solvent = self.allowed(self.stakes)
        self._drawdown, payouts = drawdown, 1 + self.gains(self.stakes, cells.usable)
        if drawdown is None:
            self.loss = Guarantee(cells, -cp.log(payouts))
        else:
            # Each of the two takes its own copy of the payouts, so that each has its own prices.
            for_growth, for_risk = cp.Variable(cells.count), cp.Variable(cells.count)
            self._paid = [for_growth <= payouts, for_risk <= payouts]
            self.loss = Guarantee(cells, -cp.log(for_growth))
            self._risk = Guarantee(cells, cp.exp(-drawdown.exponent * cp.log(for_risk)))
            self._safe = self._risk.most <= 1 - self.risk_margin
            rows += [*self._paid, *self._risk.constraints, self._safe]
        self.problem = cp.Problem(cp.Maximize(-self.loss.most), [*self.loss.constraints, *rows])

    def allowed(self, stakes: cp.Expression) -> tuple[list[cp.Constraint], cp.Constraint | None]:
        """Give the limits on some stakes and, among them, any that only rules out a debt."""
        book, limits, nodes = self.book, self.book.limits, stakes.shape[0]
        rows = [stakes >= np.tile(limits.lower, (nodes, 1))]
        if (capped := limits.upper < limits.gross).any():
            rows.append(stakes[:, capped] <= np.tile(limits.upper[capped], (nodes, 1)))
        if (short := (limits.lower < 0).any()) or limits.cash:
            rows.append(cp.sum(cp.abs(stakes) if short else stakes, axis=1) <= limits.gross)
        if not limits.cash:
            rows.append(cp.sum(stakes, axis=1) == 1)
        elif book.withdrawn.any():
            rows.append(stakes[book.withdrawn.T] == 0)
        if not (ruled_out := book.possible & ~self.cells.usable).any():
            return rows, None
        solvent = 1 + self.gains(stakes, ruled_out) >= 0
        return [*rows, solvent], solvent

    def gains(self, stakes: cp.Expression, marked: Array) -> cp.Expression:
        """Give Σ stake * (return - 1) in some cells."""
        net, assets = self.book.returns[marked] - 1, stakes.shape[1]
        columns = np.nonzero(marked)[1][:, None] * assets + np.arange(assets)
        entries = net.ravel(), columns.ravel(), np.arange(0, net.size + 1, assets)
        by_stake = sparse.csr_array(entries, (len(net), stakes.size))
        return times(by_stake, cp.vec(stakes, order="C"))

    def table(self, layer: int) -> cp.Expression:
        """Give a round's stakes as a full table, zero where nothing can occur."""
        stack, nodes = self.cells.stack, self.cells.nodes
        shape, places = stack.flow.node_axes(layer)
        own = np.flatnonzero((stack.starts[layer] <= nodes) & (nodes < stack.starts[layer + 1]))
        scatter = picking(places[nodes[own] - stack.starts[layer]], math.prod(shape)).T
        flat = times(scatter @ picking(own, len(nodes)), self.stakes)
        return cp.reshape(flat, (*shape, self.stakes.shape[1]), order="C")

    def run(self, extra: Sequence[cp.Constraint], solver: Any, *, tight: bool) -> SolverReport:
        """Run a conic solver."""
        problem = cp.Problem(cp.Minimize(self.loss.most), [*self.problem.constraints, *extra])
        said = conic.run(problem, solver, tight=tight)
        return said._replace(value=None if said.value is None else -said.value)

    def violation(self, bets: list[Bets], extra: Sequence[cp.Constraint]) -> float:
        """Give how far some bets miss some constraints, which must be on the stakes alone."""
        stakes = self.cells.stack.join([own.stakes for own in bets])
        self.stakes.value = stakes[:, self.cells.nodes].T
        return max((float(verify.violation(row).max()) for row in extra), default=0.0)

    def bets(self, solved: Array, elsewhere: list[Bets], *, unhedged: bool) -> list[Bets]:
        """Move a solver's stakes onto the limits. Other nodes keep those ``elsewhere``."""
        stack, limits, stakes = self.cells.stack, self.book.limits, solved.T
        if unhedged:
            stakes = self.book.unhedged(stakes, limits.forced[:, None])
        found = self.book.tidied(stakes, self.cells.usable, _SOLVERS_DUST)
        stakes = stack.join([own.stakes for own in elsewhere])
        cash = stack.join([own.cash for own in elsewhere])
        stakes[:, self.cells.nodes] = found.stakes
        cash[self.cells.nodes] = found.cash
        return list(map(Bets.of, stack.split(stakes), stack.split(cash)))

    @property
    def drawdown_binds(self) -> bool:
        """Whether the solver found a drawdown limit to cost anything."""
        return self._drawdown is not None and bool(self._safe.dual_value > _NO_COST)

    def multipliers(self) -> Array:
        """Give d growth / d bound for each row, which counts its effect on the drawdown too."""
        return combined_multipliers(self.cells, self.loss, self._risk, self._safe)

    def upper(self) -> tuple[float, float]:
        """Bound the growth under the drawdown limit by the solver's two laws. Give their residual.

        For allowed laws p and p', and κ >= 0, it is at most κ + max E_p[log w] - κ E_p'[w^-λ].
        """
        cells, instance, stack = self.cells, self.cells.instance, self.cells.stack
        assert self._drawdown is not None
        multiplier = max(float(self._safe.dual_value), TINY)
        terms, worth, residual = [], 0.0, 0.0
        for weight, guarantee, paid in zip((1.0, multiplier), (self.loss, self._risk), self._paid):
            mass = instance.flow.forward(stack.law(cells.padded(guarantee.mass())))
            miss = Miss.of(instance, instance.features.measure(instance.flow, mass)[0])
            worth += weight * miss.worth(guarantee.theta())
            residual = max(residual, min(weight, 1.0) * miss.residual)
            prices = np.zeros(cells.usable.shape)
            prices[cells.usable] = np.maximum(paid.dual_value, 0.0)
            terms.append((weight * mass.cells(0)[:, cells.nodes], prices))
        if self._solvent is not None:
            (_, prices), ruled_out = terms[0], self.book.possible & ~cells.usable
            prices[ruled_out] = np.maximum(self._solvent.dual_value, 0)
        best = float(self._drawdown.best_possible(self.book, *terms).sum())
        return multiplier + best + worth, residual


def combined_multipliers(
    cells: Cells, loss: Guarantee, risk: Guarantee, safe: cp.Constraint
) -> Array:
    """Add the multipliers of the worst growth to those of the worst risk, at the risk's price."""
    theta = loss.theta() + float(safe.dual_value) * risk.theta()
    return cells.knowledge.admissible(np.where(np.abs(theta) > _NO_COST, theta, 0.0))
