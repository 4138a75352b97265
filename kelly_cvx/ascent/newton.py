"""Newton's step: the exact maximum of σ plus a quadratic model of the rest."""

import numpy as np

from kelly_cvx.ascent.distance import Distance
from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.knowledge.product import Knowledge
from kelly_cvx.knowledge.quadratic import MANY_ROWS
from kelly_cvx.numerics.arrays import Array

_SHORT_STEP = 1e-4  # after it the Hessian has hardly changed, and the next step only confirms


class Newton:
    """Steps from the dense Hessian. ``unit`` is the length over which the Hessian changes.

    Between sharp kinks there may be no curvature, and rounding would then steer the step. If it is
    ``bounded``, a step longer than the multipliers themselves is damped (Levenberg and Marquardt).
    That must wait until any face is known, since such steps are how one is found.
    """

    def __init__(self, knowledge: Knowledge, unit: float, *, bounded: bool) -> None:
        self._knowledge, self._unit, self._bounded = knowledge, unit, bounded
        self._hessian = np.zeros((0, 0))
        self._rows = np.zeros(knowledge.size, dtype=bool)
        self._stale = True
        self.flat = False
        """Whether the last step met a direction without curvature."""

    def step(self, evaluation: Evaluation, distance: Distance) -> Array:
        """Maximise the model."""
        theta, count = evaluation.theta, self._knowledge.size
        # Of many inequalities most are slack, and one that turns out to bind enters next time.
        needed = ~self._knowledge.resting(theta, distance.miss) | (count <= MANY_ROWS)
        if self._stale or (needed & ~self._rows).any():
            self._rows, self._hessian = needed, np.zeros((count, count))
            if needed.any():
                directions = np.eye(count)[:, needed]
                self._hessian[np.ix_(needed, needed)] = evaluation.curvature(directions)
        model = self._knowledge.maximise_model(
            self._hessian, theta, evaluation.moments, distance.size
        )
        self.flat, reach = model.flat, 1 + np.abs(theta).max()
        if self._bounded and np.abs(model.step).max() > reach:
            damped = self._hessian + np.diag(np.abs(distance.miss) / reach)
            model = self._knowledge.maximise_model(damped, theta, evaluation.moments, distance.size)
        self._stale = np.abs(model.step).max() >= _SHORT_STEP * self._unit
        return model.step

    def learn(self, before: Evaluation, after: Evaluation) -> None:
        """Ignore a step that was taken, since the Hessian is exact."""

    def restart(self) -> bool:
        """Say that there is no other step to try."""
        return False
