"""What each kind of quantity may depend on."""

from dataclasses import dataclass

from kelly_cvx.inputs.axes import Axes

_STATE = ("t", "x_prev", "y")


@dataclass(frozen=True)
class Role:
    """What one kind of quantity may depend on."""

    axes: tuple[str, ...]
    natural: str
    """The axis that a 1-D array or a mapping runs over."""
    last: str | None = None
    missing: float | None = None
    """The value of a label that a mapping leaves out, if that is allowed."""

    def rounds(self, axes: Axes) -> float:
        """Give the length along ``t``. Nothing follows the last round, so dynamics stop short."""
        return max(axes.horizon - (self.natural == "y_next"), 1)


ODDS = Role((*_STATE, "x"), "x")
PAYOFFS = Role((*_STATE, "x", "asset"), "x", "asset")
DYNAMICS = Role((*_STATE, "x", "y_next"), "y_next", "y_next", missing=0.0)
INITIAL = Role(("y",), "y", missing=0.0)
FEATURE = Role((*_STATE, "x", "k"), "x", "k")
ON_ARRIVAL = Role((*_STATE, "x", "y_next"), "x", "y_next")
LAW = Role((*_STATE, "x"), "x", missing=0.0)
HOLDINGS = Role((*_STATE, "asset"), "asset", "asset", missing=0.0)
