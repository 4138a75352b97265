"""Newton's method on the optimality conditions of the conic program, in log space.

An interior-point solver's error in a bet grows as its history gets rarer, because the objective
hardly sees it. The conditions below are stated per history, so every bet is equally exact:

    log bet = log P_odds + F θ + discount * (ahead @ V) - V      stationarity, for every cell
    logsumexp(log bet) = 0                                       the balance of every node

V holds the balances' multipliers divided by the weight of their history. All of V is corrected at
once by a sparse LU of I - discount * P, and θ by the Schur complement of that system. Where the
adversary picks the prices, a node's conditions are solved from its payoff matrix, and never by the
formula that the dual uses.
"""

import math
from typing import Literal

import numpy as np
from scipy.sparse.linalg import SuperLU, splu
from scipy.special import logsumexp

from kelly_cvx.ascent.cost import MOST_DENSE_ROWS
from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.books.book import Bets, Book
from kelly_cvx.flow.flow import mean_over_x
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import gram
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal.cells import Cells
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
        self.ahead = cells.discount * cells.stack.ahead
        self.V = np.zeros(cells.stack.nodes)
        """The last values found, from which the next search starts."""
        self._books: dict[Instance, Book] = {}

    def book(self, instance: Instance) -> Book:
        """Give the book of all the nodes."""
        if instance not in self._books:
            self._books[instance] = instance.offer.stacked(self.stack, instance.log_p_odds)
        return self._books[instance]

    def kinked(self, instance: Instance) -> bool:
        """Tell whether the adversary picks the prices anywhere."""
        return self.book(instance).kinked

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> "Conditions":
        """Meet every condition but the knowledge itself."""
        return Conditions(self, self.book(instance), theta, smoothing)

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Answer:
        """Audit the unsmoothed bets at ``theta`` against a law and the last prices."""
        assert isinstance(last, Conditions)
        exact = self.evaluate(instance, theta, 0.0) if self.kinked(instance) else last
        return Answer.audit(instance, theta, exact.sweep, exact.bets(), law, last.log_prices)


class Conditions:
    """The law, the values and the mass that are optimal at fixed multipliers."""

    drift = 0.0

    def __init__(self, polish: Polish, book: Book, theta: Array, smoothing: float) -> None:
        stack = polish.stack
        self._polish, self._book, self.theta = polish, book, theta
        self._free = np.flatnonzero(book.free_prices)
        self._payoffs = book.at(self._free).as_payoffs()
        reward, V = polish.features @ theta + polish.bonus, polish.V
        error_before = np.inf
        for _ in range(len(stack.flow) + _SPARE_STEPS):
            Q = (reward + polish.ahead @ V).reshape(book.log_p_odds.shape)
            imbalance = self._balance(Q, smoothing) - V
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
        self.law = stack.split(self._law)
        self._mass = self._lu.solve(stack.initial, trans="T")  # type: ignore[call-overload]  # not in the stubs
        cells = (self._law * self._mass).ravel()
        self.moments = polish.features.T @ cells
        self.magnitudes = abs(polish.features).T @ cells

    def _balance(self, Q: Array, smoothing: float) -> Array:
        """Set each node's law from its Q, and give the V at which that law sums to one."""
        scores = self._book.log_p_odds + Q
        top = scores.max(axis=0)
        log_total = logsumexp(scores - top, axis=0)
        self._log_law = scores - top - log_total
        self._law, V = np.exp(self._log_law), top + log_total
        if len(self._free):
            self._free_Q = Q[:, self._free]
            V[self._free], self._reply = self._payoffs.backup(self._free_Q.copy(), smoothing)
            self._law[:, self._free] = self._reply.law
        return np.asarray(V)

    def _factor(self) -> "SuperLU[np.float64]":
        stack, owner = self._polish.stack, self._polish.stack.owner
        mixture = sparse.csr_array((self._law.ravel()[owner.indices], owner.indices, owner.indptr))
        system = sparse.eye_array(stack.nodes, format="csr") - stack.flow.survival * (
            mixture @ self._polish.ahead
        )
        # A finite horizon is triangular as it stands; no pivoting keeps tiny masses exact.
        order: Literal["NATURAL", "MMD_AT_PLUS_A"] = (
            "MMD_AT_PLUS_A" if stack.flow.repeats else "NATURAL"
        )
        return splu(system.tocsc(), permc_spec=order, diag_pivot_thresh=0.0)

    @property
    def log_prices(self) -> Field:
        """The adversary's prices."""
        log_prices = self._book.log_p_odds.copy()
        if len(self._free):
            log_prices[:, self._free] = self._reply.log_prices
        return self._polish.stack.split(log_prices)

    def bets(self) -> list[Bets]:
        """Give the best bets at these multipliers, if there was no smoothing."""
        stack = self._polish.stack
        log_stakes, cash = self._log_law.copy(), np.zeros(stack.nodes)
        if len(self._free) == stack.nodes:
            log_stakes, cash = self._payoffs.bets(lambda: self._free_Q, self._reply)
        elif len(self._free):
            placed = self._payoffs.bets(lambda: self._free_Q, self._reply)
            log_stakes[:, self._free], cash[self._free] = placed
        return list(map(Bets, stack.split(log_stakes), stack.split(cash)))

    def sketch(self, rows: Array) -> Array | None:
        """Give the exact complement, which one factorisation makes cheap, if it fits in memory."""
        if self._law.size * len(rows) > _SKETCH_ENTRIES or len(rows) > MOST_DENSE_ROWS:
            return None
        return self.curvature(picking(rows, len(self.theta)).T.toarray())

    def curvature(self, directions: Array) -> Array:
        """Give the Schur complement of the conditions onto the multipliers."""
        polish, shape = self._polish, (*self._law.shape, -1)
        reward = (polish.features @ directions).reshape(shape)
        V = self._lu.solve(mean_over_x(self._law, reward))
        advantage = reward + (polish.ahead @ V).reshape(shape) - V
        mass = np.maximum(self._mass, 0.0)
        hessian = gram(self._law * (mass * ~self._book.free_prices), advantage)
        if len(self._free):
            hessian += self._reply.curvature(mass[self._free], advantage[:, self._free])
        return hessian
