"""Which method serves which problem, and up to what size."""

import math
import numbers
from typing import Any

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.model import layouts
from kelly_cvx.model.base import choice, instance_of, whole_number
from kelly_cvx.model.problem import Instance, Problem

CONIC = ("primal", "occupancy")
METHODS = ("auto", *CONIC, "dual", "gradient")
MAX_CELLS = {"primal": 100_000, "occupancy": 250_000}
_LINKS_A_CELL = 40  # the most transitions, on average, that a conic form of the largest size has


def select(problem: Problem, method: str, solver: Any = None) -> str:
    """Resolve ``"auto"``, and refuse a method that cannot serve the problem."""
    instance_of(problem, "problem", Problem)
    choice(method, "method", METHODS)
    market, history = problem.market, problem._needs.history
    conic, has_payoffs = "primal" if history else "occupancy", market._payoffs is not None
    if method == "auto":
        method = conic if has_payoffs or solver is not None else "dual"
    if method not in CONIC and solver is not None:
        raise ModelError(f"solver= names a conic solver, which method={method!r} does not use")
    if method not in CONIC and has_payoffs:
        raise ModelError(f"method={method!r} needs odds; for a payoff matrix use method={conic!r}")
    if method == "occupancy" and history:
        raise ModelError(
            "method='occupancy' needs a Markov problem, but something reads ys, xs or xs_prev, or "
            "is a linear statistic: use "
            f"method='primal'{'' if has_payoffs else ' or ' + repr('dual')}"
        )
    if method in CONIC and market._average:
        fits = "give a discount" if has_payoffs else "use method='dual'"
        raise ModelError(f"method={method!r} cannot serve an undiscounted infinite horizon: {fits}")
    if method == "primal" and math.isinf(market.horizon):
        raise ModelError("method='primal' needs a finite horizon: use method='occupancy'")
    return method


def conic_instance(problem: Problem, form: str, max_cells: int | None) -> Instance:
    """Lay a problem out for a conic form, unless it is too large."""
    market, needs = problem.market, problem._needs
    limit = MAX_CELLS[form] if max_cells is None else whole_number(max_cells, "max_cells")
    fits = ["dual"] * (market._payoffs is None) + ["occupancy"] * (
        form == "primal" and not needs.history
    )
    advice = f"Use method={fits[0]!r}, or" if fits else "Shorten the horizon, or"
    advice += " raise max_cells and expect a long wait"
    if form == "primal":
        layouts.check_tree(market, min(limit, layouts.MAX_HISTORY_CELLS), advice)
        return Instance.on(problem, layouts.tree(market))
    cells, dynamics = layouts.markov_cells(market, needs), market._dynamics.matrix
    links = cells * (dynamics != 0).sum() / dynamics.shape[0] if market.horizon > 1 else 0
    if cells > limit or links > _LINKS_A_CELL * limit:
        raise TooLargeError(
            f"the occupancy program would have {cells:,} cells and {links:,.0f} transitions, and "
            f"the limits are {limit:,} and {_LINKS_A_CELL * limit:,}. {advice}"
        )
    return Instance.on(problem, layouts.exact(market, needs))


def tolerance(tol: Any, default: float) -> float:
    """Read ``tol``."""
    if tol is not None and not (isinstance(tol, numbers.Real) and 0 < float(tol) < math.inf):
        raise ModelError(f"tol must be a positive number, not {tol!r}")
    return default if tol is None else float(tol)
