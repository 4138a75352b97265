"""Newton's method on the optimality conditions of the conic program, in log space.

An interior-point solver's error in a bet grows as its history gets rarer, because the objective
hardly sees it. The conditions below are stated per history, so every bet is equally exact:

    log bet = log P_odds + F θ + discount * (ahead @ V) - V      stationarity, for every cell
    logsumexp(log bet) = 0                                       the balance of every node

V holds the balances' multipliers divided by the weight of their history. All of V is corrected at
once by a sparse LU of I - discount * P, and θ by the Schur complement of that system.
"""

import itertools
import math
from typing import Literal

import numpy as np
from scipy.sparse.linalg import SuperLU, splu

from kelly_cvx.ascent.cost import MOST_DENSE_ROWS
from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.books.book import Bets
from kelly_cvx.flow.flow import mean_over_x
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.steering import Steering
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.penalised import Penalised, PenalisedReply
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import GramSum
from kelly_cvx.numerics.matrices import Sparse, picking
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.nodes import Nodes
from kelly_cvx.results.answer import Answer

_SKETCH_ENTRIES = 30_000_000  # cells times rows
_SPARE_STEPS = 100  # beyond one a layer, which would settle a finite horizon from any start
_ROUNDING = 1e-15
_NEAR = 1e-12  # below this, an error that has stopped falling fast is rounding too


class Polish:
    """The optimality conditions of one program, as an objective for the optimiser."""

    def __init__(self, cells: Cells, bonus: Array | float = 0.0) -> None:
        self.stack, self.features = cells.stack, cells.features
        self.bonus = bonus
        """A fixed reward for each cell, beside F θ."""
        self.V = np.zeros(cells.stack.nodes)
        """The last values found, from which the next search starts."""
        self.ahead = cells.discount * cells.stack.ahead
        self._nodes: dict[Instance, Nodes] = {}
        yardsticks = cells.instance.features.yardsticks
        self.deviation_rows = list(yardsticks)
        self._deviations = [yardstick.stacked(self.stack) for yardstick in yardsticks.values()]

    def kinked(self, instance: Instance) -> bool:
        """Tell whether the backup has kinks."""
        return instance.kinked

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> "Conditions":
        """Meet every condition but the knowledge itself."""
        if instance not in self._nodes:
            self._nodes[instance] = Nodes(instance.offer.stacked(self.stack, instance.log_p_odds))
        nodes: Nodes | Penalised = self._nodes[instance]
        if self._deviations:
            weights = instance.weights(theta)
            nodes = Penalised(self._nodes[instance], self._deviations, weights, instance.pinned)
        return Conditions(self, nodes, theta, smoothing)

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Answer:
        """Audit the unsmoothed bets at ``theta`` against a law and the last prices."""
        assert isinstance(last, Conditions)
        exact = self.evaluate(instance, theta, 0.0) if self.kinked(instance) else last
        return Answer.audit(instance, theta, exact.sweep, exact.bets(), law, last.log_prices)


