"""The vocabulary of axes that every quantity is written in."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labels import Labels

Quantity: TypeAlias = Any
"""A number, a 1-D array, a mapping from labels, a :func:`table` or a function."""

POINT_AXES = ("t", "x", "x_prev", "y")
"""The order in which values are stored. Outcomes lead, because NumPy sums fastest over them so."""
LAST_AXES = ("y_next", "k", "asset")
HISTORIES = ("ys", "xs", "xs_prev")
VOCABULARY = (*POINT_AXES, "y_next", "asset", *HISTORIES)
"""What a function can be given. ``k`` is not among them, so ``lambda x, k=k`` is unambiguous."""


@dataclass(frozen=True)
class Axes:
    """The labels and lengths that a market's quantities must fit."""

    outcomes: Labels
    signals: Labels
    assets: Labels | None
    horizon: float
    previous: int | None

    def labels(self, axis: str) -> Labels:
        """Give the labels along any axis but ``t`` and ``k``."""
        if axis == "asset":
            if self.assets is None:
                raise ModelError("payoffs needs assets=, a list of labels or a count")
            return self.assets
        return self.outcomes if axis.startswith("x") else self.signals
