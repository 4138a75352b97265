"""The cells that can occur, as one flat vector, and the sparse sums that link them.

Sums are sparse matrices because summing an n-dimensional CVXPY variable over an axis broadcasts
wrongly, and silently, when two axes have one length. Scalar atoms in Python loops would take a
thousand times longer to build.
"""

import math
from functools import cached_property
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from kelly_cvx.flow.layers import Field, finite
from kelly_cvx.flow.stack import Stack
from kelly_cvx.flow.steering import Steered
from kelly_cvx.flow.tree import Tree
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.numerics.matrices import Sparse, multiply, picking
from kelly_cvx.primal.expressions import relative_entropy, times


class Edges(NamedTuple):
    """The ways from a cell to a next node."""

    cell: Array
    node: Array
    signal: Array
    chance: Array


class Cells:
    """For a variable that is each cell's discounted probability."""

    def __init__(self, instance: Instance) -> None:
        flow = instance.flow
        self.instance, self.stack = instance, Stack(flow)
        self.knowledge, self.discount = instance.knowledge, flow.discount
        stack = self.stack
        reached = stack.join(flow.reach(finite(instance.log_p_odds)))
        self.nodes = np.flatnonzero(reached)
        self.index = np.flatnonzero((stack.join(instance.log_p_odds) > -np.inf) & reached)
        """Each cell's place among all those of the stack."""
        self.count = len(self.index)
        self.log_p_odds = self.flat(instance.log_p_odds)
        self.layer = np.searchsorted(stack.starts, stack.node_of[self.index], side="right") - 1
        self.initial = stack.initial[self.nodes]
        self.book = instance.offer.stacked(stack, instance.log_p_odds).at(self.nodes)
        self.usable = self.book.log_p_odds > -np.inf
        """Marks the cells among all the outcomes of those nodes."""
        self.owner: Sparse = stack.owner[self.nodes][:, self.index]
        """Sums the cells of each node."""
        ahead = stack.ahead[self.index][:, self.nodes].tocoo()
        signals = stack.join([flow.states(layer)[1] for layer in range(len(flow))])[self.nodes]
        self.edges = Edges(ahead.row, ahead.col, signals[ahead.col], ahead.data)
        self._arriving: Sparse = picking(ahead.col, len(self.nodes)).T.tocsr()
        self.features = instance.features.matrix(flow)

    @cached_property
    def to_mass(self) -> Array:
        """Turns the variable into each cell's discounted probability."""
        return np.ones(self.count)

    @cached_property
    def node_to_mass(self) -> Array:
        """Does the same for a node's sum of the variable."""
        return np.asarray(self.owner @ self.to_mass / self.owner.sum(axis=1))

    @cached_property
    def expected_features(self) -> Sparse:
        """The matrix that takes the variable to E[Σ f]."""
        return sparse.csr_array(multiply(self.features[self.index], self.to_mass[:, None]).T)

    @cached_property
    def inflow(self) -> Sparse:
        """The matrix that takes the variable along each edge to what arrives in each node."""
        return sparse.csr_array(multiply(self._arriving, self.edges.chance[None]))

    def sum_over_x(self, variable: cp.Expression) -> cp.Expression:
        """Sum over the outcomes of each node."""
        return times(self.owner, variable)

    def of_node(self, by_node: cp.Expression) -> cp.Expression:
        """Give each cell its node's entry."""
        return times(self.owner.T.tocsr(), by_node)

    def flat(self, field: Field) -> Array:
        """Pick the cells' numbers out of a field."""
        return np.asarray(self.stack.join(field).ravel()[self.index])

    def on_edges(self, by_signal: Array) -> Array:
        """Pick each edge's number out of an array of (next signals, outcomes, all nodes)."""
        flat = by_signal.reshape(len(by_signal), -1)
        return np.asarray(flat[self.edges.signal, self.index[self.edges.cell]])

    def padded(self, numbers: Array) -> Array:
        """Put the cells' numbers among all those of the stack, with zero for the rest."""
        padded = np.zeros(self.instance.flow.cells)
        padded[self.index] = numbers
        return padded

    def under(self, law: Field) -> Array:
        """Give the value that the variable takes under a law."""
        flow = self.instance.flow
        mass = flow.forward(law)
        return self.flat([weight * mass.cells(layer) for layer, weight in enumerate(flow.weights)])

    def table(self, variable: cp.Expression, layer: int) -> cp.Expression:
        """Give a round's part of the variable as a full table, zero where nothing can occur."""
        stack = self.stack
        shape, places = stack.flow.node_axes(layer)
        own = np.flatnonzero(self.layer == layer)
        x, node = np.divmod(self.index[own], stack.nodes)
        position = places[node - stack.starts[layer]] * stack.outcomes + x
        scatter = picking(position, math.prod(shape) * stack.outcomes).T @ picking(own, self.count)
        flat = times(scatter / self._discount_in(layer), variable)
        return cp.reshape(flat, (*shape, stack.outcomes), order="C")

    def _discount_in(self, layer: int) -> float:
        return self.stack.flow.weights[layer]


class TreeCells(Cells):
    """For a variable that is P(x^t‖y^t) at each history and outcome."""

    @cached_property
    def P_signals(self) -> Array:
        """P(y^t‖x^{t-1}) at each cell."""
        tree = self.stack.flow
        assert isinstance(tree, Tree)
        by_node = self.stack.join([level.p_signals for level in tree.levels])
        return np.asarray(by_node[self.stack.node_of[self.index]])

    @cached_property
    def to_mass(self) -> Array:
        return np.asarray(self.P_signals * self.discount**self.layer)

    @cached_property
    def last_round(self) -> Array:
        """The cells that end a path."""
        return np.flatnonzero(self.layer == len(self.stack.flow) - 1)

    @cached_property
    def inflow(self) -> Sparse:
        return self._arriving  # a causally conditioned table leaves out the signals' chances

    def parent_table(self, arrivals: cp.Expression) -> cp.Expression:
        """Give P(x^{t-1}‖y^{t-1}) for each history, which is one before the first round."""
        table: cp.Expression = arrivals + (self.initial > 0)
        return table

    def sum_along_paths(self, terms: Array) -> Array:
        """Sum a number for each cell along the path that leads to it."""
        before, total = self.owner.T @ self._arriving @ picking(self.edges.cell, self.count), terms
        for _ in self.stack.flow.transitions:
            total = terms + before @ total
        return total

    def relative_entropy_of_paths(self, P: cp.Expression, log_P_odds: Array) -> cp.Expression:
        """Give P log(P / P_odds) on whole paths, in cones that are scaled to a typical path."""
        typical = float(self.stack.outcomes) ** -len(self.stack.flow)
        return relative_entropy(P, log_P_odds - np.log(typical), typical)

    def under(self, law: Field) -> Array:
        if isinstance(law, Steered):
            return np.asarray(super().under(law) / self.to_mass)
        return np.exp(self.sum_along_paths(log(self.flat(law))))  # Equation 8

    def _discount_in(self, layer: int) -> float:
        return 1.0
