"""Limited-memory BFGS steps, for when a Hessian at every step would cost too much."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from kelly_cvx.ascent.game import Point
from kelly_cvx.model.base import Array
from kelly_cvx.model.region import Region

_MEMORY = 60
_RIDGE = 1e-8


class Secant:
    """Steps within the orthant of the current signs.

    The remembered steps correct a base matrix: the point's sketch of the Hessian if it can draw
    one, and else each row's magnitude. The sketch is redrawn when the magnitudes have changed.

    No line search sees a rare row overshoot. Where nothing will follow to mend that, steps are
    ``careful``: each row's is damped by its own miss, and bounded.
    """

    def __init__(self, region: Region, *, careful: bool) -> None:
        self.region, self.careful = region, careful
        self.forget()

    def forget(self) -> None:
        """Start again from a fresh base."""
        self.steps, self.changes = np.zeros((2, 0, len(self.region.lower)))
        self.base: Callable[[Array], Array] | None = None
        self.rows, self.drawn_at, self.age = np.zeros(0, dtype=int), np.zeros(0), 0

    @property
    def exact(self) -> bool:
        """Whether the next step owes nothing to earlier ones."""
        return not len(self.steps)

    def learn(self, before: Point, after: Point) -> None:
        """Remember how the moments answered a step."""
        change = after.moments - before.moments
        for rows, _ in self.region.balls:
            if before.theta[rows].any() and after.theta[rows].any():
                old, new = (self.region.target(p.theta, p.moments) for p in (before, after))
                change[rows] -= new[rows] - old[rows]
        self.steps = np.vstack([self.steps[1 - _MEMORY :], after.theta - before.theta])
        self.changes = np.vstack([self.changes[1 - _MEMORY :], change])
        self.age += 1

    def step(self, point: Point, size: Array) -> Array:
        """Apply the inverse Hessian that the remembered steps imply to the residual."""
        region, theta = self.region, point.theta
        miss = region.target(theta, point.moments) - point.moments
        miss[np.abs(miss) < 1e-14 * size] = 0  # rounding in common rows would drown the rare ones
        free = ~region.signed | (theta != 0) | (miss != 0)
        for rows, _ in region.balls:
            free[rows] = theta[rows].any() or miss[rows].any()
        # A multiplier about to reach zero goes there by itself, so that it cannot jam the rest.
        leaving = region.signed & (theta * (theta + miss / size) < 0)
        free &= ~leaving
        self._draw(point, miss, size, free)

        def inverse(vector: Array) -> Array:
            result = vector / size
            if self.base is not None:
                result[self.rows] = self.base(vector[self.rows])
            return np.asarray(result * free)

        steps, changes = self.steps * free, self.changes * free
        bends = np.einsum("ik,ik->i", steps, changes)
        good = bends > 1e-10 * np.sqrt((steps**2 @ size) * (changes**2 @ (1 / size)))
        if good.any():
            steps, changes, bends = steps[good], changes[good], bends[good]
            # The two-loop recursion, with each loop written as one triangular solve.
            upper, scale = steps @ changes.T, bends[-1] / (changes[-1] @ inverse(changes[-1]))
            first = solve_triangular(upper, steps @ miss, check_finite=False)
            step = scale * inverse(miss - first @ changes)
            right = bends * first - changes @ step
            step += solve_triangular(upper, right, trans="T", check_finite=False) @ steps
        else:
            step = inverse(miss)
        step = np.where(leaving, -theta, step)
        sign, promised = np.where(theta != 0, theta, miss), step @ miss
        for share in 0.4 ** np.arange(20):
            # Stopping some multipliers short bends the step, which may cost it its slope.
            bent = np.clip(share * step, -1, 1) if self.careful else share * step
            bent = np.where(region.signed & (sign * (theta + bent) < 0), -theta, bent)
            if bent @ miss >= 0.3 * share * promised:
                break
        step = bent
        for rows, _ in region.balls:
            if not theta[rows].any():
                step[rows] = miss[rows] / size[rows].mean()
            elif theta[rows] @ (theta + step)[rows] < 0:
                step[rows] = -theta[rows]
        return np.asarray(step)

    def _draw(self, point: Point, miss: Array, size: Array, free: Array) -> None:
        """Sketch the Hessian over the free rows, unless the last sketch still serves."""
        if len(self.drawn_at):
            moved = np.abs(np.log(size / self.drawn_at))
            changed = len(np.setxor1d(self.rows, np.flatnonzero(free), assume_unique=True))
            stale = np.mean(moved) > 0.03 or changed > 0.05 * len(self.rows)
            # A sketch of many rows costs many passes, so it is kept for longer.
            if self.base is None or not stale or self.age < 2 + len(self.rows) // 70:
                return
        self.rows, self.drawn_at, self.age = np.flatnonzero(free), size, 0
        sketch = point.sketch(self.rows) if free.any() else None
        if sketch is None:
            return
        ridge = _RIDGE * (sketch.diagonal() + size[self.rows]) + self.careful * np.abs(
            miss[self.rows]
        )
        for rows, radius in self.region.balls:
            if length := np.linalg.norm(point.theta[rows]):
                ridge[(self.rows >= rows.start) & (self.rows < rows.stop)] += radius / length
        sketch[np.diag_indices_from(sketch)] += ridge
        self.base = partial(cho_solve, cho_factor(sketch, check_finite=False), check_finite=False)
        self.steps, self.changes = self.steps[:0], self.changes[:0]
