"""Expectations of wealth w = floor + Σ_i gain_i(x_i) over independent events, without enumeration.

    log w = ∫ (e^-s - e^-sw) ds / s,     1 / w = ∫ e^-sw ds,     1 / w² = ∫ s e^-sw ds

and E[e^-sw] is a product over the events. Arrays are (outcomes, events).
"""

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import gram

# The trapezoid rule in t, where s = e^(t - e^-t), is exact to rounding at this step and from here.
_STEP, _FIRST_T = 0.25, -3.75
_DECAYED = 45.0  # s w, past which e^-sw is lost in rounding


class Wealth:
    """Wealth that is positive whatever happens."""

    def __init__(self, law: Array, floor: float, gains: Array) -> None:
        happens = law > 0
        surely = np.where(happens, gains, np.inf).min(axis=0)
        above = np.where(happens, gains - surely, 0.0)
        least = floor + surely.sum()
        self._most = least + above.max(axis=0).sum()

        t = np.arange(_FIRST_T, np.log(_DECAYED * self._most / least) + 2 * _STEP, _STEP)
        self._s = s = np.exp(t - np.exp(-t)) / self._most
        self._widths = _STEP * (1 + np.exp(-t))  # of each step, in log s
        tilted = law * np.exp(-s[:, None, None] * above)
        by_event = tilted.sum(axis=1)
        self._transform = np.exp(-s * least) * by_event.prod(axis=1)
        """E[e^-sw]."""
        self._tilted = tilted / by_event[:, None]
        """Each event's law, weighted by e^-sw."""

    def growth(self) -> float:
        """Give E[log w]."""
        against_the_most = self._widths @ (np.exp(-self._s * self._most) - self._transform)
        return float(np.log(self._most) + against_the_most)

    def prices(self) -> tuple[float, Array]:
        """Give its slopes in the floor and the gains: E[1 / w], and each outcome's share."""
        weights = self._widths * self._s * self._transform
        return float(weights.sum()), np.einsum("s,sxe->xe", weights, self._tilted)

    def curvature(self, outcomes: Array, events: Array) -> Array:
        """Give minus its Hessian, in the floor and then in some of the gains."""
        weights = self._widths * self._s**2 * self._transform
        tilted = self._tilted[:, outcomes, events]
        hessian = gram(weights, np.hstack([np.ones((len(tilted), 1)), tilted]))
        among_gains = hessian[1:, 1:]
        among_gains[events == events[:, None]] = 0  # one event's outcomes exclude each other
        np.fill_diagonal(among_gains, weights @ tilted)
        return hessian
