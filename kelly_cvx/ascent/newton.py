"""Newton's step: the exact maximum of σ plus a quadratic model of the rest."""

from functools import cache

import numpy as np

from kelly_cvx.ascent.game import Point
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Mass, gram
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.region import Region

_FLAT = 1e-14  # an eigenvalue of the unit-diagonal Hessian that is lost in its rounding
_FEW = 40
_NOISE = 4e-16
_INCONSISTENT = 1e-10


class Newton:
    """Steps from the dense Hessian."""

    def __init__(self, region: Region) -> None:
        self.region, self.hessian = region, np.zeros((0, 0))
        self.rows = np.zeros(len(region.lower), dtype=bool)
        self.flat = False  # whether the last step met a direction without curvature

    def step(self, point: Point, size: Array, *, reuse: bool) -> Array:
        """Maximise the model. ``size`` is the scale of each row's moment."""
        theta, slack = point.theta, self.region.nearest(point.moments) == point.moments
        # Of many inequalities most are slack, and one that turns out to bind enters next time.
        needed = ~(self.region.signed & slack & (theta == 0)) | (len(size) <= _FEW)
        if not reuse or (needed > self.rows).any():
            self.rows, self.hessian = needed, np.zeros((len(size), len(size)))
            if needed.any():
                self.hessian[np.ix_(needed, needed)] = point.curvature(np.eye(len(size))[:, needed])
        # A row that no law can move has only rounding in the Hessian.
        movable = self.hessian.diagonal() > 1e-24 * size
        hessian = self.hessian if movable.all() else self.hessian * movable * movable[:, None]
        model = _Model(hessian, point.theta, point.moments, size, self.region)
        step, self.flat = model.maximum(), model.flat
        return step

    def require_resolved(self, point: Point, miss: Array, size: Array) -> None:
        """Refuse a leftover residual that lies where rows are nearly, but not quite, dependent."""
        if np.abs(miss / size).max() < 1e-13:
            return
        hessian = point.curvature(np.eye(len(size)))
        rows = np.flatnonzero((point.theta != 0) | (miss != 0))
        scale, values, vectors = spectrum(hessian[np.ix_(rows, rows)], size[rows])
        flat = vectors[:, values <= _FLAT * max(values[-1], 1)]
        along = flat @ (flat.T @ (miss[rows] / scale))
        if np.abs(along * scale / size[rows]).max() < 1e-13:
            return
        direction = np.zeros((len(size), 1))
        direction[rows, 0] = along / scale / np.linalg.norm(along)
        if point.curvature(direction)[0, 0] > 1e-24:
            raise ConvergenceError(
                "some constraints are collinear to 1e-7 or closer without being redundant, so "
                "rounding would decide the bets. Drop one, or constrain their scaled difference"
            )


def tilt(instance: Instance, point: Point, size: Array) -> Field:
    """Tilt a point's law just enough to remove a residual that is down to rounding.

    Large or sharply smoothed multipliers cannot be set finely enough to do so themselves.
    """
    flow, law = instance.flow, list(point.law)
    hessian = variance(instance, flow.forward(point.law), np.arange(len(size)))
    step = _Model(hessian, point.theta, point.moments, size, instance.region).maximum()
    for i, advantage in flow.advantages(point.law, instance.features.reward(flow, step[:, None])):
        law[i] = law[i] * (1 + np.clip(advantage[..., 0], -0.5, 0.5))
        law[i] /= law[i].sum(axis=0)
    return law


def variance(instance: Instance, mass: Mass, rows: Array) -> Array:
    """Give how some rows' moments respond when a law is tilted by those rows."""
    flow, features = instance.flow, instance.features
    advantages = flow.advantages(mass.law, features.reward(flow, np.eye(features.size)[:, rows]))
    return np.asarray(sum(gram(flow.weights[i] * mass.cells(i), a) for i, a in advantages))


def spectrum(hessian: Array, size: Array) -> tuple[Array, Array, Array]:
    """Scale a Hessian to a unit diagonal, so that rare rows count too, and diagonalise it."""
    scale = _scale(hessian, size)
    return scale, *np.linalg.eigh(hessian / scale / scale[:, None])


def _scale(hessian: Array, size: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(hessian.diagonal()) + 1e-12 * size))


