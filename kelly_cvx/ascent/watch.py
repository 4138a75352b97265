"""When to look for the boundary. Looking costs several passes, so it waits for a symptom."""

import numpy as np

from kelly_cvx.ascent.boundary import look_for_face
from kelly_cvx.ascent.distance import Distance
from kelly_cvx.ascent.newton import Newton
from kelly_cvx.ascent.stopping import DIVERGING, Stopping
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

# Newton's steps shrink fast near a maximum, and keep their length along an exponential tail.
_STEADY_SHARE, _STEADY_LENGTH = 0.3, 0.01
_NEWTON_GRACE, _NEWTON_EVERY = 4, 3  # steps before the first look, and between looks
_UNFINISHED = 1e-4  # a last step longer than this was not closing in on a maximum
_RECEDING, _MATCHED = 0.1, 1e-9  # a step still this long when the rows are met this well

# Secant steps only stall. These are counts of stalled steps.
_SECANT_EVERY, _SECANT_EVERY_DIVERGING, _REFINE_AFTER = 30, 10, 60


class Watch:
    """Sees every step, and does nothing. Once a face is known, smoothing cannot change it."""

    recession: Array | None = None
    """A direction of divergence that the audit could not prove."""

    def step(self, theta: Array, step: Array, stopping: Stopping) -> None:
        """See a step that is about to be tried."""

    def end(self, theta: Array, step: Array, distance: Distance, stopping: Stopping) -> None:
        """See where the steps have ended."""


class NewtonWatch(Watch):
    """Looks when Newton's steps fail to shrink."""

    def __init__(self, instance: Instance, newton: Newton) -> None:
        self._instance, self._newton = instance, newton
        self._length = np.inf

    def step(self, theta: Array, step: Array, stopping: Stopping) -> None:
        length = float(np.abs(step).max())
        steady = length > max(_STEADY_SHARE * self._length, _STEADY_LENGTH)
        self._length = length
        if steady and stopping.steps > _NEWTON_GRACE and stopping.steps % _NEWTON_EVERY == 1:
            look_for_face(self._instance, theta, step)

    def end(self, theta: Array, step: Array, distance: Distance, stopping: Stopping) -> None:
        length = np.abs(step).max()
        # Far enough out the dual is flat to rounding, and the steps no longer show the way.
        lost = self._newton.flat and np.abs(theta).max() > DIVERGING
        if length > _UNFINISHED or lost:
            look_for_face(self._instance, theta, step)
        if length > _RECEDING and distance.relative < _MATCHED:
            self.recession = step


class SecantWatch(Watch):
    """Looks when secant steps stall, and when they fail with nothing to follow them."""

    def __init__(self, instance: Instance, *, trial: bool) -> None:
        self._instance, self._trial = instance, trial

    def step(self, theta: Array, step: Array, stopping: Stopping) -> None:
        every = _SECANT_EVERY_DIVERGING if np.abs(theta).max() > DIVERGING else _SECANT_EVERY
        if stopping.stalled and stopping.stalled % every == 0:
            look_for_face(self._instance, theta, step, refine=stopping.stalled == _REFINE_AFTER)

    def end(self, theta: Array, step: Array, distance: Distance, stopping: Stopping) -> None:
        if not (stopping.converged or self._trial):
            look_for_face(self._instance, theta, step)
