"""When to stop taking steps. Whether the result is good enough is for the audit to say."""

from abc import ABC, abstractmethod

import numpy as np

from kelly_cvx.ascent.distance import Distance
from kelly_cvx.numerics.arrays import Array

DIVERGING = 15.0
"""Multipliers this large, on features of unit range, may be on their way to infinity."""

_NEARLY_THERE = 1e-9  # a relative miss below which a few steps without progress mean rounding
_SMOOTHED_ROUNDING = 1e-14  # dividing Q by the smoothing amplifies rounding to this over it
_NEWTON_PATIENCE_NEAR, _NEWTON_PATIENCE = 4, 30  # steps that do not halve the miss
_NEWTON_STEPS = 200

_SECANT_PATIENCE = 400
_SECANT_STEPS = 20_000
_TRIAL_STEPS = 60  # where Newton's steps can take over
_TRIAL_STEPS_DIVERGING = 16
# The relative miss may exceed the aim by this, or by its square if no Newton step can follow.
_RELATIVE_ALLOWANCE = 100


class Stopping(ABC):
    """Counts the steps, and those since the error was last halved."""

    def __init__(self, aim: float, max_steps: int) -> None:
        self._aim, self._max_steps = aim, max_steps
        self._least_error = np.inf
        self.steps = self.stalled = 0
        self.converged = False

    def __call__(self, theta: Array, distance: Distance, length: float) -> bool:
        """Tell whether to stop here, given the length of the next step."""
        error = self._error(distance)
        self.stalled = 0 if error < self._least_error / 2 else self.stalled + 1
        if not self.stalled:
            self._least_error = error
        self.converged = self._converged(distance, length)
        if self.converged or self.steps == self._max_steps or self._hopeless(theta):
            return True
        self.steps += 1
        return False

    @abstractmethod
    def _error(self, distance: Distance) -> float: ...

    @abstractmethod
    def _converged(self, distance: Distance, length: float) -> bool: ...

    @abstractmethod
    def _hopeless(self, theta: Array) -> bool: ...


class NewtonStopping(Stopping):
    """Stop at the aim, or where rounding has ended the quadratic convergence."""

    def __init__(self, aim: float, max_steps: int | None, unit: float) -> None:
        super().__init__(aim, max_steps or _NEWTON_STEPS)
        self._near = max(_NEARLY_THERE, _SMOOTHED_ROUNDING / unit)

    def _error(self, distance: Distance) -> float:
        return distance.relative

    def _converged(self, distance: Distance, length: float) -> bool:
        return max(distance.relative, distance.certified, length) <= self._aim

    def _hopeless(self, theta: Array) -> bool:
        near = self._least_error < self._near
        return self.stalled >= (_NEWTON_PATIENCE_NEAR if near else _NEWTON_PATIENCE)


class SecantStopping(Stopping):
    """Stop at the aim. On ``trial``, Newton's steps can take over, so also at any difficulty."""

    def __init__(self, aim: float, max_steps: int | None, *, trial: bool) -> None:
        super().__init__(aim, max_steps or (_TRIAL_STEPS if trial else _SECANT_STEPS))
        self._trial = trial

    def _error(self, distance: Distance) -> float:
        return distance.relative * distance.certified

    def _converged(self, distance: Distance, length: float) -> bool:
        allowance = _RELATIVE_ALLOWANCE if self._trial else _RELATIVE_ALLOWANCE**2
        return max(distance.certified, distance.relative / allowance) <= self._aim

    def _hopeless(self, theta: Array) -> bool:
        diverging = self.steps >= _TRIAL_STEPS_DIVERGING and np.abs(theta).max() > DIVERGING
        return bool(self._trial and diverging) or self.stalled > _SECANT_PATIENCE
