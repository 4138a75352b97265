"""Climb a smooth dual function: a step, a line search, and a watch for the boundary."""

from dataclasses import dataclass, field

import numpy as np

from kelly_cvx.ascent import boundary
from kelly_cvx.ascent.game import Game, Point
from kelly_cvx.ascent.newton import Newton
from kelly_cvx.ascent.secant import Secant
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Iterate
from kelly_cvx.progress import Progress

DENSE_ROWS = 64
"""Up to this many rows, steps always come from a dense Hessian."""
_DENSE_WORK, _MOST_DENSE_ROWS = 3e8, 1500
_CHEAP_HESSIAN = 100_000  # cells times rows, below which it costs little more than a pass
_NEWTON_STEPS, _SECANT_STEPS = 200, 20_000
_FAR = 15.0  # multipliers this large, on features of unit range, may be running off


@dataclass
class Climb:
    """The state of one ascent. ``instance`` narrows as the boundary is found."""

    game: Game
    instance: Instance
    progress: Progress
    max_steps: int | None = None
    trace: list[Iterate] = field(default_factory=list)
    runaway: Array | None = None

    def __post_init__(self) -> None:
        rows = self.instance.features.size
        affordable = rows <= _MOST_DENSE_ROWS and self.instance.flow.cells * rows**2 <= _DENSE_WORK
        self.dense = rows <= DENSE_ROWS or affordable
        self.floor, self.unspent = np.zeros((2, rows))

    def value(self, point: Point) -> float:
        """Give the dual function at a point."""
        return self.instance.region.support(point.theta) - point.sweep.total

    def begin(self, smoothing: float, start: Array | None = None) -> Point:
        """Start at zero, or at given multipliers if they are better and have not run off."""
        features, region = self.instance.features, self.instance.region
        origin = self.game.evaluate(self.instance, np.zeros(features.size), smoothing)
        # A residual is judged against its row's own scale, so that rare events are matched too.
        bound = np.abs(region.nearest(origin.theta))
        floor = np.where(bound > 0, bound, 1e-6 * origin.magnitudes)
        self.floor = np.where(origin.magnitudes > 0, floor + 1e-200, features.norm)
        if start is None or not np.abs(start).max(initial=0) < _FAR:
            return origin
        return max(origin, self.game.evaluate(self.instance, start, smoothing), key=self.value)

    def run(self, point: Point, smoothing: float, aim: float, *, watch: bool) -> Point:
        """Climb until the residual is within ``aim`` or stops falling. The audit has the last word."""
        if not len(point.theta):
            return point
        while True:
            before = self.instance
            point = self._on_one_face(point, smoothing, aim, watch)
            if self.instance is before:
                return point
            point = self.begin(smoothing)

    def _residuals(self, point: Point) -> tuple[Array, Array, float]:
        miss = self.instance.region.target(point.theta, point.moments) - point.moments
        size = point.magnitudes + self.floor
        return miss, size, float(np.abs(miss / size).max())

    def _on_one_face(self, point: Point, smoothing: float, aim: float, watch: bool) -> Point:
        instance, features = self.instance, self.instance.features
        thrifty = instance.flow.cells * features.size > _CHEAP_HESSIAN and not smoothing
        model = Newton(instance.region, thrifty=thrifty) if self.dense else Secant(instance.region)
        patience, pause = (4, 3) if self.dense else (150, 60)
        radius, length, best, stalled = 8 * (smoothing or 1), np.inf, np.inf, 0
        miss, size, error = self._residuals(point)
        for count in range(self.max_steps or (_NEWTON_STEPS if self.dense else _SECANT_STEPS)):
            residual = float(np.abs(miss / features.norm).max())
            self.trace.append(Iterate(point.theta / features.scale, self.value(point), residual))
            self.progress.advance(remark=f"residual {residual:.0e}")
            if point.sweep.drift > 1e-7:
                raise ConvergenceError("the values do not settle")
            worth = np.abs(point.theta) @ np.abs(miss) / instance.flow.market._weight
            if not self.dense and max(residual, worth, 1e-4 * error) <= aim:
                return point
            step, before = model.step(point, size), length
            length = float(np.abs(step).max())
            if self.dense and max(error, length, worth) <= aim:
                break
            best, stalled = (error, 0) if error < best / 2 else (best, stalled + 1)
            stuck = error < 1e-15 or (stalled >= patience and best < 1e-9 / (smoothing or 1))
            running = length > max(0.3 * before, 0.01) if self.dense else stalled > pause // 2
            if (
                watch
                and running
                and count > pause
                and count % pause == 0
                and self._narrow(point, step)
            ):
                return point
            found = (
                None
                if stuck
                else self._search(point, step, radius / max(length, 1e-300), smoothing)
            )
            if found is None:
                if stuck or model.exact:
                    break
                model.forget()
                continue
            after, share = found
            radius = max(radius if share >= 1 else 0, 4 * share * length)
            previous, (miss, size, error) = error, self._residuals(after)
            model.learn(point, after, error / previous)
            point = after
        self.unspent = step
        # Far enough out the dual is flat to rounding, and the steps no longer show the way.
        lost = isinstance(model, Newton) and model.flat and np.abs(point.theta).max() > _FAR
        if watch and (length > 1e-4 or lost) and self._narrow(point, step):
            return point
        if watch and length > 0.1 and error < 1e-9:
            self.runaway = step
        if isinstance(model, Newton) and model.flat and error < 1e-9 and not smoothing:
            model.require_resolved(point, miss, size)
        if error > 1e-6 and not smoothing:
            raise ConvergenceError(
                f"the fit of the multipliers stopped with a constraint missed by {error:.1e} of its "
                "own size. The targets may be almost infeasible: widen equalities with between"
            )
        return point

    def _narrow(self, point: Point, step: Array) -> bool:
        narrowed = boundary.search(self.instance, point.theta, step, refine=self.dense)
        self.instance = narrowed or self.instance
        return narrowed is not None

    def _search(
        self, point: Point, step: Array, most: float, smoothing: float
    ) -> tuple[Point, float] | None:
        """Backtrack to a gain. Below the value's rounding, the slopes at both ends measure it."""
        region, share = self.instance.region, min(most, 1.0)
        scale = np.abs(point.theta) @ point.magnitudes + abs(point.sweep.total)
        noise = 1e-11 * (scale + self.instance.flow.market._weight)
        for _ in range(30):
            move = share * step
            promised = region.gain(point.theta, move, point.moments)
            if not promised > 0 or (point.theta + move == point.theta).all():
                return None
            trial = self.game.evaluate(self.instance, point.theta + move, smoothing)
            gained = self.value(trial) - self.value(point)
            if promised < noise and abs(gained) < noise:
                gained = promised - move @ (trial.moments - point.moments) / 2
            if gained >= 0.05 * promised:
                return trial, share
            share *= float(np.clip(promised / (promised - gained) / 2, 0.1, 0.5))
        return None
