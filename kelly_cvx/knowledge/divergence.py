"""Relative entropy from a model m: d(p) = Σ p log(p / m).

Summed over the rounds this is the causal relative entropy. Since

    λ KL(p‖m) = λ KL(p‖P_odds) - E_p[λ log(m / P_odds)],

the charge is a reward, and a penalty that every book's backup already takes. Staking everything,
the worst law is a geometric mixture of the odds and the model.
"""

from functools import cached_property

import numpy as np

from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.numerics.arrays import TINY, Array, finite_log

_NEAR = 0.5  # a relative difference below which log1p keeps the digits that a logarithm loses


class Divergence(Deviation):
    """KL(law‖model)."""

    confines = True
    smooth = True

    @cached_property
    def log_model(self) -> Array:
        """The logarithm of the model, finite even where that is zero."""
        return finite_log(self.model)

    def of(self, law: Array) -> Array:
        # Each term is second order in law - model, so a tiny radius keeps its digits.
        terms = (law * self.slope(law) - (law - self.model)).sum(axis=0)
        return np.asarray(np.maximum(terms, 0.0))

    def slope(self, law: Array) -> Array:
        change = (law - self.model) / np.maximum(self.model, TINY)
        far = finite_log(law) - self.log_model
        return np.where(np.abs(change) < _NEAR, np.log1p(change.clip(-_NEAR, _NEAR)), far)

    def first_weight(self, excess: float) -> float:
        # The worst law lies 1 / (1 + λ) of the way from the model, and d is about quadratic.
        return max(float(np.sqrt(excess)) - 1, 0.0)
