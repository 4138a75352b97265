"""From a game to a certified answer.

A game with kinks is smoothed, and its maximum followed as the smoothing ε shrinks. Along that
path θ is linear in ε to first order and the law is optimal to second order. So θ extrapolated to
ε = 0, with the law at a small ε, closes the gap long before ε is small enough to amplify rounding.
"""

from dataclasses import replace

import numpy as np

from kelly_cvx.ascent import boundary
from kelly_cvx.ascent.climb import Climb
from kelly_cvx.ascent.game import Answer, Game, Point
from kelly_cvx.audit.certificate import shortfall
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.problem import Instance
from kelly_cvx.progress import Progress

_SMALL = 20_000  # cells, below which another step is too cheap to save
_LEAST_SMOOTHING = 1e-9


def maximise(
    game: Game,
    instance: Instance,
    tol: float,
    start: Array | None = None,
    *,
    max_steps: int | None = None,
) -> Answer:
    """Fit the multipliers, and give an answer certified to ``tol`` or raise."""
    with Progress("solve", "step") as progress:
        climb = Climb(game, boundary.at_range_ends(instance), progress, max_steps)
        smoothing = float(game.kinked(climb.instance))
        starts = [np.zeros(instance.features.size), *([] if start is None else [start])]
        aim = min(tol, 1e-9) / (1000 if instance.flow.cells <= _SMALL and climb.dense else 4)
        point = climb.run(climb.best_of(starts, smoothing), smoothing, aim, watch=True)
        if smoothing:
            answer = _follow(climb, point, tol)
        else:
            answer = game.conclude(climb.instance, point.theta, point)
    require(answer, tol)
    return replace(answer, trace=tuple(climb.trace), runaway=climb.runaway)


def require(answer: Answer, tol: float, advice: str = "Raise tol to accept that", error: float = 0.0) -> None:
    """Refuse an answer whose certificate, or another measure of error, misses the tolerance."""
    reached = max(shortfall(answer.instance, answer.certificate), error)
    if not reached <= tol:
        raise ConvergenceError(
            f"the answer could be certified only to {reached:.1e} a round, not to tol={tol:g} "
            f"({answer.certificate}). {advice}"
        )


def _follow(climb: Climb, point: Point, tol: float) -> Answer:
    instance, game = climb.instance, climb.game
    path, smoothing = [(1.0, point.theta)], 1.0
    best: tuple[float, Answer] | None = None
    while smoothing > _LEAST_SMOOTHING:
        smoothing /= 10 if len(path) > 1 else 5
        starts = [_extrapolated(instance, path, smoothing)]
        if len(path) == 1:
            starts.append(point.theta * smoothing)
        aim = max(min(smoothing**2, 1e-6), min(tol, 1e-9) / 1000)
        point = climb.run(climb.best_of(starts, smoothing), smoothing, aim, watch=False)
        path.append((smoothing, point.theta))
        if smoothing > 1e-3 and len(point.theta):
            continue
        answer = game.conclude(instance, _extrapolated(instance, path, 0.0), point)
        reached = shortfall(instance, answer.certificate)
        if best is None or reached < best[0]:
            best = reached, answer
        if best[0] <= tol / 100 or (best[0] <= tol and reached > best[0]):
            break
    assert best is not None
    return best[1]


def _extrapolated(instance: Instance, path: list[tuple[float, Array]], smoothing: float) -> Array:
    """Continue the line through the last two multipliers, stopping each one at zero."""
    (far, old), (near, theta) = path[max(len(path) - 2, 0)], path[-1]
    if far == near:
        return theta
    ahead = theta + (theta - old) * (smoothing - near) / (near - far)
    vanishing = np.abs(ahead) <= 1e-6 * np.abs(theta)
    return np.where(vanishing | (instance.region.signed & (ahead * theta <= 0)), 0.0, ahead)