class Conditions:
    """The law, the values and the mass that are optimal at fixed multipliers."""

    drift = 0.0

    def __init__(
        self, polish: Polish, nodes: Nodes | Penalised, theta: Array, smoothing: float
    ) -> None:
        stack, self._polish, self._nodes, self.theta = polish.stack, polish, nodes, theta
        reward = (polish.features @ theta + polish.bonus).reshape(stack.outcomes, stack.nodes)
        V, error_before = polish.V, np.inf
        for _ in range(len(stack.flow) + _SPARE_STEPS):
            self._Q = reward + self._expect_next(V, smoothing)
            balanced, self._reply = nodes.backup(self._Q, smoothing)
            imbalance = balanced - V
            self._lu = self._factor()
            error = np.abs(imbalance).max() / (1 + np.abs(V).max())
            step = self._lu.solve(imbalance)
            if gain := stack.flow.unbounded_gain(self._lu.solve, imbalance, step):
                self.drift, V = gain, polish.V
                break
            V = V + step
            if error < _ROUNDING or _NEAR > error > error_before / 4 or not polish.ahead.nnz:
                break
            error_before = error
        polish.V = V
        self.sweep = Sweep.of(stack.flow.initial, stack.split(V))
        self.total = math.inf if self.drift else self.sweep.total
        self.law = stack.steered(self._reply.law, self._move)
        self._mass = self._lu.solve(stack.initial, trans="T")  # type: ignore[call-overload]  # not in the stubs
        cells = (self._reply.law * self._mass).ravel()
        self.moments = polish.features.T @ cells
        self.magnitudes = abs(polish.features).T @ cells
        if isinstance(self._reply, PenalisedReply):
            rows = polish.deviation_rows
            self.moments[rows] = self.magnitudes[rows] = self._reply.amounts() @ self._mass

    def _expect_next(self, V: Array, smoothing: float) -> Array:
        """Give discount * E[V] after each cell, and keep the matrix that takes it."""
        stack, discount = self._polish.stack, self._polish.stack.flow.discount
        self._move: Steering | None = None
        self._ahead: Sparse = self._polish.ahead
        if stack.bounds is None:
            return np.asarray(self._ahead @ V).reshape(stack.outcomes, stack.nodes)
        expected, self._move = stack.bounds.steer(discount * V, smoothing)
        self._ahead = sparse.csr_array(self._move.explicit.multiply(discount))
        return expected

    def _factor(self) -> "SuperLU[np.float64]":
        stack, owner, law = self._polish.stack, self._polish.stack.owner, self._reply.law
        mixture = sparse.csr_array((law.ravel()[owner.indices], owner.indices, owner.indptr))
        chain: Sparse = mixture @ self._ahead
        system = sparse.eye_array(stack.nodes, format="csr") - stack.flow.survival * chain
        # A finite horizon is triangular as it stands; no pivoting keeps tiny masses exact.
        order: Literal["NATURAL", "MMD_AT_PLUS_A"] = (
            "MMD_AT_PLUS_A" if stack.flow.repeats else "NATURAL"
        )
        return splu(system.tocsc(), permc_spec=order, diag_pivot_thresh=0.0)

    @property
    def log_prices(self) -> Field:
        """The adversary's prices."""
        return self._polish.stack.split(self._reply.log_prices)

    def bets(self) -> list[Bets]:
        """Give the best bets at these multipliers, if there was no smoothing."""
        bets, starts = self._nodes.bets(lambda: self._Q, self._reply), self._polish.stack.starts
        return [bets.at(slice(*ends)) for ends in itertools.pairwise(starts)]

    def sketch(self, rows: Array) -> Array | None:
        """Give the exact complement, which one factorisation makes cheap, if it fits in memory."""
        if self._Q.size * len(rows) > _SKETCH_ENTRIES or len(rows) > MOST_DENSE_ROWS:
            return None
        return self.curvature(picking(rows, len(self.theta)).T.toarray())

    def curvature(self, directions: Array) -> Array:
        """Give the Schur complement of the conditions onto the multipliers."""
        polish, reply, shape = self._polish, self._reply, (*self._Q.shape, -1)
        reward = (polish.features @ directions).reshape(shape)
        if isinstance(reply, PenalisedReply):
            reward = reward + reply.reward(directions[polish.deviation_rows])
            reply = reply.along(directions[polish.deviation_rows])
        V = self._lu.solve(mean_over_x(reply.law, reward))
        mass = np.maximum(self._mass, 0.0)
        hessian = GramSum(directions.shape[1])
        reply.add_curvature(hessian, mass, reward + (self._ahead @ V).reshape(shape) - V)
        if self._move is not None:
            self._move.add_curvature(hessian, mass * reply.law, polish.stack.flow.discount * V)
        return hessian.total()
