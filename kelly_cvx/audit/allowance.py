"""How far the certificate's bounds are moved outwards, for what floating point cannot see.

These are first-order error bounds. An error in a cell's arithmetic moves the growth by as much as
the worst law visits that cell, so sizes are taken in expectation under it.
"""

import numpy as np

from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import EPSILON, Array

_ROUNDINGS = 4  # that each term undergoes, counting that of the user's own number to a float


def expected_rounds(instance: Instance, mass: Mass) -> float:
    """Give the discounted number of rounds. For an episode it depends on the law."""
    return float(mass.nodes[0].sum()) if instance.flow.process.episodic else instance.weight


def for_rounding(
    instance: Instance, theta: Array, rounds: float, magnitudes: Array, total: float
) -> float:
    """Bound the rounding in the log payouts of so many rounds, in θ·f, and in their sum."""
    features, p_odds = instance.features, instance.flow.process.p_odds.array
    longest_odds = -np.log(p_odds.min(where=p_odds > 0, initial=1.0))
    of_payouts = rounds * (instance.offer.limits.gross + longest_odds)
    of_features = np.abs(theta) @ (magnitudes + np.abs(features.shift / features.scale))
    of_deviations = instance.weight * instance.weights(theta).sum()
    of_sum = (_ROUNDINGS + len(instance.flow)) * abs(total)
    return float(EPSILON * (_ROUNDINGS * (of_payouts + of_features + of_deviations) + of_sum))


def for_values(instance: Instance, sweep: Sweep, mass: Mass) -> float:
    """Bound the error of a backward pass: the rounding in V, and what V lacks of a fixed point."""
    flow, size = instance.flow, 0.0
    for layer in range(len(flow.transitions)):
        after = mass.nodes[(layer + 1) % len(flow)]
        V = np.where(after > 0, sweep.V_after(layer), 0.0)
        size += flow.weights[layer] * float(after @ np.abs(V))
    return float(_ROUNDINGS * EPSILON * size + (mass.nodes[0] * sweep.uncounted_rise).sum())


def for_mass(instance: Instance, theta: Array, mass: Mass, ceiling: Field) -> float:
    """Bound what the error in the mass can add to the growth, directly or through the moments."""
    if not mass.error:
        return 0.0
    largest = 0.0
    for law, nodes, growth, reward in zip(
        mass.law, instance.flow.reachable, ceiling, instance.features.reward(instance.flow, theta)
    ):
        means = [
            np.abs((law * np.where(law > 0, own, 0.0)).sum(axis=0)) for own in (growth, reward)
        ]
        largest = max(largest, np.add(*means)[nodes].max())
    return mass.error * expected_rounds(instance, mass) * float(largest)


def for_faces(instance: Instance, theta: Array) -> float:
    """Bound what an adversary gains from the little mass that the removed cells may still have.

    Moving a share m of the mass into a cell that had none gains about m log(1 / m) in entropy.
    """
    if not (stray := instance.stray_mass):
        return 0.0
    return float(stray * (1 + abs(np.log(instance.weight / stray)) + np.abs(theta).sum()))
