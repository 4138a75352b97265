"""The greatest expected reward of any law: Bellman's recursion with a hard maximum."""

from typing import NamedTuple

import numpy as np

from kelly_cvx.books.placed import Placed
from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.softmax import evenly

ROUNDING = 1e-13
"""The relative error of a sum of rewards."""


class Extreme(NamedTuple):
    """The maximum along a direction, and how it is attained."""

    sweep: Sweep
    law: Field
    near: Field
    """The cells that are within the resolution of the best in their node."""
    penalised: bool = False
    """Whether a deviation counts, so that the best law need not keep to the best cells."""
    shortfall: float = np.inf
    """The least by which any other usable cell falls short of the best in its node."""


def greatest(instance: Instance, theta: Array, reward: Field, near: Mass | None = None) -> Sweep:
    """Maximise a reward, less the deviations at their multipliers in θ, over all laws.

    A cell that no law may use has the reward minus infinity. ``near`` is a guess at the best law.
    """
    return _maximised(instance, theta, reward, near)[0]


def _maximised(
    instance: Instance, theta: Array, reward: Field, near: Mass | None
) -> tuple[Sweep, Field]:
    """Give the values too, and the law that attains them if the deviations have a say in it."""
    sweep, law, backups = instance.flow.begin_sweep(), {}, None
    if instance.pinned is not None or instance.weights(theta).any():
        backups = instance.penalised(each(Placed, instance.log_p_odds), theta)
    if near is not None:
        sweep.mass = near.nodes
        sweep.start_from(near.law, reward)
    elif sweep.needs_start:
        sweep.start_from(each(evenly, finite(reward)), reward)
    for layer in sweep:
        Q = reward[layer] + sweep.expect_next(layer)
        if backups is None:
            V = Q.max(axis=0)
            sweep.record(layer, V, evenly(Q == V) if sweep.iterates else None)
        else:
            V, reply = backups[layer].backup(Q, 0.0)
            law[layer] = reply.law
            sweep.record(layer, V, reply.law)
    return sweep, [law[layer] for layer in range(len(law))]


def greatest_along(instance: Instance, direction: Array, resolution: float = 0.0) -> Extreme:
    """Maximise direction · moments over the laws that keep to the usable cells.

    ``resolution`` is the direction's error, relative to a largest entry of one.
    """
    flow, usable = instance.flow, finite(instance.log_p_odds)
    earned = instance.features.reward(flow, direction)
    reward = each(lambda cells, amount: np.where(cells, amount, -np.inf), usable, earned)
    sweep, law = _maximised(instance, direction, reward, None)
    if law:
        return Extreme(sweep, sweep.lookahead.steered(law), usable, penalised=True)
    relative, near, shortfall = max(resolution, ROUNDING), [], np.inf
    # Sums of one sign do not cancel, so even a chance of 1e-30 of a loss tells cells apart.
    absolute = relative if resolution or max(each(np.max, reward)) > 0 else 0.0
    for layer in range(len(flow)):
        Q = flow.Q(layer, reward, sweep.V_after(layer))
        V = Q.max(axis=0)
        law.append(evenly(Q == V))
        near.append(Q >= V - absolute - relative * np.abs(V))
        shortfall = min(shortfall, (V - Q).min(where=~near[-1], initial=np.inf))
    attaining = sweep.attaining or sweep.lookahead.steered(law)
    return Extreme(sweep, attaining, near, shortfall=float(shortfall))
