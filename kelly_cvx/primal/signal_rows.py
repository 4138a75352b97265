"""Uncertain signals in CVXPY: the mass that leaves a cell towards each next signal is a variable.

    lower * mass(s, x) <= mass(s, x, y') <= upper * mass(s, x),     Σ_y' mass(s, x, y') = mass(s, x)

It is divided by the market's central chance of y', which then stands where the known one does.
"""

import cvxpy as cp
import numpy as np

from kelly_cvx.flow.steering import Steered
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal.auxiliary import Auxiliary, Point
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import times


def arrivals_of(cells: Cells, variable: cp.Variable) -> Auxiliary:
    """Give what arrives in each node. Under known dynamics, an edge carries its cell's variable."""
    edges, bounds = cells.edges, cells.stack.bounds
    of_cell = picking(edges.cell, cells.count)
    if bounds is None or not len(edges.cell):  # a single round has no next signal to steer
        return Auxiliary(times(cells.inflow @ of_cell, variable))
    departures = cp.Variable(len(edges.cell), name="departures")
    leaving, before = np.unique(edges.cell), times(of_cell, variable)
    onward = cp.multiply(edges.chance, departures)  # which is mass(s, x, y')

    def assign(point: Point) -> None:
        assert isinstance(point.law, Steered)
        chances = cells.on_edges(cells.stack.by_signal([move.chances for move in point.law.moves]))
        departures.value = point.variable[edges.cell] * chances / edges.chance

    rows = [
        times(of_cell.T.tocsr()[leaving], onward) == variable[leaving],
        departures >= cp.multiply(cells.on_edges(bounds.lower) / edges.chance, before),
        departures <= cp.multiply(cells.on_edges(bounds.upper) / edges.chance, before),
    ]
    return Auxiliary(times(cells.inflow, departures), rows, assign)
