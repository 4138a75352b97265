"""Newton's model of the dual function, and its exact maximum over a box.

    maximise over d:   σ(θ + d) - moments·d - dᵀHd / 2 - Σ ridge·(θ + d)² / 2

σ is linear while no multiplier changes sign, so this is an active-set method over those signs.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import Spectrum, cholesky_solver

INCONSISTENT = 1e-10
"""The relative disagreement among redundant targets past which they are infeasible."""
_TOLERATED = 2 * INCONSISTENT  # overlaps with what is infeasible, so that nothing falls between
MANY_ROWS = 40
"""Past this many rows, factoring the Hessian costs more than the NumPy calls around it."""
_NOISE = 4e-16  # a miss this small, relative to its row's size, moves no multiplier off zero
_LEAST_PIVOTS, _PIVOTS_A_ROW = 20, 3  # changes of the active set, which rounding can make cycle
_LONGER_SHARES = (0.03, 0.2, 1.0)  # of a move, tried so that many signs can change at once


class QuadraticModel:
    """The model at one point. ``size`` is the scale of each row's moment."""

    def __init__(
        self,
        hessian: Array,
        theta: Array,
        moments: Array,
        size: Array,
        bounds: tuple[Array, Array],
        gain: Callable[[Array, Array, Array], float],
    ) -> None:
        self.hessian, self.theta, self.moments, self.size = hessian, theta, moments, size
        self.lower, self.upper = bounds
        self._gain = gain
        self._inequality = self.lower < self.upper
        self._ridge = np.zeros(len(theta))
        self._held = np.zeros(len(theta), dtype=bool)
        self.step = np.zeros(len(theta))
        self.flat = False
        """Whether the last solve met a direction without curvature."""

    @property
    def multipliers(self) -> Array:
        """θ + d."""
        return np.asarray(self.theta + self.step)

    def miss(self, target: Array) -> Array:
        """Give a target less the moments that the model predicts."""
        return np.asarray(target - self.moments - self.hessian @ self.step)

    def set_compliance(self, rows: Array | slice, compliance: float) -> None:
        """Put the ridge 1 / compliance on some rows. With none, their multipliers are zero."""
        self._held[rows] = not compliance
        self._ridge[rows] = 1 / compliance if compliance else 0.0
        if not compliance:
            self.step[rows] = -self.theta[rows]

    def maximise(self) -> None:
        """Move ``step`` to the maximum."""
        solved = False
        for _ in range(_LEAST_PIVOTS + _PIVOTS_A_ROW * len(self.theta)):
            multipliers = self.multipliers
            slope = self._slope(multipliers)
            idle = self._inequality & (multipliers == 0)
            entering = idle & (np.abs(slope) > _NOISE * self.size)
            if solved and not entering.any():
                return
            free = (~idle | entering) & ~self._held
            while True:  # a multiplier enters only if it moves the way that it is pushed
                move = self.inverse(free)(slope)
                backwards = entering & free & (move * slope < 0)
                if not backwards.any():
                    break
                free &= ~backwards
            if solved and not (entering & free).any():
                return
            crossing = self._inequality & (multipliers * (multipliers + move) < 0)
            solved = not crossing.any()
            self.step = self.step + move if solved else self._stopped_at_zero(move, crossing)
            if not self._inequality.any():
                return

    def _slope(self, multipliers: Array) -> Array:
        """Give the model's gradient. At a kink, it is the least of the slopes there."""
        to_lower, to_upper = self.miss(self.lower), self.miss(self.upper)
        unless_positive = np.where(multipliers < 0, to_upper, np.clip(0, to_lower, to_upper))
        slope = np.where(multipliers > 0, to_lower, unless_positive)
        return np.asarray(slope - self._ridge * multipliers)

    def _stopped_at_zero(self, move: Array, crossing: Array) -> Array:
        """Move to the first change of sign, or past many at once if that gains more."""
        zero_at = np.divide(-self.multipliers, move, out=np.full(len(move), np.inf), where=crossing)
        first = zero_at.min()
        shares = [first, *(share for share in _LONGER_SHARES if share > first)]
        steps = [np.where(zero_at <= s, -self.theta, self.step + s * move) for s in shares]
        return steps[0] if len(steps) == 1 else max(steps, key=self._value)

    def _value(self, step: Array) -> float:
        """Give the model's gain, less what a long flat step could collect from rounded targets."""
        rounding = _TOLERATED * np.abs(step) @ self.size
        ridge = self._ridge @ (step * (step + 2 * self.theta))
        bend = step @ self.hessian @ step + ridge
        return self._gain(self.theta, step, self.moments) - float(bend / 2 + rounding)

    def inverse(self, free: Array | None = None) -> Callable[[Array], Array]:
        """Give the map from a slope to the move of the free rows that removes it."""
        if free is None:
            free = ~(self._inequality & (self.multipliers == 0)) & ~self._held
        if not free.any():
            return np.zeros_like
        hessian, size = self.hessian[free][:, free] + np.diag(self._ridge[free]), self.size[free]
        solve = cholesky_solver(hessian, size) if len(size) > MANY_ROWS else None
        if solve is None:
            spectrum = Spectrum.of(hessian, size)
            self.flat = bool(spectrum.values[0] <= spectrum.floor)
            solve = partial(_solve_by_spectrum, spectrum, size)

        def move(slope: Array) -> Array:
            result = np.zeros(len(free))
            result[free] = solve(slope[free])
            return result

        return move


def _solve_by_spectrum(spectrum: Spectrum, size: Array, slope: Array) -> Array:
    """Solve a system that may be singular. A slope along a flat direction gives a huge move."""
    scale, values, vectors = spectrum
    along = vectors.T @ (slope / scale)
    if values[0] <= spectrum.floor:
        # Redundant rows whose targets disagree only by rounding must not send θ off to infinity.
        # They share the disagreement in proportion to their sizes.
        flat, root = values <= spectrum.floor, np.sqrt(size)
        shared = root * np.linalg.lstsq(vectors[:, flat].T * (root / scale), along[flat])[0]
        if (np.abs(shared) <= _TOLERATED * size).all():
            along = np.where(flat, 0.0, vectors.T @ ((slope - shared) / scale))
    return np.asarray(vectors @ (along / np.maximum(values, spectrum.floor)) / scale)
