"""A Euclidean ball of moments: σ(θ) = θ·centre - radius·‖θ‖.

For Newton's model, -r‖z‖ is the maximum over c >= 0 of -(‖z‖²/c + r²c)/2. So at the right
*compliance* c, a ball is only a ridge 1/c on its rows. The model's moments then lie z/c from the
centre, and c is right when that distance is r, or zero when the moments are inside. The model's
maximum is concave in the compliances, and Newton's method finds those of all the balls together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kelly_cvx.display import text
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.knowledge.convex_set import ConvexSet, Part, shifted, shown
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.knowledge.quadratic import QuadraticModel
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.hessians import FLAT, Spectrum

_MAX_STEPS = 30
_ROUNDING = 1e-15
_NEAR = 1e-6  # a relative error in the distance below which Newton's steps need no line search
_MAX_GROWTH = 100  # of a multiplier in one step: bounds it where a ball is out of the model's reach
_LEAST_RESPONSE = 1e-10  # balls on the same rows can pull exactly against each other
_LINE_SEARCH_ACCURACY = 1e-3


@dataclass(frozen=True, eq=False)
class Ball(ConvexSet):
    """``‖moments - centre‖ <= radius``."""

    centre: Array
    radius: float

    @classmethod
    def around(cls, centre: Array, radius: Any) -> ConvexSet:
        """Check a radius as the user gave it. A ball of no size is an equality."""
        size = floats(radius, "radius")
        if size.ndim or not 0 <= size < np.inf:
            raise ModelError(f"radius must be one finite number of at least 0, not {radius!r}")
        return cls(centre, float(size)) if size else Interval(centre, centre)

    def __post_init__(self) -> None:
        vars(self).update(lower=self.centre - self.radius, upper=self.centre + self.radius)

    def project(self, moments: Array) -> Array:
        offset = moments - self.centre
        distance = np.linalg.norm(offset)
        return moments if distance <= self.radius else self.centre + offset * self.radius / distance

    def target(self, theta: Array, moments: Array) -> Array:
        if not theta.any():
            return self.project(moments)
        direction = theta / np.abs(theta).max()  # the norm of tiny multipliers would underflow
        return np.asarray(self.centre - self.radius * direction / np.linalg.norm(direction))

    def gain(self, theta: Array, step: Array, moments: Array) -> float:
        after, length = self.target(theta + step, moments), float(np.linalg.norm(theta))
        gain = float(step @ (after - moments))
        if not length:
            return gain
        # θ·(after - before), written through the turn from one direction to the other.
        direction = (self.centre - after) / self.radius
        turn = direction - theta / length
        inside = 0.0 if (theta + step).any() else 1 - direction @ direction
        return gain + self.radius * length * float(turn @ turn + inside) / 2

    def rescaled(self, shift: Array, scale: Array) -> "Ball":
        return Ball(shifted(self.centre, shift) / scale, self.radius / float(scale[0]))

    def depth(self, moments: Array) -> Array:
        return np.asarray(self.radius - np.linalg.norm(moments - self.centre, axis=-1))

    def describe(self, name: str) -> str:
        return f"{name} within {text(self.radius)} of {shown(self.centre)}"

    @property
    def core(self) -> tuple[Array, Array]:
        return self.centre, self.centre

    def curvature(self, theta: Array) -> Array:
        length = np.linalg.norm(theta)
        return np.full(len(theta), self.radius / length if length else 0.0)

    def stop_at_kink(self, theta: Array, step: Array, miss: Array, size: Array) -> Array:
        if not theta.any():
            return np.asarray(miss / size.mean())  # from the kink, only the miss is sure to rise
        return -theta if theta @ (theta + step) < 0 else step

    @classmethod
    def maximise_model(
        cls, parts: Sequence[Part], model: QuadraticModel, solve_rest: Callable[[], None]
    ) -> None:
        _Compliances(parts, model, solve_rest).fit()


class _Compliances:
    """The search for the compliances, which leaves the model at its maximum."""

    def __init__(
        self, parts: Sequence[Part], model: QuadraticModel, solve_rest: Callable[[], None]
    ) -> None:
        self.model, self.solve_rest = model, solve_rest
        self.rows = [part.rows for part in parts]
        self.radii = np.array([part.allowed.radius for part in parts])
        self.most = _MAX_GROWTH * (1 + np.abs(model.theta).max()) / self.radii

    def fit(self) -> None:
        """Take Newton's steps from the compliances of the present multipliers."""
        lengths = np.array([np.linalg.norm(self.model.theta[rows]) for rows in self.rows])
        compliances = lengths / self.radii
        offsets, error_before = self._offsets(compliances), np.inf
        for _ in range(_MAX_STEPS):
            error = self._error(compliances, offsets)
            if error <= _ROUNDING or _NEAR > error > error_before / 2:
                return
            goal = self._newton(compliances, offsets)
            offsets = self._offsets(goal)
            if error > _NEAR and self._error(goal, offsets) > error / 2:
                goal = self._line_search(compliances, goal)
                offsets = self._offsets(goal)
            compliances, error_before = goal, error

    def _offsets(self, compliances: Array) -> Array:
        """Solve the model. Give each ball's centre less the model's moments, over all the rows."""
        model = self.model
        for rows, compliance in zip(self.rows, compliances):
            model.set_compliance(rows, compliance)
        self.solve_rest()
        offsets = np.zeros((len(self.rows), len(model.step)))
        for offset, rows, compliance in zip(offsets, self.rows, compliances):
            whole = model.multipliers / compliance if compliance else model.miss(model.lower)
            offset[rows] = whole[rows]
        return offsets

    def _error(self, compliances: Array, offsets: Array) -> float:
        excess = np.linalg.norm(offsets, axis=1) / self.radii - 1
        too_far, too_near = excess * (compliances < self.most), -excess * (compliances > 0)
        return float(np.maximum(too_far, too_near).max())

    def _newton(self, compliances: Array, offsets: Array) -> Array:
        """Give the compliances at which the distances would be right, if they were linear."""
        from scipy.optimize import lsq_linear  # slow to import, and most programs never need it

        distances = np.linalg.norm(offsets, axis=1)
        active = ((compliances > 0) | (distances > self.radii)) & (distances > 0)
        goal = np.zeros(len(active))
        if not active.any():
            return goal
        start, most = compliances[active], self.most[active]
        distance, radius = distances[active], self.radii[active]
        gradient = (distance - radius) * (distance + radius) / 2
        # 1 / distance is nearly linear in the compliance (Moré and Sorensen), so aim at that.
        secular = np.sqrt(radius * (distance + radius) / 2) / distance
        hessian = self._response(start, offsets[active]) * np.outer(secular, secular)

        scale, values, vectors = Spectrum.of(hessian, FLAT * distance**2)
        root = np.sqrt(np.maximum(values, _LEAST_RESPONSE))
        right = vectors.T @ (gradient / scale) / root
        reached = start + vectors @ (right / root) / scale
        if ((reached < 0) | (reached > most)).any():
            bounds = (-start * scale, (most - start) * scale)
            fit = lsq_linear(root[:, None] * vectors.T, right, bounds, "bvls", _ROUNDING)
            at_bound = [fit.active_mask < 0, fit.active_mask > 0]
            reached = np.select(at_bound, [0.0, most], np.clip(start + fit.x / scale, 0, most))
        goal[active] = reached
        return goal

    def _response(self, compliances: Array, offsets: Array) -> Array:
        """Give how fast each half squared distance falls as each compliance grows."""
        hessian, inverse = self.model.hessian, self.model.inverse()
        moves = [
            inverse(offset / compliance) if compliance else offset - inverse(hessian @ offset)
            for offset, compliance in zip(offsets, compliances)
        ]
        response = offsets @ hessian @ np.transpose(moves)
        return np.asarray((response + response.T) / 2)

    def _line_search(self, start: Array, goal: Array) -> Array:
        """Stop where the model's maximum stops rising, if that is short of the goal."""
        from scipy.optimize import brentq

        @cache  # the root finder must see the very signs that made its bracket
        def slope(share: float) -> float:
            offsets = self._offsets((1 - share) * start + share * goal)
            return float((goal - start) @ ((offsets**2).sum(axis=1) - self.radii**2))

        if not slope(1.0) < 0 < slope(0.0):
            return goal
        share = brentq(slope, 0, 1, xtol=TINY, rtol=_LINE_SEARCH_ACCURACY, disp=False)
        return np.asarray((1 - share) * start + share * goal)
