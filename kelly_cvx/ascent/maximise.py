"""From a game to a certified answer.

A game with kinks is smoothed, and its maximum followed as the smoothing ε shrinks. Along that
path θ is linear in ε to first order and the law is optimal to second order. So θ extrapolated to
ε = 0, with the law at a small ε, closes the gap long before ε is small enough to amplify rounding.
"""

import copy
from dataclasses import replace

import numpy as np

from kelly_cvx.ascent import boundary
from kelly_cvx.ascent.climb import Climb
from kelly_cvx.ascent.game import Answer, Game, Point
from kelly_cvx.ascent.newton import COLLINEAR, nearly_collinear, tilt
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
        aim = min(tol, 1e-9) / (1000 if instance.flow.cells <= _SMALL and climb.cheap else 2)
        point = climb.run(climb.begin(smoothing, start), smoothing, aim, watch=True)
        if smoothing:
            answer = _follow(climb, point, tol)
        else:
            answer = _concluded(climb, point.theta, point, tol)
    if shortfall(answer.instance, answer.certificate) > tol and climb.widest and answer.theta.any():
        size = climb.miss(point).size
        if nearly_collinear(climb.instance, climb.widest, answer.theta != 0, size):
            raise ConvergenceError(COLLINEAR)
    require(answer, tol)
    return replace(answer, trace=tuple(climb.trace), runaway=climb.runaway)


def require(
    answer: Answer, tol: float, advice: str = "Raise tol to accept that", error: float = 0.0
) -> None:
    """Refuse an answer whose certificate, or another measure of error, misses the tolerance."""
    reached = max(shortfall(answer.instance, answer.certificate), error)
    if not reached <= tol:
        raise ConvergenceError(
            f"the answer could be certified only to {reached:.1e} a round, not to tol={tol:g} "
            f"({answer.certificate}). {advice}"
        )


def _concluded(climb: Climb, theta: Array, point: Point, tol: float) -> Answer:
    """Audit a point, and again with its law tilted if rounding has left it a residual."""
    instance = climb.instance
    answer = climb.game.conclude(instance, theta, point)
    if shortfall(instance, answer.certificate) <= tol / 2 or not (climb.dense and len(theta)):
        return answer
    if not tol / 20 < climb.miss(point).certified < 1e-5:
        return answer
    tilted = copy.copy(point)
    tilted.law = tilt(instance, point, climb.miss(point).size)
    other = climb.game.conclude(instance, theta, tilted)
    return min(answer, other, key=lambda each: shortfall(instance, each.certificate))


def _follow(climb: Climb, point: Point, tol: float) -> Answer:
    instance, game = climb.instance, climb.game
    if not point.theta.any():
        answer = game.conclude(instance, point.theta, point)
        if shortfall(instance, answer.certificate) <= 1e-14:  # as when nothing known gives an edge
            return answer
    path, smoothing = [(1.0, point.theta)], 1.0
    best: tuple[float, Answer] | None = None
    while smoothing > _LEAST_SMOOTHING:
        smoothing /= 10 if len(path) > 1 else 5
        starts = [_extrapolated(instance, path, smoothing)]
        if len(path) == 1:
            starts.append(point.theta * smoothing)
        aim = max(min(smoothing**2, 1e-6), min(tol, 1e-9) / 1000)
        point = max(
            (game.evaluate(instance, theta, smoothing) for theta in starts), key=climb.value
        )
        point = climb.run(point, smoothing, aim, watch=False)
        path.append((smoothing, point.theta))
        if smoothing > 1e-3 and len(point.theta):
            continue
        answer = _concluded(climb, _extrapolated(instance, path, 0.0), point, tol)
        reached = shortfall(instance, answer.certificate)
        if best is None or reached < max(best[0], tol / 20):
            best = reached, answer
        # The gap is second order in the bets' error, so it closes before they are exact.
        exact = smoothing < 1e-5 or instance.flow.cells > _SMALL or not point.theta.any()
        if (best[0] <= tol / 20 and exact) or (best[0] <= tol and best[1] is not answer):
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
