"""The two convex programs, in CVXPY.

Variables are flat vectors over the cells that can occur, and sums are sparse matrices: summing
an n-dimensional variable over an axis broadcasts wrongly, and silently, when two axes have one
length, and scalar atoms in Python loops take a thousand times longer to build.
"""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array, Matrix
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.stack import Stack, select
from kelly_cvx.model.tree import Tree
from kelly_cvx.primal.polish import Polish


@dataclass(frozen=True, eq=False)
class Form:
    """A program before the problem's constraints are added."""

    variable: Any
    divergence: Any
    flow: list[Any]
    weight: Array
    """Turns the variable into each cell's discounted probability."""
    reference: Any
    """What multiplies 1/odds in each cell's divergence. With cash or assets, a variable."""


def equation_12(cells: "Cells") -> Form:
    """Minimise D(P(X‖Y) ‖ P_odds(X‖Y)) over the causally conditioned tables.

    ``p`` holds every round's table P(x^t‖y^t), one entry for each history and outcome.
    """
    tree, market = cells.stack.flow, cells.stack.flow.market
    assert isinstance(tree, Tree)
    signals = cells.of_nodes([level.weight for level in tree.levels])  # P(y^t‖x^{t-1})
    weight = signals * cells.of_nodes(list(map(np.full, tree.sizes, tree.weights)))

    p = cp.Variable(cells.count, name="P")
    # Summing a table over its last outcome gives the table before it, whatever the last signal.
    before = (cells.inflow != 0) @ p + (cells.initial > 0)
    causal = [cells.sum_over_x @ p == before]

    if market.discount == 1 and not cells.holding:
        last = np.flatnonzero(cells.round == len(tree) - 1)
        log_p_odds = cells.along_paths(cells.log_q)[last]  # log P_odds(x^T‖y^T)
        typical = float(len(market.outcomes)) ** -len(tree)
        divergence = signals[last] @ relative_entropy(
            p[last], log_p_odds - np.log(typical), typical
        )
        return Form(p, divergence, causal, weight, typical)
    # With a discount or cash, the same divergence is summed round by round (the chain rule).
    reference, limits = cells.reference(before)
    divergence = weight @ relative_entropy(p, cells.log_q, reference)
    return Form(p, divergence, causal + limits, weight, reference)


def occupancy(cells: "Cells") -> Form:
    """Minimise the same divergence over the discounted mass of each state and outcome."""
    mass = cp.Variable(cells.count, name="mass")
    states = cells.sum_over_x @ mass
    balance = [states == cells.initial + cells.stack.flow.market.discount * (cells.inflow @ mass)]
    reference, limits = cells.reference(states)
    divergence = cp.sum(relative_entropy(mass, cells.log_q, reference))
    return Form(mass, divergence, balance + limits, np.ones(cells.count), reference)


def relative_entropy(p: Any, log_q: Array, reference: Any) -> Any:
    """Give rel_entr(p, q * reference), with q outside the cone.

    Long odds make q as small as 1e-24, and inside the cone that costs a solver every digit.
    """
    return cp.rel_entr(p, reference) - cp.multiply(log_q, p)


FORMS = {"primal": equation_12, "occupancy": occupancy}


