"""Algorithm 1 of the paper, with the counter and the tolerance that it lacks."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kelly_cvx.ascent.game import Answer
from kelly_cvx.ascent.maximise import require
from kelly_cvx.dual.passes import Betting
from kelly_cvx.errors import ModelError
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Iterate
from kelly_cvx.progress import Progress

MAX_STEPS = 20_000


def descend(
    instance: Instance,
    tol: float,
    learning_rate: float | Callable[[int], float] | None,
    max_steps: int | None,
) -> Answer:
    """Repeat θ ← θ - λ_t (E[Σ f] - C) until the constraints are met.

    A given learning rate is in the units of the user's statistics. By default it is in units of
    each statistic's range, decays slowly, and is halved whenever a step would overshoot.
    """
    game, region, features = Betting(), instance.region, instance.features
    point, trace = game.evaluate(instance, np.zeros(features.size), 0.0), []
    units = features.scale**2 if learning_rate is not None else 1 / features.norm
    for rows, _ in region.balls:
        units[rows] = units[rows].min()
    rate = 8.0
    with Progress("gradient", "step") as progress:
        for t in itertools.count():
            value = region.support(point.theta) - point.sweep.total
            miss = np.abs(region.target(point.theta, point.moments) - point.moments)
            residual = float((miss / features.norm).max(initial=0))
            trace.append(Iterate(point.theta / features.scale, value, residual))
            progress.advance(remark=f"residual {residual:.0e}")
            worth = np.abs(point.theta) @ miss / instance.flow.market._weight
            relative = (miss / np.maximum(point.magnitudes, 1e-300)).max(initial=0)
            if max(residual, 4 * worth, relative / 10) <= tol or t == (max_steps or MAX_STEPS):
                break
            while True:
                if learning_rate is not None:
                    rate = learning_rate(t) if callable(learning_rate) else learning_rate
                    if not 0 < rate < np.inf:
                        raise ModelError(
                            f"learning_rate is {rate!r} at step {t}: it must be positive"
                        )
                step = units * rate / (1 if learning_rate is not None else np.sqrt(1 + t / 10_000))
                # For an equality the nearest allowed point is C, and this is the paper's update.
                shifted = point.moments - point.theta / step
                after = game.evaluate(instance, step * (region.nearest(shifted) - shifted), 0.0)
                move = after.theta - point.theta
                if learning_rate is not None or move @ (after.moments - point.moments) <= move @ (
                    move / step
                ):
                    break
                rate /= 2
            point = after
    answer = game.conclude(instance, point.theta, point)
    advice = f"Algorithm 1 took {t:,} steps: raise max_steps, or use method='dual'"
    require(answer, tol, advice, relative / 10)
    return replace(answer, trace=tuple(trace))
