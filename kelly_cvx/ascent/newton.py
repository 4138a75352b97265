"""Newton's step: the exact maximum of σ plus a quadratic model of the rest."""

from collections.abc import Callable
from functools import cache

import numpy as np

from kelly_cvx.ascent.game import Point
from kelly_cvx.audit.face import INFEASIBLE
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Mass, gram
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.region import Region

_FLAT = 1e-14  # an eigenvalue of the unit-diagonal Hessian that is lost in its rounding
_FEW = 40
_NOISE = 4e-16
_INCONSISTENT = 2 * INFEASIBLE
_NO_RESIDUAL = 1e-13
COLLINEAR = (
    "some constraints are nearly collinear without being redundant, so rounding would decide the "
    "bets. Drop one, or constrain their scaled difference"
)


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


def require_resolved(instance: Instance, law: Field, rows: Array, miss: Array, size: Array) -> None:
    """Refuse a leftover residual that lies where rows are nearly, but not quite, dependent.

    Dependence is a property of the rows, so it is judged by their plain variance under a law.
    """
    if np.abs(miss / size).max() < _NO_RESIDUAL:
        return
    mass, basis = instance.flow.forward(law), np.eye(len(size))[:, rows]
    scale, values, vectors = spectrum(variance(instance, mass, basis), size[rows])
    flat = vectors[:, values <= _FLAT * max(values[-1], 1)]
    along = flat @ (flat.T @ (miss[rows] / scale))
    if np.abs(along * scale / size[rows]).max() < _NO_RESIDUAL:
        return
    direction = basis @ (along / scale / np.linalg.norm(along))
    if variance(instance, mass, direction[:, None])[0, 0] > 1e-24:
        raise ConvergenceError(COLLINEAR)


def nearly_collinear(instance: Instance, law: Field, rows: Array, size: Array) -> bool:
    """Tell whether some rows are dependent to about 1e-5, without being redundant."""
    mass, basis = instance.flow.forward(law), np.eye(len(size))[:, rows]
    scale, values, vectors = spectrum(variance(instance, mass, basis), size[rows])
    directions = basis @ (vectors[:, values <= 1e-10] / scale[:, None])
    return bool(directions.size) and variance(instance, mass, directions).trace() > 1e-24


def tilt(instance: Instance, point: Point, size: Array) -> Field:
    """Tilt a point's law just enough to remove a residual that is down to rounding.

    Large or sharply smoothed multipliers cannot be set finely enough to do so themselves.
    """
    flow, law = instance.flow, list(point.law)
    hessian = variance(instance, flow.forward(point.law), np.eye(len(size)))
    step = _Model(hessian, point.theta, point.moments, size, instance.region).maximum()
    for i, advantage in flow.advantages(point.law, instance.features.reward(flow, step[:, None])):
        law[i] = law[i] * (1 + np.clip(advantage[..., 0], -0.5, 0.5))
        law[i] /= law[i].sum(axis=0)
    return law