class Cells:
    """The cells that can occur, and the sparse sums that link them to their nodes."""

    def __init__(self, instance: Instance) -> None:
        self.stack = stack = Stack(instance.flow)
        self.polish = Polish(instance, stack)
        log_q = stack.join(instance.flow.log_q)
        self.nodes = np.flatnonzero(stack.join(instance.flow.reachable))
        self.index = np.flatnonzero((log_q > -np.inf) & stack.join(instance.flow.reachable))
        self.count, self.log_q = len(self.index), log_q.ravel()[self.index]
        self.round = np.searchsorted(stack.starts, stack.node_of[self.index], side="right") - 1
        self.holding = bool(self.polish.holding(log_q)[self.nodes].any())
        self.initial = stack.initial[self.nodes]
        self.sum_over_x = stack.owner[self.nodes][:, self.index]
        self.inflow = stack.ahead[self.index][:, self.nodes].T.tocsr()

    def of_nodes(self, field: list[Array]) -> Array:
        """Give each cell its node's number."""
        return np.asarray(self.stack.join(field)[self.stack.node_of[self.index]])

    def along_paths(self, terms: Array) -> Array:
        """Sum a number for each cell along the path of a tree that leads to it."""
        parent, total = self.sum_over_x.T @ (self.inflow != 0), terms
        for _ in self.stack.flow.steps:
            total = terms + parent @ total
        return total

    def reference(self, mass: Any) -> tuple[Any, list[Any]]:
        """Give what multiplies 1/odds in each cell's divergence, and the limits on it.

        Staking everything, that is the node's ``mass``. With cash or assets the adversary picks
        the prices, among those at which no asset is worth more than it costs.
        """
        if not self.holding:
            return self.sum_over_x.T @ mass, []
        reference = cp.Variable(self.count, name="reference")
        prices = cp.multiply(np.exp(self.log_q), reference)
        if self.stack.flow.market._payoffs is None:
            return reference, [
                reference <= self.sum_over_x.T @ mass,
                self.sum_over_x @ prices <= mass,
            ]
        payoffs = self.polish.payoffs(self.nodes)  # every outcome is possible in every node
        by_asset = [
            self.sum_over_x.multiply(column.ravel()) for column in payoffs.transpose(2, 1, 0)
        ]
        repeat = select(np.tile(np.arange(len(self.nodes)), len(by_asset)), len(self.nodes))
        return reference, [sparse.vstack(by_asset, format="csr") @ prices <= repeat @ mass]

    def moments(self, form: Form) -> Matrix:
        """Give the matrix that takes the variable to the rows' moments."""
        return self.polish.features[self.index].multiply(form.weight[:, None]).T.tocsr()


class Knowledge:
    """The problem's constraints (Equation 13), and the way back from their duals to θ."""

    def __init__(self, instance: Instance, moments: Matrix, variable: Any) -> None:
        region = self.region = instance.region
        # A row about a rare history has tiny coefficients, which a solver would take for zeros.
        size = abs(moments).max(axis=1).toarray().ravel() if moments.shape[0] else np.zeros(0)
        self.size = np.where(size > 0, size, 1.0)
        plain = np.ones(len(size), dtype=bool)
        for ball, _ in region.balls:
            plain[ball], self.size[ball] = False, self.size[ball].max()
        scaled = (sparse.diags_array(1 / self.size) @ moments).tocsr() if len(size) else moments
        lower, upper = region.lower / self.size, region.upper / self.size
        self.linear: list[tuple[Array, float, Any]] = []
        if len(rows := np.flatnonzero(plain & ~region.signed)):
            self.linear.append((rows, -1, scaled[rows] @ variable == lower[rows]))
        if len(rows := np.flatnonzero(region.signed & np.isfinite(lower))):
            self.linear.append((rows, 1, scaled[rows] @ variable >= lower[rows]))
        if len(rows := np.flatnonzero(region.signed & np.isfinite(upper))):
            self.linear.append((rows, -1, scaled[rows] @ variable <= upper[rows]))
        self.cones = [
            cp.SOC(
                cp.Constant(radius / self.size[ball.start]), scaled[ball] @ variable - lower[ball]
            )
            for ball, radius in region.balls
        ]
        self.constraints = [constraint for _, _, constraint in self.linear] + self.cones

    def by_constraint(self, amounts: Array) -> list[Array]:
        """Split an amount for each scaled row among the constraints. A ball takes their norm."""
        balls = [np.linalg.norm(amounts[ball], keepdims=True) for ball, _ in self.region.balls]
        return [amounts[rows] for rows, _, _ in self.linear] + balls

    def theta(self) -> Array:
        """Read the multipliers after a solve."""
        theta = np.zeros(len(self.size))
        for rows, sign, constraint in self.linear:
            theta[rows] += sign * constraint.dual_value
        for (ball, _), cone in zip(self.region.balls, self.cones, strict=True):
            theta[ball] = np.ravel(cone.dual_value[1])
        return self.region.admissible(theta / self.size)
