"""How far an evaluation is from the top: as a certificate sees it, and row by row."""

from typing import NamedTuple

import numpy as np

from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.audit.miss import Miss
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_UNBOUNDED_SHARE = 1e-6  # of its magnitude at the start: the least size of a row with no bound
_LEAST_SIZE = 1e-200
_RAREST = 1e-8  # secant steps mix all rows, and so cannot resolve events far rarer than this


class Distance(NamedTuple):
    """The dual function's gradient, and three measures of it."""

    miss: Array
    size: Array
    """The scale of each row's moment."""
    relative: float
    """The largest miss against that scale, so that rare events are matched too."""
    residual: float
    certified: float
    """The larger of the residual and the gap that a certificate would show."""


class Ruler:
    """Measures each row by its magnitude, with a floor for a row whose magnitude vanishes."""

    def __init__(self, instance: Instance, origin: Evaluation, *, resolves_rare_rows: bool) -> None:
        self._instance = instance
        knowledge, span = instance.knowledge, instance.features.span
        bound = np.abs(knowledge.project(np.zeros(knowledge.size)))
        floor = np.where(bound > 0, bound, _UNBOUNDED_SHARE * origin.magnitudes)
        floor = np.where(origin.magnitudes > 0, floor + _LEAST_SIZE, span)
        if not resolves_rare_rows:
            floor = np.maximum(floor, _RAREST * span)
        self._floor = floor

    def __call__(self, evaluation: Evaluation) -> Distance:
        """Measure an evaluation."""
        miss = Miss.of(self._instance, evaluation.moments, evaluation.theta)
        size, residual = evaluation.magnitudes + self._floor, miss.residual
        relative = float((np.abs(miss.rows) / size).max(initial=0))
        gap = miss.worth(evaluation.theta) / self._instance.weight
        return Distance(miss.rows, size, relative, residual, max(residual, gap))
