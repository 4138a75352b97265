"""Newton's method on the optimality conditions of the conic program, in log space.

An interior-point solver's error in a bet grows as its history gets rarer, because the objective
hardly sees it. The conditions below are stated per history, so every bet is equally exact:

    log bet = log q + F θ + discount * (ahead @ V) - V      stationarity, for every cell
    logsumexp(log bet) = 0                                  the flow row of every node

V holds the flow rows' multipliers divided by the weight of their history. All of V is corrected
at once by a sparse LU of I - discount * P, and θ by the Schur complement of that system. Where
cash or a payoff matrix adds rows of its own, a node's conditions are those of ``portfolio``.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import splu
from scipy.special import logsumexp

from kelly_cvx.ascent.game import Answer, Point, audited
from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array, log
from kelly_cvx.model.flow import Sweep, gram, has_margin
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.stack import Stack, select
from kelly_cvx.model.strategy import Strategy
from kelly_cvx.primal import portfolio

_SKETCH_ENTRIES = 30_000_000


class Polish:
    """The optimality conditions of one program, as a game for the ascent."""

    def __init__(self, instance: Instance, stack: Stack, bonus: Array | float = 0.0) -> None:
        self.stack, self.market = stack, instance.flow.market
        self.bonus = bonus  # a fixed reward for each cell, beside F θ
        self.features = instance.features.matrix(instance.flow)
        self.ahead = self.market.discount * stack.ahead
        self.values = np.zeros(stack.nodes)

    def holding(self, log_q: Array) -> Array:
        """Mark the nodes in which the bet is more than a law over the outcomes."""
        return (has_margin(log_q) & self.market.cash) | (self.market._payoffs is not None)

    def payoffs(self, nodes: Array) -> Array:
        """Give some nodes' payoff matrices, as (nodes, outcomes, assets), with cash last."""
        flow = self.stack.flow
        if self.market._payoffs is not None:
            matrices = self.stack.join(flow.payoffs)[:, nodes].transpose(1, 0, 2)
        else:
            log_q = self.stack.join(flow.log_q)[:, nodes].T
            odds = np.where(log_q > -np.inf, np.exp(-log_q), 0.0)
            matrices = odds[..., None] * np.eye(self.stack.outcomes)
        return portfolio.with_cash(matrices, self.market.cash)

    def kinked(self, instance: Instance) -> bool:
        """Tell whether any node has rows for cash or assets."""
        return bool(self.holding(self.stack.join(instance.log_q)).any())

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> "Conditions":
        """Meet every condition but the constraints themselves."""
        return Conditions(self, instance, theta, smoothing)

    def bets(self, instance: Instance, theta: Array, point: Point) -> tuple[Sweep, Strategy]:
        """Give the values and the bets at some multipliers, without smoothing."""
        exact = self.evaluate(instance, theta, 0.0) if self.kinked(instance) else point
        assert isinstance(exact, Conditions)
        log_stakes = np.zeros((len(self.market.assets), self.stack.nodes))
        cash = np.zeros(self.stack.nodes)
        if self.market._payoffs is None:
            log_stakes[:] = exact.log_law
        if exact.portfolios is not None:
            possible = -np.inf < exact.log_q[:, exact.held].T
            stakes = exact.portfolios.holdings(possible, self.market.cash)
            log_stakes[:, exact.held] = log(stakes[:, : len(log_stakes)].T)
            cash[exact.held] = stakes[:, len(log_stakes) :].sum(axis=1)
        return exact.sweep, Strategy(
            instance.flow, self.stack.split(log_stakes), self.stack.split(cash)
        )

    def conclude(self, instance: Instance, theta: Array, point: Point) -> Answer:
        """Audit the bets at ``theta`` against the point's law."""
        assert isinstance(point, Conditions)
        sweep, strategy = self.bets(instance, theta, point)
        return audited(
            instance, theta, sweep, strategy, point.law, self.stack.split(point.log_prices)
        )


