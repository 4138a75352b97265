"""Each kind of book in CVXPY: the prices that the adversary may pick.

A cell's divergence is measured from its node's mass times its price, which keeps the program
jointly convex. Divided by P_odds, that product is the cell's *priced mass*.
"""

from dataclasses import dataclass
from functools import singledispatch

import cvxpy as cp
import numpy as np

from kelly_cvx.books.book import Book
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.flow.layers import Field
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import times


@dataclass(frozen=True, eq=False)
class Prices:
    """The priced mass of each cell, and the limits that keep the prices affordable."""

    priced_mass: cp.Expression
    limits: list[cp.Constraint]

    @property
    def are_the_odds(self) -> bool:
        """Whether the adversary has no choice, as in the paper."""
        return not self.limits

    def assign(self, cells: Cells, variable: Array, log_prices: Field) -> None:
        """Set the priced mass, if it is a variable, to that of a law with some prices."""
        if isinstance(self.priced_mass, cp.Variable):
            node_mass = cells.owner.T @ (cells.owner @ variable)
            share = np.exp(cells.flat(log_prices) - cells.log_p_odds)
            self.priced_mass.value = np.maximum(node_mass * share, TINY)


def prices_of(cells: Cells, node_mass: cp.Expression) -> Prices:
    """Give the prices of the cells' book."""
    if not cells.book.kinked:
        return Prices(cells.of_node(node_mass), [])
    priced_mass = cp.Variable(cells.count, name="priced_mass")
    return Prices(priced_mass, _limits(cells.book, cells, priced_mass, node_mass))


@singledispatch
def _limits(
    book: Book, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression
) -> list[cp.Constraint]:
    """Say that no payout is worth more than it costs."""
    raise NotImplementedError(f"{type(book).__name__} has no CVXPY rows")


@_limits.register
def _(
    book: OddsWithCash, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression
) -> list[cp.Constraint]:
    prices = cp.multiply(np.exp(cells.log_p_odds), priced_mass)
    return [
        priced_mass <= cells.of_node(node_mass),
        cells.sum_over_x(prices) <= node_mass,
    ]


@_limits.register
def _(
    book: Payoffs, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression
) -> list[cp.Constraint]:
    prices = cp.multiply(np.exp(cells.log_p_odds), priced_mass)
    nodes, _, assets = book.matrices.shape
    possible = book.log_p_odds > -np.inf
    by_asset = [cells.owner.multiply(paid[possible]) for paid in book.matrices.transpose(2, 1, 0)]
    worth = times(sparse.vstack(by_asset, format="csr"), prices)
    return [worth <= times(picking(np.tile(np.arange(nodes), assets), nodes), node_mass)]
