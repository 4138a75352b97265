"""Backtrack along a step, from a trust radius, until the dual function rises enough."""

from collections.abc import Callable

import numpy as np

from kelly_cvx.ascent.objective import Evaluation, dual_value
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import TINY, Array

_FIRST_RADIUS = 8  # in units: on a feature of unit range, this multiplies the odds by e^8
_EXPANSION = 4  # of the radius, beyond the last step that was taken
_SUFFICIENT_GAIN = 0.05  # the share of the first-order gain that a step must keep (Armijo)
_SHRINK = (0.1, 0.5)  # the range of the factor by which a failed step is cut
_MAX_TRIALS = 30
_NOISE = 1e-11  # the relative rounding of the dual function, generously


class LineSearch:
    """Keeps the trust radius from one step to the next. ``unit`` is as for Newton's step."""

    def __init__(
        self, instance: Instance, evaluate: Callable[[Array], Evaluation], unit: float
    ) -> None:
        self._instance, self._evaluate = instance, evaluate
        self._radius = _FIRST_RADIUS * unit

    def __call__(self, start: Evaluation, step: Array) -> Evaluation | None:
        """Give the first point along the step that gains enough, or None."""
        instance, theta = self._instance, start.theta
        length = max(float(np.abs(step).max()), TINY)
        noise = _NOISE * (np.abs(theta) @ start.magnitudes + abs(start.total) + instance.weight)
        value, share = dual_value(instance, start), min(self._radius / length, 1.0)
        for _ in range(_MAX_TRIALS):
            move = share * step
            promised = instance.knowledge.gain(theta, move, start.moments)
            if (theta + move == theta).all() or not promised > 0:
                break
            trial = self._evaluate(theta + move)
            gained = dual_value(instance, trial) - value
            if promised < noise and abs(gained) < noise:
                # Below the value's rounding, the slopes at both ends measure the gain.
                gained = promised - move @ (trial.moments - start.moments) / 2
            if gained >= _SUFFICIENT_GAIN * promised:
                taken = _EXPANSION * share * length
                self._radius = max(self._radius, taken) if share >= 1 else taken
                return trial
            parabola_top = promised / (promised - gained) / 2
            share *= float(np.clip(parabola_top, *_SHRINK))
        return None
