"""Which method serves which problem, and up to what size."""

import math
import numbers
from typing import Any

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.flow.layouts import MAX_HISTORY_CELLS
from kelly_cvx.inputs.scalars import choice, whole_number
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.matrices import pattern

CONIC = ("primal", "occupancy")
METHODS = ("auto", *CONIC, "dual", "gradient")
MAX_CELLS = {"primal": 100_000, "occupancy": 250_000}
TOL = 1e-9
"""The default tolerance."""
FIRST_ORDER_TOL = 1e-7
"""The default where no Newton step ends the solve."""
_FEW_ROUNDS = 4
_CELLS_OF_A_FOLD = 25_000  # of a conic form that takes as long as a folded horizon of portfolios
_LINKS_A_CELL = 40  # the most transitions, on average, that a conic form of the largest size has


def select(problem: CompiledProblem, method: str, solver: Any = None, max_cells: Any = None) -> str:
    """Resolve ``"auto"``, and refuse a method that cannot serve the problem."""
    choice(method, "method", METHODS)
    market, history = problem.market, problem.depends.history
    if method == "auto":
        conic = "primal" if history else "occupancy"
        asked_for = solver is not None or max_cells is not None or problem.drawdown
        method = conic if asked_for or _quicker_all_at_once(problem) else "dual"
    if method not in CONIC and problem.drawdown:
        raise ModelError(f"method={method!r} cannot serve a drawdown limit: use method='primal'")
    if method not in CONIC and max_cells is not None:
        raise ModelError(f"max_cells is for method='primal' or 'occupancy', not {method!r}")
    if method not in CONIC and solver is not None:
        raise ModelError(f"solver= names a conic solver, which method={method!r} does not use")
    if method == "occupancy" and history:
        raise ModelError(
            "method='occupancy' needs a Markov problem, but something reads ys, xs or xs_prev, or "
            "is a linear statistic: use method='primal' or 'dual'"
        )
    if method in CONIC and market.process.long_run:
        raise ModelError(
            f"method={method!r} cannot serve an undiscounted infinite horizon: use method='dual'"
        )
    if method == "primal" and math.isinf(market.axes.horizon):
        raise ModelError("method='primal' needs a finite horizon: use method='occupancy'")
    return method


def _quicker_all_at_once(problem: CompiledProblem) -> bool:
    """Tell whether the dual would solve a portfolio in each of many rounds, one after another."""
    market, depends = problem.market, problem.depends
    many_rounds = _FEW_ROUNDS < market.axes.horizon < math.inf
    if market.offer.closed_form or depends.history or not many_rounds:
        return False
    most = MAX_CELLS["occupancy"] if depends.timed else _CELLS_OF_A_FOLD
    return market.layouts.markov_cells(depends) <= most and not market.layouts.decoupled(depends)


def conic_instance(problem: CompiledProblem, form: str, max_cells: int | None) -> Instance:
    """Lay a problem out for a conic form, unless it is too large."""
    market, depends = problem.market, problem.depends
    limit = MAX_CELLS[form] if max_cells is None else whole_number(max_cells, "max_cells")
    advice = "Use method='dual', or raise max_cells and expect a long wait"
    if form == "primal":
        market.layouts.require_small_tree(min(limit, MAX_HISTORY_CELLS), advice)
        return problem.on(market.layouts.tree)
    cells, dynamics = market.layouts.markov_cells(depends), market.process.markov_dynamics.matrix
    links = cells * pattern(dynamics).sum() / dynamics.shape[0] if market.axes.horizon > 1 else 0
    if cells > limit or links > _LINKS_A_CELL * limit:
        raise TooLargeError(
            f"the occupancy program would have {cells:,} cells and {links:,.0f} transitions, and "
            f"the limits are {limit:,} and {_LINKS_A_CELL * limit:,}. {advice}"
        )
    return problem.on(market.layouts.exact(depends))


def tolerance(tol: Any, default: float) -> float:
    """Read ``tol``."""
    if tol is not None and not (isinstance(tol, numbers.Real) and 0 < float(tol) < math.inf):
        raise ModelError(f"tol must be a positive number, not {tol!r}")
    return default if tol is None else float(tol)
