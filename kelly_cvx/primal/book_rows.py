"""Each kind of book in CVXPY: the prices that the adversary may pick.

A cell's divergence is measured from its node's mass times its price, which keeps the program
jointly convex. Divided by P_odds, that product is the cell's *priced mass*.
"""

from functools import singledispatch

import cvxpy as cp
import numpy as np

from kelly_cvx.books.book import Book
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.matrices import Sparse, picking
from kelly_cvx.primal.auxiliary import Auxiliary, Point
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import times


def priced_mass_of(cells: Cells, node_mass: cp.Expression) -> Auxiliary:
    """Give each cell's priced mass, and the limits that keep the prices affordable."""
    if not cells.book.kinked:
        return Auxiliary(cells.of_node(node_mass))
    priced_mass = cp.Variable(cells.count, name="priced_mass")
    limits = _limits(cells.book, cells, priced_mass, node_mass)

    def assign(point: Point) -> None:
        share = np.exp(cells.flat(point.log_prices) - cells.log_p_odds)
        priced_mass.value = np.maximum(cells.owner.T @ (cells.owner @ point.variable) * share, TINY)
        limits.assign(point)

    return Auxiliary(priced_mass, limits.constraints, assign)


@singledispatch
def _limits(
    book: Book, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression
) -> Auxiliary:
    """Say that no payout is worth more than it costs."""
    raise NotImplementedError(f"{type(book).__name__} has no CVXPY rows")


@_limits.register
def _(
    book: OddsWithCash, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression
) -> Auxiliary:
    prices = cp.multiply(np.exp(cells.log_p_odds), priced_mass)
    return Auxiliary(
        prices, [priced_mass <= cells.of_node(node_mass), cells.sum_over_x(prices) <= node_mass]
    )


@_limits.register
def _(book: Payoffs, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression) -> Auxiliary:
    prices = cp.multiply(np.exp(cells.log_p_odds), priced_mass)
    payoffs = book.matrices.transpose(1, 0, 2)
    worths = times(_by_asset(payoffs, cells.usable), prices)
    return Auxiliary(prices, [worths <= _for_each_asset(node_mass, payoffs)])


@_limits.register
def _(book: Limited, cells: Cells, priced_mass: cp.Variable, node_mass: cp.Expression) -> Auxiliary:
    """Bound the greatest worth of any stakes by the dual of that linear program."""
    limits, usable, nodes = book.limits, cells.usable, len(cells.nodes)
    prices = cp.multiply(np.exp(cells.log_p_odds), priced_mass)
    worths, cash_worth = times(_by_asset(book.returns, usable), prices), cells.sum_over_x(prices)
    of_wealth, of_leverage = cp.Variable(nodes), cp.Variable(nodes)
    rows = [of_leverage >= 0, of_wealth >= 0]

    # An outcome that the knowledge rules out still has a price: its payout may not be negative.
    ruled_out = book.possible & ~usable
    unused_prices = cp.Variable(int(ruled_out.sum())) if ruled_out.any() else None
    if unused_prices is not None:
        worths += times(_by_asset(book.returns, ruled_out), unused_prices)
        cash_worth += times(_by_asset(np.ones((*usable.shape, 1)), ruled_out), unused_prices)
        rows.append(unused_prices >= 0)
    if limits.cash:
        rows.append(of_wealth == cash_worth)

    edges = worths - _for_each_asset(of_wealth, book.returns)
    gains = [
        cp.multiply(stake, edges)
        - cp.multiply(np.abs(stake), _for_each_asset(of_leverage, book.returns))
        for stake in np.repeat([limits.lower, limits.forced, limits.upper], nodes, axis=1)
    ]
    gained = cp.sum(cp.reshape(cp.maximum(*gains), (len(limits.lower), nodes), order="C"), axis=0)

    def assign(point: Point) -> None:
        node_prices = np.exp(cells.stack.join(point.log_prices)[:, cells.nodes])
        node_prices *= cells.owner @ point.variable
        of_wealth.value, of_leverage.value = limits.multipliers(*book.worths(node_prices))
        if unused_prices is not None:
            unused_prices.value = node_prices[ruled_out]

    greatest_worth = of_wealth + limits.gross * of_leverage + gained
    return Auxiliary(prices, [*rows, greatest_worth <= node_mass], assign)


def _by_asset(payoffs: Array, priced: Array) -> Sparse:
    """Build the map from the prices of some cells to the worth of each asset in each node."""
    _, nodes, assets = payoffs.shape
    cell, asset = np.nonzero(paid := payoffs[priced])
    row = asset * nodes + np.nonzero(priced)[1][cell]
    return sparse.csr_array((paid[cell, asset], (row, cell)), (assets * nodes, len(paid)))


def _for_each_asset(by_node: cp.Expression, payoffs: Array) -> cp.Expression:
    _, nodes, assets = payoffs.shape
    return times(picking(np.tile(np.arange(nodes), assets), nodes), by_node)
