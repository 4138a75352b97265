"""Limited-memory BFGS steps, for more rows than a dense Hessian is worth."""

import numpy as np

from kelly_cvx.ascent.game import Point
from kelly_cvx.model.base import Array
from kelly_cvx.model.region import Region

MEMORY = 200


class Secant:
    """Steps within the orthant of the current signs, scaled by each row's magnitude."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.forget()

    def forget(self) -> None:
        """Start again from the scaled gradient."""
        self.steps, self.changes = np.zeros((2, 0, len(self.region.lower)))

    @property
    def exact(self) -> bool:
        """Whether the next step owes nothing to earlier ones."""
        return not len(self.steps)

    def learn(self, before: Point, after: Point, progress: float) -> None:
        """Remember how the moments answered a step."""
        change = after.moments - before.moments
        for rows, _ in self.region.balls:
            if before.theta[rows].any() and after.theta[rows].any():
                old, new = (self.region.target(p.theta, p.moments) for p in (before, after))
                change[rows] -= new[rows] - old[rows]
        self.steps = np.vstack([self.steps[1 - MEMORY :], after.theta - before.theta])
        self.changes = np.vstack([self.changes[1 - MEMORY :], change])

    def step(self, point: Point, size: Array) -> Array:
        """Apply the inverse Hessian that the remembered steps imply to the residual."""
        from scipy.linalg import (
            solve_triangular,
        )  # slow to import, and small problems never need it

        region, theta = self.region, point.theta
        miss = region.target(theta, point.moments) - point.moments
        free = ~region.signed | (theta != 0) | (miss != 0)
        for rows, _ in region.balls:
            free[rows] = theta[rows].any() or miss[rows].any()
        diagonal = free / size
        steps, changes = self.steps * free, self.changes * free
        bends = np.einsum("ik,ik->i", steps, changes)
        good = bends > 1e-10 * np.sqrt((steps**2 @ size) * (changes**2 @ diagonal))
        step = diagonal * miss
        if good.any():
            steps, changes, bends = steps[good], changes[good], bends[good]
            diagonal = diagonal * bends[-1] / (changes[-1] ** 2 @ diagonal)
            # The two-loop recursion, with each loop written as one triangular solve.
            upper = steps @ changes.T
            first = solve_triangular(upper, steps @ miss, check_finite=False)
            step = diagonal * (miss - first @ changes)
            right = bends * first - changes @ step
            step += solve_triangular(upper, right, trans="T", check_finite=False) @ steps
        sign = np.where(theta != 0, theta, miss)
        step = np.where(region.signed & (sign * (theta + step) < 0), -theta, step)
        for rows, _ in region.balls:
            if not theta[rows].any():
                step[rows] = miss[rows] / size[rows].mean()
            elif theta[rows] @ (theta + step)[rows] < 0:
                step[rows] = -theta[rows]
        return np.asarray(step)
