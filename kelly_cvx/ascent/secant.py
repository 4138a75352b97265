"""Limited-memory BFGS steps, for when a Hessian at every step would cost too much."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from kelly_cvx.ascent.cost import FEW_ROWS
from kelly_cvx.ascent.distance import Distance
from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.knowledge.product import Knowledge
from kelly_cvx.numerics.arrays import Array

_MEMORY = 60
_RIDGE = 1e-8  # keeps the sketch of redundant rows positive definite
_LEAST_CURVATURE = 1e-10  # the cosine between a step and its response, below which it is ignored
# Stopping some multipliers short bends a step. It is shortened until it keeps this much slope.
_KEPT_SLOPE, _SHORTER = 0.3, 0.4 ** np.arange(20)
# A sketch is stale once the rows' sizes, or the set of free rows, have changed by these shares.
_STALE_SIZES, _STALE_ROWS = 0.03, 0.05
_STALE_THETA = 0.12  # or the multipliers by this one, where they are few and so the sketch is cheap
_ROWS_A_PASS = 70  # a sketch costs about one pass for this many rows, and is kept for as many steps


class Secant:
    """Steps within the orthant of the current signs.

    The remembered steps correct a base matrix: a sketch of the Hessian if one can be drawn, and
    else each row's size.

    No line search sees a rare row overshoot. Past a few rows, where Newton's steps may not follow
    to mend that, each row's step is damped by its own miss, and bounded.
    """

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self._damped = knowledge.size > FEW_ROWS
        self._forget()

    def _forget(self) -> None:
        self._steps = self._responses = np.zeros((0, self._knowledge.size))
        self._sketch: Callable[[Array], Array] | None = None
        self._sketched_rows = np.zeros(0, dtype=int)
        self._sketched_sizes: Array | None = None
        self._age = 0

    def restart(self) -> bool:
        """Drop the memory, and tell whether there was any to blame for a failed step."""
        remembered = bool(len(self._steps))
        self._forget()
        return remembered

    def learn(self, before: Evaluation, after: Evaluation) -> None:
        """Remember how the gradient answered a step."""
        knowledge = self._knowledge
        response = after.moments - before.moments
        curved = knowledge.curvature(before.theta) * knowledge.curvature(after.theta) > 0
        if curved.any():
            old, new = (knowledge.target(end.theta, end.moments) for end in (before, after))
            response[curved] -= new[curved] - old[curved]
        self._steps = np.vstack([self._steps[1 - _MEMORY :], after.theta - before.theta])
        self._responses = np.vstack([self._responses[1 - _MEMORY :], response])
        self._age += 1

    def step(self, evaluation: Evaluation, distance: Distance) -> Array:
        """Apply the inverse Hessian that the remembered steps imply to the gradient."""
        knowledge, theta, size = self._knowledge, evaluation.theta, distance.size
        miss = distance.miss
        free = ~knowledge.resting(theta, miss)
        if self._sketch_is_stale(theta, size, free):
            self._draw_sketch(evaluation, miss, size, free)
        step = self._bfgs(miss, size, free)
        return knowledge.stop_at_kink(theta, self._within_orthant(theta, step, miss), miss, size)

    def _bfgs(self, miss: Array, size: Array, free: Array) -> Array:
        def base(vector: Array) -> Array:
            result = vector / size
            if self._sketch is not None:
                result[self._sketched_rows] = self._sketch(vector[self._sketched_rows])
            return np.asarray(result * free)

        steps, responses = self._steps * free, self._responses * free
        curvatures = np.einsum("ik,ik->i", steps, responses)
        lengths = np.sqrt((steps**2 @ size) * (responses**2 @ (1 / size)))
        usable = curvatures > _LEAST_CURVATURE * lengths
        if not usable.any():
            return base(miss)
        steps, responses, curvatures = steps[usable], responses[usable], curvatures[usable]
        # The two-loop recursion, with each loop written as one triangular solve.
        products = steps @ responses.T
        first = solve_triangular(products, steps @ miss, check_finite=False)
        scale = curvatures[-1] / (responses[-1] @ base(responses[-1]))
        step = scale * base(miss - first @ responses)
        right = curvatures * first - responses @ step
        second = solve_triangular(products, right, trans="T", check_finite=False)
        return np.asarray(step + second @ steps)

    def _within_orthant(self, theta: Array, step: Array, miss: Array) -> Array:
        sign, slope = np.where(theta != 0, theta, miss), step @ miss
        for share in _SHORTER:
            bent = np.clip(share * step, -1, 1) if self._damped else share * step
            bent = np.where(self._knowledge.inequality & (sign * (theta + bent) < 0), -theta, bent)
            if bent @ miss >= _KEPT_SLOPE * share * slope:
                break
        return np.asarray(bent)

    def _sketch_is_stale(self, theta: Array, size: Array, free: Array) -> bool:
        if self._sketched_sizes is None:
            return True
        rows = self._sketched_rows
        if self._sketch is None:
            return False
        moved = np.linalg.norm(theta - self._sketched_theta)
        if not self._damped and moved > _STALE_THETA * np.linalg.norm(theta):
            return True
        if self._age < 2 + len(rows) // _ROWS_A_PASS:
            return False
        resized = np.abs(np.log(size / self._sketched_sizes)).mean()
        swapped = len(np.setxor1d(rows, np.flatnonzero(free), assume_unique=True))
        return bool(resized > _STALE_SIZES or swapped > _STALE_ROWS * len(rows))

    def _draw_sketch(self, evaluation: Evaluation, miss: Array, size: Array, free: Array) -> None:
        rows = self._sketched_rows = np.flatnonzero(free)
        self._sketched_theta, self._sketched_sizes, self._age = evaluation.theta, size, 0
        sketch = evaluation.sketch(rows) if len(rows) else None
        if sketch is None:
            return
        ridge = _RIDGE * (sketch.diagonal() + size[rows]) + self._damped * np.abs(miss[rows])
        ridge += self._knowledge.curvature(evaluation.theta)[rows]
        sketch[np.diag_indices_from(sketch)] += ridge
        self._sketch = partial(
            cho_solve, cho_factor(sketch, check_finite=False), check_finite=False
        )
        self._steps = self._responses = self._steps[:0]
