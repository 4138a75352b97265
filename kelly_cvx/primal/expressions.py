"""Small CVXPY expressions that the forms share."""

import cvxpy as cp
import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Matrix


def times(matrix: Matrix, vector: cp.Expression) -> cp.Expression:
    """Multiply by a constant matrix."""
    product: cp.Expression = cp.Constant(matrix) @ vector
    return product


def relative_entropy(
    p: cp.Expression, log_p_odds: Array, priced_mass: cp.Expression | float
) -> cp.Expression:
    """Give p log(p / (P_odds * priced_mass)) for each entry, with P_odds outside the cone.

    Long odds make P_odds as small as 1e-24, and inside the cone that costs a solver every digit.
    """
    entries: cp.Expression = cp.rel_entr(p, priced_mass) - cp.multiply(log_p_odds, p)
    return entries


def evaluated(expression: cp.Expression) -> Array:
    """Give an expression's value at its variables' values."""
    return np.asarray(expression.value, dtype=float)
