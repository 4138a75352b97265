"""What all figures share."""

from typing import TYPE_CHECKING, Any

from kelly_cvx.display import text
from kelly_cvx.errors import ModelError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness. Dashes tell lines apart too.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#555555"
_COLOURS = (BLUE, ORANGE, GREEN, GREY, "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
MAX_LINES = len(_COLOURS)
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
"""Puts a legend where it covers nothing."""
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keeps a user's label from being read as TeX."""


def line(index: int) -> dict[str, Any]:
    """Give the look of the nth line."""
    return {"color": _COLOURS[index % MAX_LINES], "linestyle": _DASHES[index % len(_DASHES)]}


def canvas(ax: "Axes | None", size: tuple[float, float] = (6.4, 4.0)) -> "Axes":
    """Give the axes to draw on."""
    if ax is not None:
        if not hasattr(ax, "plot"):
            raise ModelError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
        return ax
    import matplotlib.pyplot as plt

    return plt.figure(figsize=size, layout="constrained").add_subplot()


def whole_ticks(ax: "Axes") -> None:
    """Keep automatic ticks on whole numbers along x. Ticks or a scale that the user set stay."""
    from matplotlib.ticker import MaxNLocator

    if isinstance(locator := ax.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(integer=True)


def finish(ax: "Axes", x: str, y: str, legend: dict[Any, Any], **placement: Any) -> "Axes":
    """Label the axes, and name each drawn artist in a legend."""
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    drawn = ax.legend(list(legend), ["-"] * len(legend), frameon=False, **placement)
    for entry, label in zip(drawn.get_texts(), legend.values(), strict=True):
        entry.set(text=text(label), **LITERAL)
    return ax
