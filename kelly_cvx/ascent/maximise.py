"""From an objective to a certified result, by Newton's or secant steps.

This is what ``method="dual"`` and the primal's polish run. The paper's own gradient steps are in
``dual/algorithm_1.py``.
"""

import numpy as np

from kelly_cvx.ascent.boundary import on_narrowest_face
from kelly_cvx.ascent.climb import Climb
from kelly_cvx.ascent.conclude import conclude
from kelly_cvx.ascent.objective import Fit, Objective, Result, Trace
from kelly_cvx.ascent.smoothing import follow
from kelly_cvx.ascent.stopping import DIVERGING
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_LOOSEST_TOL = 1e-9  # the last digits cost a step or two, so a looser tolerance saves nothing
_SMALL = 20_000  # cells, below which another step is too cheap to save
_SPARE_DIGITS = 1000  # on such a problem, aim this far under the tolerance


def maximise(
    objective: Objective[Result],
    instance: Instance,
    tol: float,
    start: Array | None = None,
    *,
    max_steps: int | None = None,
) -> Fit[Result]:
    """Fit the multipliers, and give a result certified to ``tol`` or raise."""

    def attempt(face: Instance, trace: Trace) -> Fit[Result]:
        climb = Climb(objective, face, trace, max_steps)
        # Multipliers that have led to a face are no start on it.
        result = _to_the_top(climb, tol, None if trace.iterates else start)
        return Fit(result, tuple(trace.iterates))

    return on_narrowest_face(instance, attempt, "solve")


def _to_the_top(climb: Climb[Result], tol: float, start: Array | None) -> Result:
    smoothing, here = climb.first_smoothing, climb.origin
    if start is not None and np.abs(start).max(initial=0) < DIVERGING:
        here = climb.best(here, climb.evaluate(start, smoothing))
    if (guess := climb.instance.first_guess(climb.origin.moments)).any():
        here = climb.best(here, climb.evaluate(guess, smoothing))
    small, goal = climb.instance.flow.cells <= _SMALL, min(tol, _LOOSEST_TOL)
    here = climb.run(here, smoothing, goal / (_SPARE_DIGITS if small and climb.cost.cheap else 2))
    if smoothing:
        result = follow(climb, here, tol, goal / _SPARE_DIGITS, thorough=small)
    else:
        climb.require_matched(here)
        result = conclude(climb, here.theta, here, tol)
    if result.error > tol and climb.cost.dense and here.theta.any():
        climb.collinearity(here).refuse_any()
    result.require(tol)
    return result
