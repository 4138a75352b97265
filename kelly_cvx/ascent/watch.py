"""When to look for the boundary. Looking costs several passes, so it waits for a symptom."""

import numpy as np

from kelly_cvx.ascent.boundary import look_for_face
from kelly_cvx.ascent.stopping import DIVERGING, Stopping
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

# Newton's steps shrink fast near a maximum, and keep their length along an exponential tail.
_STEADY_SHARE, _STEADY_LENGTH = 0.3, 0.01
_NEWTON_GRACE, _NEWTON_EVERY = 4, 3  # steps before the first look, and between looks
# Secant steps only stall. These are counts of stalled steps.
_SECANT_EVERY, _SECANT_EVERY_DIVERGING, _REFINE_AFTER = 30, 10, 60


class Watch:
    """Sees every step, and does nothing. Once a face is known, smoothing cannot change it."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def see(self, theta: Array, step: Array, stopping: Stopping) -> None:
        """See a step that is about to be tried."""


class NewtonWatch(Watch):
    """Looks when Newton's steps fail to shrink."""

    _length = np.inf

    def see(self, theta: Array, step: Array, stopping: Stopping) -> None:
        length = float(np.abs(step).max())
        steady = length > max(_STEADY_SHARE * self._length, _STEADY_LENGTH)
        self._length = length
        if steady and stopping.steps > _NEWTON_GRACE and stopping.steps % _NEWTON_EVERY == 1:
            look_for_face(self._instance, theta, step)


class SecantWatch(Watch):
    """Looks when secant steps stall."""

    def see(self, theta: Array, step: Array, stopping: Stopping) -> None:
        every = _SECANT_EVERY_DIVERGING if np.abs(theta).max() > DIVERGING else _SECANT_EVERY
        if stopping.stalled and stopping.stalled % every == 0:
            look_for_face(self._instance, theta, step, refine=stopping.stalled == _REFINE_AFTER)
