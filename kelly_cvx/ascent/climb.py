"""Climb a smooth dual function: a step, a line search, and a watch for the boundary."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kelly_cvx.ascent import boundary
from kelly_cvx.ascent.game import Game, Point
from kelly_cvx.ascent.newton import Newton, require_resolved
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Iterate
from kelly_cvx.progress import Progress

DENSE_ROWS = 64
"""Up to this many rows, and up to 1,500 on a small flow, Newton's method is available."""
_DENSE_WORK, _DENSE_ENTRIES, _MOST_DENSE_ROWS = 3e9, 1e8, 1500
_CHEAP_HESSIAN = 100_000  # cells times rows, below which it costs little more than a pass
_NEWTON_STEPS, _TRIAL_STEPS, _SECANT_STEPS = 200, 60, 20_000
_RAREST = 1e-8  # secant steps mix all rows, and so cannot resolve events far rarer than this
_FAR = 15.0  # multipliers this large, on features of unit range, may be running off


class Miss(NamedTuple):
    """How far a point is from the top."""

    rows: Array
    size: Array
    """The scale of each row's moment."""
    relative: float
    """The largest miss against that scale, so that rare events are matched too."""
    certified: float
    """The larger of the residual and the gap that a certificate would show."""


@dataclass
class Climb:
    """The state of one ascent. ``instance`` narrows as the boundary is found."""

    game: Game
    instance: Instance
    progress: Progress
    max_steps: int | None = None
    trace: list[Iterate] = field(default_factory=list)
    runaway: Array | None = None
    widest: list[Array] | None = None

    def __post_init__(self) -> None:
        rows, cells = self.instance.features.size, self.instance.flow.cells
        # Secant steps cannot follow a kink being sharpened, so then a dear Hessian is worth it.
        affordable = cells * rows**2 <= _DENSE_WORK or self.game.kinked(self.instance)
        widest = cells // sum(self.instance.flow.sizes) * max(self.instance.flow.sizes)
        fits = rows <= _MOST_DENSE_ROWS and widest * rows <= _DENSE_ENTRIES
        self.dense = rows <= DENSE_ROWS or (fits and affordable)
        self.cheap = self.dense and (cells * rows <= _CHEAP_HESSIAN or len(self.instance.flow) < 8)
        self.floor = np.zeros(rows)

    def value(self, point: Point) -> float:
        """Give the dual function at a point."""
        return self.instance.region.support(point.theta) - point.sweep.total

    def begin(self, smoothing: float, start: Array | None = None) -> Point:
        """Start at zero, or at given multipliers if they are better and have not run off."""
        features, region = self.instance.features, self.instance.region
        origin = self.game.evaluate(self.instance, np.zeros(features.size), smoothing)
        bound = np.abs(region.nearest(origin.theta))
        floor = np.where(bound > 0, bound, 1e-6 * origin.magnitudes)
        self.floor = np.where(origin.magnitudes > 0, floor + 1e-200, features.norm)
        if not self.dense:
            self.floor = np.maximum(self.floor, _RAREST * features.norm)
        for rows, radius in region.balls:
            self.floor[rows] = np.maximum(self.floor[rows], 1e-3 * radius)
        if start is None or not np.abs(start).max(initial=0) < _FAR:
            return origin
        return max(origin, self.game.evaluate(self.instance, start, smoothing), key=self.value)

    def run(self, point: Point, smoothing: float, aim: float, *, watch: bool) -> Point:
        """Climb until the residual is within ``aim`` or stops falling. The audit has the last word.

        With ``watch``, look out for the boundary, and start again on any face that is found.
        """
        while len(point.theta):
            face, done = self.instance, False
            if not self.dense or not (self.cheap or smoothing):
                point, done = self._by_secants(point, smoothing, aim, watch)
            if self.dense and not done and self.instance is face:
                point = self._by_newton(point, smoothing, aim, watch)
            if self.instance is face:
                break
            point = self.begin(smoothing)
        if len(point.theta) and not smoothing and (error := self.miss(point).relative) > 1e-4:
            raise ConvergenceError(
                f"the fit of the multipliers stopped with a constraint missed by {error:.1e} of "
                "its own size. The targets may be almost infeasible: widen equalities with between"
            )
        return point

    def _by_secants(
        self, point: Point, smoothing: float, aim: float, watch: bool
    ) -> tuple[Point, bool]:
        """Take quasi-Newton steps, briefly if Newton's can follow. Tell whether they sufficed."""
        from kelly_cvx.ascent.secant import Secant  # loads SciPy's solvers, which takes a while

        model, radius = (
            Secant(self.instance.region, careful=len(point.theta) > DENSE_ROWS),
            8 * (smoothing or 1),
        )
        face, best, stalled = self.instance, np.inf, 0
        for count in range(self.max_steps or (_TRIAL_STEPS if self.dense else _SECANT_STEPS)):
            miss = self._record(point)
            step = model.step(point, miss.size)
            # A long step at a small residual is the mark of nearly collinear rows.
            short = len(step) > DENSE_ROWS or np.abs(step).max() <= 100 * aim
            if max(miss.certified, (1e-2 if self.dense else 1e-4) * miss.relative) <= aim and short:
                return point, True
            far = np.abs(point.theta).max() > _FAR
            if self.dense and far and count > 15:
                break
            error = miss.relative * miss.certified
            best, stalled = (error, 0) if error < best / 2 else (best, stalled + 1)
            due = stalled and stalled % (10 if far else 30) == 0
            # Refining a direction costs a Hessian, so it waits for a long stall.
            refine = stalled == 60 and len(step) <= _MOST_DENSE_ROWS
            if stalled > 400 or (watch and due and self._narrow(point, step, refine=refine)):
                break
            after, radius = self._search(point, step, radius, smoothing)
            if after is None and model.exact:
                break
            if after is None:
                model.forget()
            else:
                model.learn(point, after)
                point = after
        if watch and not self.dense and self.instance is face:
            self._narrow(point, step, refine=len(step) <= _MOST_DENSE_ROWS)
        return point, False

    def _by_newton(self, point: Point, smoothing: float, aim: float, watch: bool) -> Point:
        model, sharpness = Newton(self.instance.region), smoothing or 1
        radius, length, best, stalled = 8 * sharpness, np.inf, np.inf, 0
        for count in range(self.max_steps or _NEWTON_STEPS):
            miss = self._record(point)
            # After a short step the Hessian has hardly changed, and the next step only confirms.
            step, before = model.step(point, miss.size, reuse=length < 1e-4 * sharpness), length
            length = float(np.abs(step).max())
            best, stalled = (miss.relative, 0) if miss.relative < best / 2 else (best, stalled + 1)
            stuck = miss.relative < 1e-15 or (stalled >= 4 and best < max(1e-9, 1e-14 / sharpness))
            if stuck or stalled > 30 or max(miss.relative, miss.certified, length) <= aim:
                break
            running = length > max(0.3 * before, 0.01) and count > 3 and count % 3 == 0
            if watch and running and self._narrow(point, step):
                return point
            after, radius = self._search(point, step, radius, smoothing)
            if after is None:
                break
            point = after
        # Far enough out the dual is flat to rounding, and the steps no longer show the way.
        lost = model.flat and np.abs(point.theta).max() > _FAR
        if watch and (length > 1e-4 or lost) and self._narrow(point, step):
            return point
        if watch and length > 0.1 and miss.relative < 1e-9:
            self.runaway = step
        if watch:
            self.widest = point.law
        if model.flat and miss.relative < 1e-7:
            binding = (point.theta != 0) | (miss.rows != 0)
            require_resolved(self.instance, self.widest or point.law, binding, miss.rows, miss.size)
        return point

    def miss(self, point: Point) -> Miss:
        """Measure how far a point is from the top."""
        rows = self.instance.region.target(point.theta, point.moments) - point.moments
        size, distance = point.magnitudes + self.floor, np.abs(rows)
        worth = np.abs(point.theta) @ distance / self.instance.flow.market._weight
        residual = (distance / self.instance.features.norm).max()
        return Miss(rows, size, float((distance / size).max()), float(max(residual, worth)))

    def _record(self, point: Point) -> Miss:
        miss, features = self.miss(point), self.instance.features
        residual = float(np.abs(miss.rows / features.norm).max())
        self.trace.append(Iterate(point.theta / features.scale, self.value(point), residual))
        self.progress.advance(remark=f"residual {residual:.0e}")
        if point.sweep.drift > 1e-7:
            raise ConvergenceError("the values do not settle")
        return miss

    def _narrow(self, point: Point, step: Array, *, refine: bool = True) -> bool:
        narrowed = boundary.search(self.instance, point.theta, step, refine=refine)
        self.instance = narrowed or self.instance
        return narrowed is not None

    def _search(
        self, point: Point, step: Array, radius: float, smoothing: float
    ) -> tuple[Point | None, float]:
        """Backtrack from at most ``radius`` to a gain, and give the next radius.

        Below the value's rounding, the slopes at both ends measure the gain.
        """
        region, length = self.instance.region, max(float(np.abs(step).max()), 1e-300)
        scale = np.abs(point.theta) @ point.magnitudes + abs(point.sweep.total)
        noise, share = (
            1e-11 * (scale + self.instance.flow.market._weight),
            min(radius / length, 1.0),
        )
        for _ in range(30):
            move = share * step
            promised = region.gain(point.theta, move, point.moments)
            if (point.theta + move == point.theta).all():
                break
            if not promised > 0:  # a ball's own curvature can undo a long step
                share /= 4
                continue
            trial = self.game.evaluate(self.instance, point.theta + move, smoothing)
            gained = self.value(trial) - self.value(point)
            if promised < noise and abs(gained) < noise:
                gained = promised - move @ (trial.moments - point.moments) / 2
            if gained >= 0.05 * promised:
                return trial, max(radius if share >= 1 else 0, 4 * share * length)
            share *= float(np.clip(promised / (promised - gained) / 2, 0.1, 0.5))
        return None, radius
