"""How far the certificate's bounds are moved outwards, for what floating point cannot see.

These are first-order error bounds. An error in a cell's arithmetic moves the growth by as much as
the worst law visits that cell, so sizes are taken in expectation under it.
"""

import numpy as np

from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field, batches, side_by_side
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


def rounds_at_stake(flow: Flow, mass: Mass, log_payouts: Field, ceiling: Field) -> float:
    """Count the rounds that have any rounding. A payout of exactly one, as from cash, has none."""
    rounds = 0.0
    for layers in batches(mass.law):
        at_stake = np.logical_or(side_by_side(log_payouts[layers]), side_by_side(ceiling[layers]))
        weights = np.repeat(flow.weights[layers], flow.sizes[layers])
        rounds += float(weights * side_by_side(mass.nodes[layers]) @ at_stake.any(axis=0))
    return rounds


def for_values(instance: Instance, sweep: Sweep, mass: Mass) -> float:
    """Bound the error of a backward pass: the rounding in V, and what V lacks of a fixed point."""
    flow, size = instance.flow, 0.0
    followed = range(len(flow.transitions))
    V = [sweep.V_after(layer) for layer in followed]
    arriving = [mass.nodes[(layer + 1) % len(flow)] for layer in followed]
    for layers in batches(V) if V else ():
        weights = np.repeat(flow.weights[: len(V)][layers], list(map(len, V[layers])))
        visits = weights * side_by_side(arriving[layers])
        size += float(visits @ np.abs(np.where(visits > 0, side_by_side(V[layers]), 0.0)))
    return float(_ROUNDINGS * EPSILON * size + (mass.nodes[0] * sweep.uncounted_rise).sum())


def for_mass(instance: Instance, theta: Array, mass: Mass, ceiling: Field) -> float:
    """Bound what the error in the mass can add to the growth, directly or through the moments."""
    if not mass.error:
        return 0.0
    flow, largest = instance.flow, 0.0
    fields = ceiling, instance.features.reward(flow, theta)
    for layers in batches(mass.law):
        law = side_by_side(mass.law[layers])
        terms = (law * np.where(law > 0, side_by_side(field[layers]), 0.0) for field in fields)
        by_node = sum(np.abs(term.sum(axis=0)) for term in terms)
        largest = max(
            largest, np.max(by_node, where=side_by_side(flow.reachable[layers]), initial=0)
        )
    return mass.error * expected_rounds(instance, mass) * float(largest)


def for_faces(instance: Instance, theta: Array) -> float:
    """Bound what an adversary gains from the little mass that the removed cells may still have.

    Moving a share m of the mass into a cell that had none gains about m log(1 / m) in entropy.
    That is only the leading term, so the mass is doubled.
    """
    if not (stray := 2 * instance.stray_mass):
        return 0.0
    return float(stray * (1 + abs(np.log(instance.weight / stray)) + np.abs(theta).sum()))