class Conditions:
    """The law, the values and the mass that are optimal at fixed multipliers."""

    def __init__(self, polish: Polish, instance: Instance, theta: Array, smoothing: float) -> None:
        stack, self.polish, self.theta = polish.stack, polish, theta
        self.log_q = stack.join(instance.log_q)
        self.held, self.power = polish.holding(self.log_q), 1 / (1 + smoothing)
        self.payoffs = polish.payoffs(self.held) if self.held.any() else None
        self.portfolios: portfolio.Portfolios | None = None
        reward, values, before = polish.features @ theta + polish.bonus, polish.values, np.inf
        for _ in range(len(stack.flow) + 100):
            residual = self._meet_flow_rows(reward + polish.ahead @ values) - values
            self.lu = self._factor()
            error = np.abs(residual).max() / (1 + np.abs(values).max())
            values = values + self.lu.solve(residual)
            if error < 1e-15 or 1e-12 > error > before / 4 or not polish.ahead.nnz:
                break
            before = error
        polish.values = values
        self.law = stack.split(self.table)
        self.mass = self.lu.solve(stack.initial, trans="T")
        cells = (self.table * self.mass).ravel()
        self.moments, self.magnitudes = polish.features.T @ cells, abs(polish.features).T @ cells
        levels = [0.0] * len(stack.flow)
        self.sweep = Sweep(stack.split(values), levels, self.law, float(stack.initial @ values))

    def _meet_flow_rows(self, q_values: Array) -> Array:
        """Set each node's law from its Q, and give the V at which that law sums to one."""
        q_values = q_values.reshape(self.log_q.shape)
        scores, self.log_prices = self.log_q + q_values, self.log_q.copy()
        if self.payoffs is not None:
            held, power, prior = self.held, self.power, self.log_q[:, self.held]
            worth = power * q_values[:, held] + (1 - power) * np.maximum(prior, -1e300)
            worth = np.where(prior > -np.inf, worth, -np.inf)
            self.portfolios = portfolio.optimise(self.payoffs, worth.T, power)
            self.log_prices[:, held] = self.portfolios.log_prices.T
            scores[:, held] = worth + power * self.log_prices[:, held]
        top = scores.max(axis=0)
        total = logsumexp(scores - top, axis=0)
        self.log_law = scores - top - total
        self.table = np.exp(self.log_law)
        return np.asarray((top + total) / np.where(self.held, self.power, 1.0))

    def _factor(self) -> Any:
        stack, owner = self.polish.stack, self.polish.stack.owner
        mix = sparse.csr_array((self.table.ravel()[owner.indices], owner.indices, owner.indptr))
        system = sparse.eye_array(stack.nodes) - mix @ self.polish.ahead
        # A finite horizon is triangular as it stands; no pivoting keeps tiny masses exact.
        order = "NATURAL" if len(stack.flow) > 1 else "MMD_AT_PLUS_A"
        return splu(system.tocsc(), permc_spec=order, diag_pivot_thresh=0.0)

    def sketch(self, rows: Array) -> Array | None:
        """Give the exact complement, which one factorisation makes cheap, if it fits in memory."""
        if self.table.size * len(rows) > _SKETCH_ENTRIES or len(rows) ** 2 > _SKETCH_ENTRIES / 10:
            return None
        return self.curvature(select(rows, len(self.theta)).T.toarray())

    def curvature(self, directions: Array) -> Array:
        """Give the Schur complement of the conditions onto the multipliers."""
        shape = (*self.table.shape, -1)
        reward = (self.polish.features @ directions).reshape(shape)
        values = self.lu.solve(np.einsum("xs,xsk->sk", self.table, reward))
        change = reward + (self.polish.ahead @ values).reshape(shape) - values
        mass = np.maximum(self.mass, 0.0)
        hessian = gram(self.table * mass * np.where(self.held, self.power, 1.0), change)
        if (held := self.portfolios) is not None:
            weights = mass[self.held] * self.power**2 / (held.marginal * held.prices).sum(axis=1)
            worth = held.marginal[..., None] * change[:, self.held].transpose(1, 0, 2)
            hessian += held.response(weights, worth)
        return hessian
