"""All that is known: the product of the constraints' sets."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from kelly_cvx.knowledge.convex_set import ConvexSet, Part
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.knowledge.quadratic import QuadraticModel
from kelly_cvx.numerics.arrays import Array


class Knowledge:
    """One convex set over all the rows. Its methods are those of :class:`ConvexSet`."""

    def __init__(self, sets: Sequence[ConvexSet]) -> None:
        """Take the sets in the order of their rows, and merge the boxes into one."""
        self.lower = np.concatenate([np.zeros(0), *(allowed.lower for allowed in sets)])
        self.upper = np.concatenate([np.zeros(0), *(allowed.upper for allowed in sets)])
        self.size, self._sets = len(self.lower), sets
        self._core = Interval(self.lower.copy(), self.upper.copy())
        self._curved: list[Part] = []
        boxed, start = np.ones(self.size, dtype=bool), 0
        for allowed in sets:
            rows = slice(start, start := start + len(allowed.lower))
            if not allowed.separable:
                self._curved.append(Part(rows, allowed))
                self._core.lower[rows], self._core.upper[rows] = allowed.core
                boxed[rows] = False
        box_rows = np.flatnonzero(boxed) if self._curved else slice(None)
        box = Interval(self.lower[box_rows], self.upper[box_rows])
        self.parts = [Part(box_rows, box), *self._curved]
        self.inequality = self._core.lower < self._core.upper
        """Whether a row's bounds differ, so that σ has a kink where its multiplier changes sign."""
        self.is_box = not self._curved
        """Whether ``lower`` and ``upper`` say it all, as a linear program needs."""

    def widened(self, row: int, amount: float) -> "Knowledge":
        """Ease the bounds on one row by an amount, unless it lies in a curved set."""
        ends = np.cumsum([len(allowed.lower) for allowed in self._sets])
        eased = np.split(amount * (np.arange(self.size) == row), ends[:-1])
        return Knowledge(
            [
                Interval(own.lower - by, own.upper + by) if own.separable else own
                for own, by in zip(self._sets, eased, strict=True)
            ]
        )

    def _joined(self, of_part: Callable[[Array | slice, ConvexSet], Array]) -> Array:
        if self.is_box:
            return of_part(*self.parts[0])
        joined = np.empty(self.size)
        for rows, allowed in self.parts:
            joined[rows] = of_part(rows, allowed)
        return joined

    def project(self, moments: Array) -> Array:
        """Give the nearest allowed moments."""
        return self._joined(lambda rows, allowed: allowed.project(moments[rows]))

    def target(self, theta: Array, moments: Array) -> Array:
        """Give the moments that attain σ(θ): of all that do, the nearest."""
        return self._joined(lambda rows, allowed: allowed.target(theta[rows], moments[rows]))

    def support(self, theta: Array) -> float:
        """Evaluate σ(θ), which is minus infinity for a multiplier of the wrong sign."""
        return float(theta @ self.target(theta, np.zeros(self.size)))

    def admissible(self, theta: Array) -> Array:
        """Set the multipliers of the wrong sign to zero."""
        return np.where(np.isinf(np.where(theta > 0, self.lower, self.upper)), 0.0, theta)

    def gain(self, theta: Array, step: Array, moments: Array) -> float:
        """Evaluate σ(θ + step) - σ(θ) - step·moments."""
        return sum(allowed.gain(theta[r], step[r], moments[r]) for r, allowed in self.parts)

    def depth(self, moments: Array) -> Array:
        """Tell how far inside all the inequalities each vector along the last axis lies."""
        return np.asarray(np.min([allowed.depth(moments[..., r]) for r, allowed in self.parts], 0))

    def curvature(self, theta: Array) -> Array:
        """Bound the second derivative of -σ along each row."""
        return self._joined(lambda rows, allowed: allowed.curvature(theta[rows]))

    def shared(self, amounts: Array) -> Array:
        """Give the rows that must share a scale the least of their amounts."""
        amounts = amounts.copy()
        for rows, _ in self._curved:
            amounts[rows] = amounts[rows].min()
        return amounts

    def resting(self, theta: Array, miss: Array) -> Array:
        """Mark the rows whose multipliers are at a kink, with nothing to push them off it."""
        resting = self.inequality & (theta == 0) & (miss == 0)
        for rows, _ in self._curved:
            resting[rows] = not (theta[rows].any() or miss[rows].any())
        return np.asarray(resting)

    def stop_at_kink(self, theta: Array, step: Array, miss: Array, size: Array) -> Array:
        """Keep a quasi-Newton step from crossing the kink of a curved set."""
        return self._joined(
            lambda rows, allowed: allowed.stop_at_kink(
                theta[rows], step[rows], miss[rows], size[rows]
            )
        )

    def maximise_model(
        self, hessian: Array, theta: Array, moments: Array, size: Array
    ) -> QuadraticModel:
        """Maximise σ(θ + d) - moments·d - dᵀHd / 2. Each kind wraps the solve of the rest."""
        core = self._core
        model = QuadraticModel(hessian, theta, moments, size, core.core, core.gain)
        solve: Callable[[], None] = model.maximise
        for kind in dict.fromkeys(type(part.allowed) for part in self._curved):
            parts = [part for part in self._curved if type(part.allowed) is kind]
            solve = partial(kind.maximise_model, parts, model, solve)
        solve()
        return model
