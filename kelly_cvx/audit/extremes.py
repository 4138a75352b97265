"""The greatest expected reward of any law: Bellman's recursion with a hard maximum."""

from typing import NamedTuple

import numpy as np

from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

ROUNDING = 1e-13
"""The relative error of a sum of rewards."""


class Extreme(NamedTuple):
    """The maximum along a direction, and how it is attained."""

    sweep: Sweep
    law: Field
    near: Field
    """The cells that are within the resolution of the best in their node."""


def evenly(cells: Array) -> Array:
    """Spread each node's probability evenly over its marked outcomes."""
    return np.asarray(cells / cells.sum(axis=0))


def greatest(flow: Flow, reward: Field, guess: Field | None = None) -> Sweep:
    """Maximise over all laws. A cell that no law may use has the reward minus infinity."""
    sweep = flow.begin_sweep()
    if guess is None and sweep.needs_start:
        guess = each(evenly, finite(reward))
    if guess is not None:
        sweep.start_from(guess, reward)
    for layer in sweep:
        Q = flow.Q(layer, reward, sweep.V_after(layer))
        V = Q.max(axis=0)
        sweep.record(layer, V, evenly(Q == V) if sweep.iterates else None)
    return sweep


def greatest_along(instance: Instance, direction: Array, resolution: float = 0.0) -> Extreme:
    """Maximise direction · moments over the laws that keep to the usable cells.

    ``resolution`` is the direction's error, relative to a largest entry of one.
    """
    flow = instance.flow
    reward = each(
        lambda earned, log_p_odds: np.where(log_p_odds > -np.inf, earned, -np.inf),
        instance.features.reward(flow, direction),
        instance.log_p_odds,
    )
    relative = max(resolution, ROUNDING)
    # Sums of one sign do not cancel, so even a chance of 1e-30 of a loss tells cells apart.
    absolute = relative if resolution or max(each(np.max, reward)) > 0 else 0.0
    extreme = Extreme(greatest(flow, reward), [], [])
    for layer in range(len(flow)):
        Q = flow.Q(layer, reward, extreme.sweep.V_after(layer))
        V = Q.max(axis=0)
        extreme.law.append(evenly(Q == V))
        extreme.near.append(Q >= V - absolute - relative * np.abs(V))
    return extreme._replace(law=extreme.sweep.attaining or extreme.law)