class _Model:
    """Maximise σ(θ + d) - moments·d - dᵀHd / 2.

    Intervals are handled by an active set over the signs of θ + d. A ball's term -r‖z‖ is the
    maximum over η of -r(‖z‖²/η + η)/2, so at the right η it is only a ridge on its rows.
    """

    def __init__(
        self, hessian: Array, theta: Array, moments: Array, size: Array, region: Region
    ) -> None:
        self.hessian, self.theta, self.moments = hessian, theta, moments
        self.size, self.region = size, region
        self.step, self.ridge = np.zeros(len(theta)), np.zeros(len(theta))
        self.held = np.zeros(len(theta), dtype=bool)
        self.flat = False

    def maximum(self) -> Array:
        balls = self.region.balls
        if not balls:
            return self._over_intervals()
        for rows, radius in balls:
            self._set_ball(rows, np.linalg.norm(self.theta[rows]) / radius)
        for _ in range(1 if len(balls) == 1 else 30):
            before = self.step.copy()
            for rows, radius in balls:
                self._fit_ball(rows, radius)
            if np.abs(self.step - before).max() <= 1e-3 * np.abs(self.step).max():
                break
        return self.step

    def _set_ball(self, rows: slice, give: float | np.floating) -> None:
        self.held[rows], self.ridge[rows] = give == 0, 1 / give if give else 0.0
        if not give:
            self.step[rows] = -self.theta[rows]

    def _fit_ball(self, rows: slice, radius: float) -> None:
        """Find the ridge at which the model's moments lie on the sphere, if they are not inside."""
        from scipy.optimize import brentq  # slow to import, and most programs never need it

        def inside(give: float) -> float:
            self._set_ball(rows, give)
            step = self._over_intervals()
            offset = (
                (self.theta + step)[rows] / give if give else self._miss(self.region.lower)[rows]
            )
            return float(
                radius / max(float(np.linalg.norm(offset)), 1e-300) - 1
            )  # nearly linear in give

        known = cache(inside)  # the root finder must see the very signs that made its bracket
        if known(0.0) >= 0:
            return
        low, high = 0.0, 1.001 * (np.linalg.norm(self.theta[rows]) or 1.0) / radius
        while known(high) < 0:
            if high * radius > 1e12 * (1 + np.abs(self.theta).max()):
                return  # the ball is out of the model's reach
            low, high = high, 10 * high
        inside(brentq(known, low, high, xtol=1e-300, rtol=1e-15, disp=False))

    def _miss(self, target: Array) -> Array:
        return np.asarray(target - self.moments - self.hessian @ self.step)

    def _over_intervals(self) -> Array:
        region, signed, theta = self.region, self.region.signed, self.theta
        solved = False
        for _ in range(20 + 3 * len(theta)):
            z = theta + self.step
            low, high = self._miss(region.lower), self._miss(region.upper)
            miss = (
                np.where(z > 0, low, np.where(z < 0, high, np.clip(0, low, high))) - self.ridge * z
            )
            idle = signed & (z == 0)
            entering = idle & (np.abs(miss) > _NOISE * self.size)
            if solved and not entering.any():
                break
            free = (~idle | entering) & ~self.held
            while True:
                move = self._solve(free, miss)
                backwards = entering & free & (move * miss < 0)
                if not backwards.any():
                    break
                free &= ~backwards
            if solved and not (entering & free).any():
                break
            crossing = signed & (z * (z + move) < 0)
            solved = not crossing.any()
            self.step = self.step + move if solved else self._stop_at_zero(z, move, crossing)
            if not signed.any():
                break
        return self.step

    def _stop_at_zero(self, z: Array, move: Array, crossing: Array) -> Array:
        """Move to the first change of sign, or past many at once if that gains more."""
        reach = np.divide(-z, move, out=np.full(len(z), np.inf), where=crossing)
        lengths = [reach.min(), *(t for t in (0.03, 0.2, 1.0) if t > reach.min())]
        steps = [np.where(reach <= t, -self.theta, self.step + t * move) for t in lengths]
        return steps[0] if len(steps) == 1 else max(steps, key=self._value)

    def _value(self, step: Array) -> float:
        z, bounds = self.theta + step, Region(self.region.lower, self.region.upper)
        ridge = self.ridge @ (step * (z + self.theta))
        return float(
            bounds.gain(self.theta, step, self.moments) - (step @ self.hessian @ step + ridge) / 2
        )

    def _solve(self, free: Array, miss: Array) -> Array:
        move = np.zeros(len(free))
        if not free.any():
            return move
        hessian = self.hessian[free][:, free] + np.diag(self.ridge[free])
        size = self.size[free]
        if len(size) > _FEW and (quick := _solve_if_regular(hessian, size, miss[free])) is not None:
            move[free] = quick
            return move
        scale, values, vectors = spectrum(hessian, size)
        parts, least = vectors.T @ (miss[free] / scale), _FLAT * max(values[-1], 1)
        flat = values <= least
        self.flat = bool(flat.any())
        # Redundant rows whose targets disagree only by rounding must not send θ off to infinity.
        if (
            flat.any()
            and (np.abs(vectors[:, flat] @ parts[flat]) * scale <= _INCONSISTENT * size).all()
        ):
            parts[flat] = 0
        move[free] = vectors @ (parts / np.maximum(values, least)) / scale
        return move


def _solve_if_regular(hessian: Array, size: Array, miss: Array) -> Array | None:
    """Solve by Cholesky, which is ten times faster than the spectrum, if that is safe."""
    from scipy.linalg import lapack  # slow to import, and small problems never need it

    scale = _scale(hessian, size)
    scaled = hessian / scale / scale[:, None]
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, max(np.abs(scaled).sum(axis=0).max(), 1))[0] < 1e-11:
        return None
    return np.asarray(lapack.dpotrs(factor, miss / scale)[0] / scale)
