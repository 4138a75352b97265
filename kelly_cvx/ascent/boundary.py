"""Propose directions in which the multipliers diverge, for the audit to prove or reject.

They diverge when the constraints are infeasible, or feasible only on a face of the achievable set.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from kelly_cvx.ascent.cost import MOST_DENSE_ROWS
from kelly_cvx.ascent.objective import Trace
from kelly_cvx.audit.extremes import greatest_along
from kelly_cvx.audit.face import at_range_ends, narrow
from kelly_cvx.flow.layers import each
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import Spectrum
from kelly_cvx.numerics.softmax import evenly
from kelly_cvx.progress import Progress

T = TypeVar("T")

_RESOLUTION = 1e-7  # how finely a computed direction can tell cells apart
_COARSENESS = 3e-2  # how near the best a cell must be to be guessed into the face
_NEGLIGIBLE = 1e-9  # an entry of a direction, whose largest is one
_LEVEL = 1e-13  # a scaled variance below this is none
_LEAST_SIZE = 1e-6  # of its span: the scale of a row that vanishes on the face


class FaceFoundError(Exception):
    """Fewer cells are usable than was thought, so the ascent must start again."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance


def on_narrowest_face(instance: Instance, attempt: Callable[[Instance, Trace], T], title: str) -> T:
    """Make an attempt, and again whenever it finds a face. One trace runs through them all."""
    instance = at_range_ends(instance)
    with Progress(title, "step") as progress:
        trace = Trace(progress)
        while True:
            try:
                return attempt(instance, trace)
            except FaceFoundError as found:
                instance = found.instance


def look_for_face(instance: Instance, theta: Array, step: Array, *, refine: bool = True) -> None:
    """Raise if a direction that the ascent suggests proves a face, or proves infeasibility.

    ``refine`` also corrects the directions, at the cost of a Hessian for each.
    """
    for direction in _directions(instance, theta, step, refine):
        if narrowed := narrow(instance, direction, _RESOLUTION):
            raise FaceFoundError(narrowed)


def _directions(instance: Instance, theta: Array, step: Array, refine: bool) -> Iterator[Array]:
    hints = [instance.knowledge.admissible(hint) for hint in (step, theta)]
    if deviations := list(instance.features.yardsticks):
        # A model can be part of a conflict. It is never part of a face.
        yield from (hint.copy() for hint in hints)
        for hint in hints:
            hint[deviations] = 0
    hints = [hint / np.abs(hint).max() for hint in hints if hint.any()]
    yield from hints
    if refine and len(theta) <= MOST_DENSE_ROWS:
        yield from (_levelled(instance, hint) for hint in hints)


def _levelled(instance: Instance, rough: Array) -> Array:
    """Guess the face from a rough direction, and correct the direction to be level on it."""
    flow, features = instance.flow, instance.features
    rows = np.flatnonzero(np.abs(rough) > _NEGLIGIBLE)
    mass = flow.forward(each(evenly, greatest_along(instance, rough, _COARSENESS).near))
    size = np.maximum(features.measure(flow, mass)[1], _LEAST_SIZE * features.span)[rows]
    variance = features.variance(flow, mass, np.eye(len(rough))[:, rows])
    scale, values, vectors = Spectrum.of(variance, size)
    varying = vectors[:, values > _LEVEL]
    direction = np.zeros(len(rough))
    direction[rows] = rough[rows] - varying @ (varying.T @ (rough[rows] * scale)) / scale
    return np.where(np.abs(direction) > _NEGLIGIBLE, direction, 0.0)