def variance(instance: Instance, mass: Mass, directions: Array) -> Array:
    """Give how the moments respond along some directions when a law is tilted along them."""
    flow, features = instance.flow, instance.features
    advantages = flow.advantages(mass.law, features.reward(flow, directions))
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
        if not self.region.balls:
            return self._over_intervals()
        radii = np.array([ball.radius for ball in self.region.balls])
        gives = (
            np.array([np.linalg.norm(self.theta[rows]) for rows, _ in self.region.balls]) / radii
        )
        most = 100 * (1 + np.abs(self.theta).max()) / radii
        offsets, before = self._offsets(gives), np.inf

        def error(gives: Array, offsets: Array) -> float:
            excess = np.linalg.norm(offsets, axis=1) / radii - 1
            return float(np.maximum(excess * (gives < most), -excess * (gives > 0)).max())

        for _ in range(30):
            now = error(gives, offsets)
            if now <= 1e-15 or 1e-6 > now > before / 2:
                break
            move = self._newton_on_gives(gives, offsets, radii, most)

            @cache
            def slope(share: float) -> float:
                squares = (self._offsets(gives + share * move) ** 2).sum(axis=1)
                return float(move @ (squares - radii**2))

            offsets = self._offsets(gives + move)
            if (
                now > 1e-6
                and error(gives + move, offsets) > now / 2
                and slope(1.0) < 0 < slope(0.0)
            ):
                from scipy.optimize import brentq

                move *= brentq(slope, 0, 1, xtol=1e-300, rtol=1e-3, disp=False)
                offsets = self._offsets(gives + move)
            elif slope.cache_info().currsize:
                offsets = self._offsets(gives + move)
            gives, before = (
                np.where(move == most - gives, most, np.clip(gives + move, 0, most)),
                now,
            )
        return self.step

    def _offsets(self, gives: Array) -> Array:
        balls = self.region.balls
        for (rows, _), give in zip(balls, gives):
            self.held[rows], self.ridge[rows] = give <= 0, 1 / give if give > 0 else 0.0
            if give <= 0:
                self.step[rows] = -self.theta[rows]
        step = self._over_intervals()
        offsets, miss = np.zeros((len(balls), len(step))), self._miss(self.region.lower)
        for b, ((rows, _), give) in enumerate(zip(balls, gives)):
            offsets[b, rows] = (self.theta + step)[rows] / give if give > 0 else miss[rows]
        return offsets

    def _newton_on_gives(self, gives: Array, offsets: Array, radii: Array, most: Array) -> Array:
        from scipy.optimize import lsq_linear

        distances = np.linalg.norm(offsets, axis=1)
        active = ((gives > 0) | (distances > radii)) & (distances > 0)
        move = -gives
        if not active.any():
            return move
        flat = self.flat
        inverse = self._inverse(~(self.region.signed & (self.theta + self.step == 0)) & ~self.held)
        self.flat = flat
        changes = np.array(
            [
                inverse(o / g) if g > 0 else o - inverse(self.hessian @ o)
                for o, g in zip(offsets[active], gives[active])
            ]
        )
        d, r = distances[active], radii[active]
        response = offsets[active] @ self.hessian @ changes.T
        secular = np.sqrt(r * (d + r) / 2) / d
        response = (response + response.T) / 2 * secular * secular[:, None]
        scale, values, vectors = spectrum(response, 1e-12 * d**2)
        root = np.sqrt(np.maximum(values, 1e-10))
        factor = root[:, None] * vectors.T
        pull = vectors.T @ ((d - r) * (d + r) / 2 / scale) / root
        newton = vectors @ (pull / root) / scale
        low, high = -gives[active], (most - gives)[active]
        if ((newton < low) | (newton > high)).any():
            fit = lsq_linear(factor, pull, (low * scale, high * scale), method="bvls", tol=1e-15)
            newton = np.where(
                fit.active_mask < 0, low, np.where(fit.active_mask > 0, high, fit.x / scale)
            )
        move[active] = newton
        return move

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
                move = self._inverse(free)(miss)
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

    def _inverse(self, free: Array) -> Callable[[Array], Array]:
        """Factor the model over the free rows. Give the map from a miss to the move that ends it."""
        hessian = self.hessian[free][:, free] + np.diag(self.ridge[free])
        size = self.size[free]
        solve = _cholesky(hessian, size) if len(size) > _FEW else None
        if solve is None and free.any():
            solve, self.flat = _by_spectrum(hessian, size)

        def inverse(miss: Array) -> Array:
            move = np.zeros(len(free))
            if solve is not None:
                move[free] = solve(miss[free])
            return move

        return inverse


def _by_spectrum(hessian: Array, size: Array) -> tuple[Callable[[Array], Array], bool]:
    scale, values, vectors = spectrum(hessian, size)
    least = _FLAT * max(values[-1], 1)
    flat = values <= least

    def solve(miss: Array) -> Array:
        parts = vectors.T @ (miss / scale)
        if flat.any():
            # Redundant rows whose targets disagree only by rounding must not send θ off to
            # infinity. The rows share the disagreement in proportion to their sizes.
            root = np.sqrt(size)
            shared = root * np.linalg.lstsq(vectors[:, flat].T * (root / scale), parts[flat])[0]
            if (np.abs(shared) <= _INCONSISTENT * size).all():
                parts = np.where(flat, 0.0, vectors.T @ ((miss - shared) / scale))
        return np.asarray(vectors @ (parts / np.maximum(values, least)) / scale)

    return solve, bool(flat.any())


def _cholesky(hessian: Array, size: Array) -> Callable[[Array], Array] | None:
    """Solve by Cholesky, which is ten times faster than the spectrum, if that is safe."""
    from scipy.linalg import lapack  # slow to import, and small problems never need it

    scale = _scale(hessian, size)
    scaled = hessian / scale / scale[:, None]
    factor, failed = lapack.dpotrf(scaled)
    if failed or lapack.dpocon(factor, max(np.abs(scaled).sum(axis=0).max(), 1))[0] < 1e-11:
        return None
    return lambda miss: np.asarray(lapack.dpotrs(factor, miss / scale)[0] / scale)
