"""Each kind of knowledge in CVXPY (Equation 13), and the way back from its duals to θ."""

import operator
from collections.abc import Callable, Iterator
from functools import partial, singledispatch
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from kelly_cvx.knowledge.ball import Ball
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import column_ranges
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.deviation_rows import deviations_of
from kelly_cvx.primal.expressions import times


class _Stated(NamedTuple):
    """A CVXPY constraint on some rows."""

    rows: Array
    constraint: cp.Constraint
    multipliers: Callable[[], Array]
    """Reads θ for those rows after a solve."""


class KnowledgeRows:
    """The constraints on the expected features, and on any deviations from a model."""

    def __init__(self, cells: Cells, variable: cp.Variable) -> None:
        knowledge, expected_features = cells.knowledge, cells.expected_features
        self._knowledge, self.deviations = knowledge, deviations_of(cells, variable)
        self._stated: list[_Stated] = []
        self.scale = np.ones(knowledge.size)
        """Divides each row: one about a rare history has coefficients that would pass for zeros."""
        if not knowledge.size:
            return
        largest = column_ranges(sparse.csr_array(abs(expected_features).T))[1]
        self.scale = 1 / knowledge.shared(1 / np.where(largest > 0, largest, 1.0))
        scaled = sparse.csr_array(sparse.diags_array(1 / self.scale) @ expected_features)

        def moments(rows: Array) -> cp.Expression:
            return times(scaled[rows], variable)

        for own, allowed in knowledge.parts:
            rows = np.arange(knowledge.size)[own]
            if isinstance(allowed, Interval):  # the radii are stated apart
                rows = np.setdiff1d(rows, list(self.deviations))
                allowed = Interval(knowledge.lower[rows], knowledge.upper[rows])
            self._stated += _state(allowed.rescaled(0 * rows, self.scale[rows]), rows, moments)
        for row, deviation in self.deviations.items():
            if not deviation.expression.is_constant() and knowledge.upper[row] < np.inf:
                near = deviation.expression <= knowledge.upper[row]
                self._stated.append(_Stated(np.array([row]), near, partial(_signed_dual, near, -1)))

    @property
    def constraints(self) -> list[cp.Constraint]:
        """The CVXPY constraints."""
        return [stated.constraint for stated in self._stated]

    def by_constraint(self, amounts: Array) -> list[Array]:
        """Split an amount for each scaled row among the constraints. A cone takes their norm."""
        return [
            np.array([np.linalg.norm(amounts[rows])])
            if isinstance(constraint, cp.SOC)
            else amounts[rows]
            for rows, constraint, _ in self._stated
        ]

    def theta(self) -> Array:
        """Read the multipliers after a solve."""
        theta = np.zeros(self._knowledge.size)
        for rows, _, multipliers in self._stated:
            theta[rows] += multipliers()
        return self._knowledge.admissible(theta / self.scale)


@singledispatch
def _state(
    allowed: ConvexSet, rows: Array, moments: Callable[[Array], cp.Expression]
) -> Iterator[_Stated]:
    """Say that the moments of some rows lie in a set."""
    raise NotImplementedError(f"{type(allowed).__name__} has no CVXPY rows")


@_state.register
def _(box: Interval, rows: Array, moments: Callable[[Array], cp.Expression]) -> Iterator[_Stated]:
    equal = box.lower == box.upper
    for chosen, compare, bound, sign in (
        (equal, operator.eq, box.lower, -1),
        (~equal & np.isfinite(box.lower), operator.ge, box.lower, 1),
        (~equal & np.isfinite(box.upper), operator.le, box.upper, -1),
    ):
        if chosen.any():
            constraint = compare(moments(rows[chosen]), bound[chosen])
            yield _Stated(rows[chosen], constraint, partial(_signed_dual, constraint, sign))


@_state.register
def _(ball: Ball, rows: Array, moments: Callable[[Array], cp.Expression]) -> Iterator[_Stated]:
    cone = cp.SOC(cp.Constant(ball.radius), moments(rows) - ball.centre)
    yield _Stated(rows, cone, lambda: np.ravel(cone.dual_value[1]))


def _signed_dual(constraint: cp.Constraint, sign: int) -> Array:
    return np.asarray(sign * constraint.dual_value)
