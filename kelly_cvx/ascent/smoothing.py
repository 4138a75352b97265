"""Follow the maximum of a function with kinks as its smoothing ε shrinks.

Along that path θ is linear in ε to first order, and the law is optimal to second order. So θ
extrapolated to ε = 0, with the law at a small ε, closes the gap long before ε is small enough to
amplify rounding.
"""

import numpy as np

from kelly_cvx.ascent.climb import Climb
from kelly_cvx.ascent.conclude import conclude
from kelly_cvx.ascent.objective import Evaluation, Result
from kelly_cvx.numerics.arrays import Array

_SMOOTHINGS = tuple(2 * 10.0**-power for power in range(1, 11))
_FIRST_AUDITED = 1e-3  # the gap is about ε², so none larger can be certified
_EXACT_THETA = 1e-5  # the gap is second order in the error of θ, so it closes before θ is exact
_LOOSEST_AIM = 1e-6  # early stages only guide the later ones
_COMFORTABLY = 20  # an error this many times under the tolerance needs no further stage
_ROUNDING = 1e-14
_VANISHING = 1e-6  # a multiplier extrapolated to this share of itself is on its way to zero


def follow(
    climb: Climb[Result], here: Evaluation, tol: float, finest_aim: float, *, thorough: bool
) -> Result:
    """Go on from the maximum at the first smoothing. If ``thorough``, make θ exact too."""
    if not here.theta.any():  # as when no constraint binds
        result = climb.objective.conclude(climb.instance, here.theta, here, here.law)
        if result.error <= _ROUNDING:
            return result
    path = [(climb.first_smoothing, here.theta)]
    best: Result | None = None
    for smoothing in _SMOOTHINGS:
        start = climb.evaluate(_extrapolated(climb, path, smoothing), smoothing)
        here = climb.run(start, smoothing, max(min(smoothing**2, _LOOSEST_AIM), finest_aim))
        path.append((smoothing, here.theta))
        if smoothing > _FIRST_AUDITED and len(here.theta):
            continue
        result = conclude(climb, _extrapolated(climb, path, 0.0), here, tol / 2)
        if best is None or result.error < max(best.error, tol / _COMFORTABLY):
            best, best_evaluation = result, here
        exact = smoothing < _EXACT_THETA or not thorough or not here.theta.any()
        if best.error <= tol / _COMFORTABLY and exact:
            break
    assert best is not None
    climb.require_matched(best_evaluation)
    return best


def _extrapolated(climb: Climb[Result], path: list[tuple[float, Array]], smoothing: float) -> Array:
    """Continue the line through the last two multipliers, stopping each one at zero."""
    if len(path) == 1:
        return path[0][1]
    (far, old), (near, theta) = path[-2:]
    ahead = theta + (theta - old) * (smoothing - near) / (near - far)
    vanishing = np.abs(ahead) <= _VANISHING * np.abs(theta)
    crossing = climb.instance.knowledge.inequality & (ahead * theta <= 0)
    return np.where(vanishing | crossing, 0.0, ahead)
