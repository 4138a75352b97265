"""The histories that can precede the bet of one round."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.inputs.axes import Axes
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Histories:
    """One level of the tree: every (y_0, x_0, ..., y_t) that can occur, as parallel arrays."""

    axes: Axes
    t: int
    first: int
    """How many histories the earlier rounds hold."""
    before: "Histories | None"
    parent: Array
    """Position in ``before`` of the history that each one extends."""
    previous: Array
    signal: Array
    p_signals: Array
    """P(y^t ‖ x^{t-1}): the chance of these signals, if these outcomes happen."""

    def __len__(self) -> int:
        return len(self.signal)

    @cached_property
    def paths(self) -> Array:
        """Positions along the axes ``y0 x0 y1 ... yt``, with one row an axis."""
        if self.before is None:
            return self.signal[None]
        return np.vstack([self.before.paths[:, self.parent], self.previous, self.signal])

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes ``y0 x0 y1 ... yt xt``."""
        return (len(self.axes.signals), len(self.axes.outcomes)) * (self.t + 1)

    def tuples(self, name: str) -> list[tuple[Any, ...]]:
        """List ``ys`` or ``xs_prev`` for each history, in labels."""
        positions = self.paths[0::2] if name == "ys" else self.paths[1::2]
        return list(map(tuple, self.axes.labels(name).take(positions.T).tolist()))

    def describe(self, node: int) -> dict[str, Any]:
        """Give one history as the arguments that name it."""
        path = self.paths[:, node]
        return {
            "ys": tuple(self.axes.signals.names[y] for y in path[0::2]),
            "xs_prev": tuple(self.axes.outcomes.names[x] for x in path[1::2]),
        }
