"""The greatest expected loss under any allowed law, as CVXPY constraints: the adversary's dual.

    max E[Σ loss]  =  min  E[V_0] - σ(θ)
                      subject to   V(s) >= loss(s, x) + θ·f(s, x) + discount * E[V(s') | s, x]

This is the certificate's lower bound, with θ and V set free. It is DCP if the loss is convex.
"""

from functools import singledispatch

import cvxpy as cp
import numpy as np

from kelly_cvx.knowledge.ball import Ball
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.divergence import Divergence
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.knowledge.transport import Transport
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal.auxiliary import Auxiliary
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import evaluated, times


class Guarantee:
    """``most`` bounds the expected loss wherever the ``constraints`` hold."""

    def __init__(self, cells: Cells, loss: cp.Expression) -> None:
        instance, knowledge = cells.instance, cells.knowledge
        V = cp.Variable(len(cells.nodes), name="V")
        Q = loss + cells.discount * _expect_next(cells, V)
        supports, potentials, self._theta = [], [], None
        if knowledge.size:
            theta = self._theta = cp.Variable(knowledge.size, name="theta")
            Q += times(cells.features[cells.index], theta)
            supports = [
                _support(own, theta[rows]) for rows, own in knowledge.parts if len(own.lower)
            ]
            for j, (row, yardstick) in enumerate(instance.features.yardsticks.items()):
                charged = _at_the_model if j == instance.pinned else _potential
                potentials.append(
                    charged(yardstick.stacked(cells.stack, cells.nodes), cells, -theta[row])
                )

        self._bellman = cells.of_node(V) >= Q - sum(part.expression for part in potentials)
        self.most = cells.initial @ V - sum(part.expression for part in supports)
        rows = (row for part in (*supports, *potentials) for row in part.constraints)
        self.constraints = [self._bellman, *rows]

    def theta(self) -> Array:
        """Read the multipliers after a solve."""
        return np.zeros(0) if self._theta is None else evaluated(self._theta)

    def mass(self) -> Array:
        """Read the worst law's mass in each cell, which is the multiplier of its inequality."""
        return np.asarray(np.maximum(self._bellman.dual_value, 0.0))


def _expect_next(cells: Cells, V: cp.Variable) -> cp.Expression:
    """Give E[V] after each cell or, by the dual of the filling, its greatest within the bounds."""
    edges = cells.edges
    if not len(edges.cell):
        return cp.Constant(np.zeros(cells.count))
    ahead, of_cell = V[edges.node], picking(edges.cell, cells.count)
    if cells.stack.bounds is None:
        return times(of_cell.T.tocsr(), cp.multiply(edges.chance, ahead))
    leaving, place = np.unique(edges.cell, return_inverse=True)
    threshold = cp.Variable(len(leaving), name="threshold")
    sides = (cells.stack.bounds.lower, cells.stack.bounds.upper)
    beyond = cp.maximum(
        *(cp.multiply(cells.on_edges(side), ahead - threshold[place]) for side in sides)
    )
    greatest: cp.Expression = times(picking(leaving, cells.count).T.tocsr(), threshold)
    greatest += times(of_cell.T.tocsr(), beyond)
    return greatest


@singledispatch
def _support(allowed: ConvexSet, theta: cp.Expression) -> Auxiliary:
    """Give σ(θ), and the signs of θ at which it is finite."""
    raise NotImplementedError(f"{type(allowed).__name__} has no CVXPY support function")


@_support.register
def _(box: Interval, theta: cp.Expression) -> Auxiliary:
    no_lower, no_upper = np.isinf(box.lower), np.isinf(box.upper)
    lower = np.where(no_lower, np.where(no_upper, 0.0, box.upper), box.lower)
    upper = np.where(no_upper, lower, box.upper)
    support = (lower + upper) / 2 @ theta
    if (wide := upper > lower).any():
        support -= (upper - lower)[wide] / 2 @ cp.abs(theta[wide])
    signs = [sign * theta[own] >= 0 for sign, own in ((-1, no_lower), (1, no_upper)) if own.any()]
    return Auxiliary(support, signs)


@_support.register
def _(ball: Ball, theta: cp.Expression) -> Auxiliary:
    return Auxiliary(ball.centre @ theta - ball.radius * cp.norm(theta))


@singledispatch
def _potential(deviation: Deviation, cells: Cells, weight: cp.Expression) -> Auxiliary:
    """Give a potential φ in each cell, such that E_p[φ] <= weight * d(p) for every law p."""
    raise NotImplementedError(f"{type(deviation).__name__} has no CVXPY potential")


@_potential.register
def _(divergence: Divergence, cells: Cells, weight: cp.Expression) -> Auxiliary:
    # Σ model e^(φ / weight) <= 1, in perspective.
    potential, terms = cp.Variable(cells.count), cp.Variable(cells.count)
    exponents = potential + weight * divergence.log_model[cells.usable]
    cones = cp.ExpCone(exponents, weight * np.ones(cells.count), terms)
    return Auxiliary(potential, [cones, cells.sum_over_x(terms) <= weight])


@_potential.register
def _(transport: Transport, cells: Cells, weight: cp.Expression) -> Auxiliary:
    network, (outcomes, nodes) = transport.network, transport.model.shape
    heights = cp.Variable((network.vertices, nodes))
    costs = np.tile(network.costs[:, None], nodes)
    no_gain = times(sparse.csr_array(network.incidence.T), heights) <= weight * costs
    at_sources = cp.sum(cp.multiply(transport.model, heights[:outcomes]), axis=0)
    at_sinks = cp.vec(heights, order="C")[outcomes * nodes + np.flatnonzero(cells.usable)]
    return Auxiliary(at_sinks, [no_gain, at_sources <= 0])


def _at_the_model(deviation: Deviation, cells: Cells, weight: cp.Expression) -> Auxiliary:
    potential = cp.Variable(cells.count)
    expected = cells.sum_over_x(cp.multiply(deviation.model[cells.usable], potential))
    return Auxiliary(potential, [expected <= 0, weight == 0])
