"""The slope of the growth in a bound that is at the edge of what any law can achieve.

Such a bound can move only one way, and the solver needs no finite multiplier for it. The slope is
infinite if the bets lose everything where the bound rules mass out, or if it is the radius of a
divergence. With cash, or for the radius of a transport, it is finite. To tell these apart, the
bound is eased by two small amounts, and the multipliers found there are extrapolated.
"""

from dataclasses import replace

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.dual.betting import Betting
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.layers import each, finite
from kelly_cvx.methods.choice import TOL
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.softmax import evenly

_IN_DIRECTION = 1e-9  # the least share of a direction of divergence that puts a row on the edge
_FAR, _NEAR = 1e-6, 1e-7  # the two amounts, as shares of the row's size under an even law
_SETTLED = 0.01  # an infinite slope grows by a tenth or more from the first to the second


def edge_signs(instance: Instance) -> Array:
    """Give the sign of the multiplier of each row that is on the edge, and zero for the rest."""
    signs = np.zeros(instance.knowledge.size)
    for direction in reversed(instance.proofs):
        diverges = np.abs(direction) > _IN_DIRECTION * np.abs(direction).max()
        signs[diverges] = np.sign(direction[diverges])
    if instance.pinned is not None:
        signs[list(instance.features.yardsticks)[instance.pinned]] = -1
    return signs


def slopes(problem: CompiledProblem, instance: Instance, theta: Array) -> Array:
    """Give d growth / d bound for each row, in the features' units."""
    signs, theta = edge_signs(instance), theta.copy()
    for row in np.flatnonzero(signs).tolist():
        theta[row] = signs[row] * np.inf
        books = problem.market.book(instance.flow)
        if instance.features.yardsticks or any(each(lambda book: book.kinked, books)):
            theta[row] = _one_sided(problem, instance, row, theta[row])
    return theta


def _one_sided(problem: CompiledProblem, instance: Instance, row: int, infinite: float) -> float:
    flow, features = instance.flow.unrestricted, instance.features
    size = features.span[row]
    if row not in features.yardsticks:
        size = features.measure(flow, flow.forward(each(evenly, finite(flow.log_p_odds))))[1][row]

    def eased_by(share: float) -> float:
        eased = replace(problem, knowledge=problem.knowledge.widened(row, share * size))
        result = maximise(Betting(), eased.on(flow), TOL).result
        return infinite if edge_signs(result.instance)[row] else float(result.theta[row])

    try:
        far, near = eased_by(_FAR), eased_by(_NEAR)
    except ConvergenceError:
        return np.nan
    if np.isinf([far, near]).any() or abs(near - far) > _SETTLED * abs(near) + TOL:
        return infinite
    return near + (near - far) * _NEAR / (_FAR - _NEAR)
