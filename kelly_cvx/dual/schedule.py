"""What Algorithm 1 leaves open: its learning rate, and when to stop."""

import math
from collections.abc import Callable

import numpy as np

from kelly_cvx.ascent.boundary import look_for_face
from kelly_cvx.ascent.objective import Trace
from kelly_cvx.audit.miss import Miss
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ModelError
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import TINY, Array

MAX_STEPS = 20_000
_FIRST_RATE = 8.0  # twice the inverse of the greatest variance of a feature of unit range
_DECAY_STEPS = 10_000
_GAP_SHARE = 4  # the certificate's gap counts the miss in both bounds, and needs room besides
_RELATIVE_ALLOWANCE = 10  # a row's miss against its own magnitude may be this many tolerances
_FIRST_LOOK = 64  # the step of the first look for a boundary. Then each power of two has one


class Schedule:
    """By default the rate is in units of each feature's range, and is halved on overshooting."""

    def __init__(self, instance: Instance) -> None:
        self._rate = _FIRST_RATE * instance.knowledge.shared(1 / instance.features.span)

    def learning_rate(self, t: int) -> Array:
        """Give λ_t for each row."""
        return np.asarray(self._rate / np.sqrt(1 + t / _DECAY_STEPS))

    def overshot(self, t: int, before: Passes, after: Passes) -> bool:
        """Tell whether a step was too long, for the curvature along it, to be sure of a gain."""
        move = after.theta - before.theta
        curvature = move @ (after.moments - before.moments)
        return math.isinf(after.total) or bool(curvature > move @ (move / self.learning_rate(t)))

    def halve(self) -> None:
        """Halve every later rate."""
        self._rate = self._rate / 2


class GivenSchedule(Schedule):
    """The user's own rate, in the units of the user's statistics."""

    def __init__(self, instance: Instance, rate: float | Callable[[int], float]) -> None:
        self._units, self._given = instance.features.scale**2, rate

    def learning_rate(self, t: int) -> Array:
        rate = self._given(t) if callable(self._given) else self._given
        if not 0 < rate < np.inf:
            raise ModelError(f"learning_rate is {rate!r} at step {t}: it must be positive")
        return np.asarray(self._units * rate)

    def overshot(self, t: int, before: Passes, after: Passes) -> bool:
        return False


class Monitor:
    """Records each step, stops at the tolerance, and looks for a boundary from time to time.

    Gradient steps cannot tell slow progress from constraints that no law meets. The audit can.
    """

    def __init__(self, instance: Instance, trace: Trace, tol: float, max_steps: int | None) -> None:
        self._instance, self._trace = instance, trace
        self._tol, self._max_steps = tol, max_steps or MAX_STEPS
        self.relative_error = np.inf

    def finished(self, t: int, passes: Passes) -> bool:
        """Tell whether to stop after ``t`` steps."""
        instance = self._instance
        miss = Miss.of(instance, passes.moments, passes.theta)
        self._trace.record(instance, passes, miss.residual)
        relative = np.abs(miss.rows) / np.maximum(passes.magnitudes, TINY)
        self.relative_error = float(relative.max(initial=0)) / _RELATIVE_ALLOWANCE
        gap = _GAP_SHARE * miss.worth(passes.theta) / instance.weight
        finished = max(miss.residual, gap, self.relative_error) <= self._tol or t == self._max_steps
        if finished or (t >= _FIRST_LOOK and t.bit_count() == 1):
            look_for_face(instance, passes.theta, miss.rows)
        return finished
