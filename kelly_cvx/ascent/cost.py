"""Which steps a problem can afford."""

from typing import NamedTuple

from kelly_cvx.model.instance import Instance

FEW_ROWS = 64
"""Up to this many rows, Newton's method is always available."""
MOST_DENSE_ROWS = 1500
"""Past this many, a dense Hessian takes seconds to factor."""
_DENSE_WORK = 3e9  # cells times rows²: about a second for each Hessian
_DENSE_ENTRIES = 1e8  # a layer's cells times rows: the memory of its advantages
_CHEAP_HESSIAN = 100_000  # cells times rows, below which it costs little more than a pass
_FEW_LAYERS = 8  # below this a sketch of the Hessian costs as much as the Hessian


class Cost(NamedTuple):
    """Whether a Hessian can be had at all, and whether at every step."""

    dense: bool
    cheap: bool

    @classmethod
    def of(cls, instance: Instance, *, kinked: bool) -> "Cost":
        """Judge by the numbers of rows and cells."""
        rows, flow = instance.features.size, instance.flow
        cells = flow.cells
        # Secant steps cannot follow a kink being sharpened, so then any Hessian is worth its cost.
        worthwhile = cells * rows**2 <= _DENSE_WORK or kinked
        fits = rows <= MOST_DENSE_ROWS and flow.outcomes * max(flow.sizes) * rows <= _DENSE_ENTRIES
        dense = rows <= FEW_ROWS or (fits and worthwhile)
        return cls(dense, dense and (cells * rows <= _CHEAP_HESSIAN or len(flow) < _FEW_LAYERS))
