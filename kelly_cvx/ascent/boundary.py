"""Propose directions in which the multipliers run off, for the audit to prove or reject.

They run off when the constraints are infeasible, or feasible only on a face of the achievable set.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from kelly_cvx.ascent.newton import spectrum, variance
from kelly_cvx.audit.extremes import evenly, greatest_along
from kelly_cvx.audit.face import ROUNDING, narrow
from kelly_cvx.model.base import Array
from kelly_cvx.model.problem import Instance

_EXACT, _COMPUTED = 0.0, 1e-7  # how finely each kind of direction can tell cells apart


def at_range_ends(instance: Instance) -> Instance:
    """Narrow by the rows that ask for the very least or most that their features allow."""
    features, region = instance.features, instance.region
    varies = features.most > features.least
    up = region.lower >= features.most - ROUNDING * np.abs(features.most)
    down = region.upper <= features.least + ROUNDING * np.abs(features.least)
    direction = varies * (1.0 * up - down)
    for rows, _ in region.balls:
        direction[rows] = 0
    return narrow(instance, direction, _EXACT) or instance


def search(instance: Instance, theta: Array, step: Array, *, refine: bool) -> Instance | None:
    """Narrow by the first direction, suggested by a running ascent, that proves anything."""
    for direction, resolution in _directions(instance, theta, step, refine):
        if narrowed := narrow(instance, direction, resolution):
            return narrowed
    return None


def _directions(
    instance: Instance, theta: Array, step: Array, refine: bool
) -> Iterator[tuple[Array, float]]:
    hints = [instance.region.admissible(hint) for hint in (step, theta)]
    for row, sign in {(k, np.sign(h[k])) for h in hints for k in np.argsort(-np.abs(h))[:2]}:
        yield sign * np.eye(1, len(theta), row)[0], _EXACT
    hints = [hint / np.abs(hint).max() for hint in hints if hint.any()]
    yield from ((hint, _COMPUTED) for hint in hints)
    # At the coarsest, the face is everything: that finds redundant rows whose targets disagree.
    for coarseness, hint in itertools.product((1e9, 3e-2, 1e-4) if refine else (), hints):
        yield _flattened(instance, hint, coarseness), _COMPUTED


def _flattened(instance: Instance, rough: Array, coarseness: float) -> Array:
    """Guess the face from a rough direction, and correct the direction to be level on it."""
    flow, features = instance.flow, instance.features
    rows = np.flatnonzero(np.abs(rough) > 1e-9)
    law = [evenly(choice.near) for choice in greatest_along(instance, rough, coarseness).choices]
    mass = flow.forward(law)
    size = np.maximum(features.measure(flow, mass)[1], 1e-6 * features.norm)[rows]
    scale, values, vectors = spectrum(variance(instance, mass, np.eye(len(rough))[:, rows]), size)
    bent = vectors[:, values > 1e-13]
    direction = np.zeros(len(rough))
    direction[rows] = rough[rows] - bent @ (bent.T @ (rough[rows] * scale)) / scale
    return np.where(np.abs(direction) > 1e-9, direction, 0.0)
