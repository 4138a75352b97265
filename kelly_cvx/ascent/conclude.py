"""Submit the end of a climb to the audit."""

import copy

import numpy as np

from kelly_cvx.ascent.climb import Climb
from kelly_cvx.ascent.objective import Evaluation, Result
from kelly_cvx.flow.layers import Field
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_MOSTLY = 10  # the miss is to blame if it is at least this share of the error allowed
_MAX_MISS = 1e-5  # a larger one is beyond a first-order correction
_MAX_TILT = 0.5  # of any probability, so that the law stays positive


def conclude(climb: Climb[Result], theta: Array, last: Evaluation, enough: float) -> Result:
    """Audit some multipliers with the last law, and again with it tilted if it leaves a miss."""
    objective, instance = climb.objective, climb.instance
    result = objective.conclude(instance, theta, last, last.law)
    if result.error <= enough or not climb.cost.dense:
        return result
    distance = climb.distance(last)
    if not enough / _MOSTLY < distance.certified < _MAX_MISS:
        return result
    tilted = objective.conclude(instance, theta, last, _tilted(instance, last, distance.size))
    return tilted if tilted.error < result.error else result


def _tilted(instance: Instance, last: Evaluation, size: Array) -> Field:
    """Tilt a law just enough to remove a miss that is down to rounding.

    Large or sharply smoothed multipliers cannot be set finely enough to do so themselves.
    """
    flow, features, law = instance.flow, instance.features, copy.copy(last.law)
    variance = features.variance(flow, flow.forward(last.law), np.eye(len(size)))
    step = instance.knowledge.maximise_model(variance, last.theta, last.moments, size).step
    for layer, advantage in features.advantages(flow, last.law, step[:, None]):
        law[layer] = law[layer] * (1 + np.clip(advantage[..., 0], -_MAX_TILT, _MAX_TILT))
        law[layer] /= law[layer].sum(axis=0)
    return law
