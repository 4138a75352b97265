"""Refuse rows that are nearly, but not quite, dependent: rounding would decide their multipliers.

Dependence is a property of the rows, so it is judged by their plain variance under a broad law.
That misses what an adversary can do by steering the signals, so then nothing is refused.
"""

from functools import partial

import numpy as np

from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.layers import Field
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import Spectrum

_NO_MISS = 1e-13  # against the row's size
_NEARLY_FLAT = 1e-10  # the scaled variance of rows at an angle of 1e-5
_REDUNDANT = 1e-24  # a variance that is the square of rounding: the rows are exactly dependent


class Collinearity:
    """The directions in which the binding rows hardly vary."""

    def __init__(self, instance: Instance, law: Field, binding: Array, size: Array) -> None:
        self._variance = partial(
            instance.features.variance, instance.flow, instance.flow.forward(law)
        )
        self._is_judge = not instance.flow.bounds
        self._basis, self._size = np.eye(len(size))[:, binding], size[binding]
        self._spectrum = Spectrum.of(self._variance(self._basis), self._size)

    def refuse_hidden(self, miss: Array) -> None:
        """Refuse a miss that lies along such a direction, however small a certificate finds it."""
        scale, values, vectors = self._spectrum
        flat = vectors[:, values <= self._spectrum.floor]
        along = flat @ (flat.T @ (miss @ self._basis / scale))
        if np.abs(along * scale / self._size).max() >= _NO_MISS:
            self._refuse_unless_redundant(along[:, None] / np.linalg.norm(along))

    def refuse_any(self) -> None:
        """Name any such direction as the cause of a failure."""
        _, values, vectors = self._spectrum
        if values[0] <= _NEARLY_FLAT:
            self._refuse_unless_redundant(vectors[:, values <= _NEARLY_FLAT])

    def _refuse_unless_redundant(self, scaled: Array) -> None:
        # Evaluated afresh, so that the rows cancel cell by cell and not in a sum of squares.
        directions = self._basis @ (scaled / self._spectrum.scale[:, None])
        if self._is_judge and self._variance(directions).trace() > _REDUNDANT:
            raise ConvergenceError(
                "some constraints are nearly collinear without being redundant, so rounding would "
                "decide the bets. Drop one, or constrain their scaled difference"
            )
