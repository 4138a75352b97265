"""Pick a method, and return its answer only if the audit certifies it."""

import time
from collections.abc import Callable
from dataclasses import replace

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.ascent.objective import Fit
from kelly_cvx.dual.betting import Betting, by_gradient
from kelly_cvx.dual.scenarios import at_once
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.methods import report
from kelly_cvx.methods.choice import CONIC, FIRST_ORDER_TOL, TOL, select, tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.methods.folds import on_settled_flow
from kelly_cvx.methods.program import to_cvxpy
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import Problem, compiled_problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.answer import Answer
from kelly_cvx.results.solution import Solution, Stats


def solve(
    problem: Problem,
    method: str = "auto",
    *,
    tol: float | None = None,
    solver: str | None = None,
    max_cells: int | None = None,
    max_steps: int | None = None,
    learning_rate: float | Callable[[int], float] | None = None,
) -> Solution:
    """Find the strategy with the best worst-case expected log growth, and prove that it is.

    Parameters
    ----------
    problem : Problem
    method : {"auto", "primal", "occupancy", "dual", "gradient"}
        ``"primal"`` is Equation 12 over all histories, and ``"occupancy"`` the same program over
        Markov states. ``"dual"`` is Theorem 5, and ``"gradient"`` is Algorithm 1. ``"auto"``
        takes ``"dual"``, or the smaller conic form if ``solver`` or ``max_cells`` is given, the
        problem has a drawdown limit, or each of many rounds needs a portfolio of its own.
    tol : float, optional
        The largest gap and residual, per round, that the certificate may show; the gap is relative
        above one nat a round. The default is 1e-9, or 1e-7 for ``"gradient"`` and for a drawdown.
    solver : str, optional
        The conic solver: ``"CLARABEL"`` by default, or ``"SCS"``.
    max_cells : int, optional
        The size past which a conic form is refused: by default 100,000 cells for ``"primal"``
        (binary T=8 has 87,380) and 250,000 for ``"occupancy"``.
    max_steps : int, optional
        A limit on the steps of ``"dual"`` or ``"gradient"``. With a margin, the dual solves about
        six smoothed problems, and this limits each.
    learning_rate : float or callable, optional
        For ``"gradient"``: λ, or λ as a function of the step's number.

    Raises
    ------
    InfeasibleError
        No law meets the constraints.
    TooLargeError
        The problem is past the method's size.
    ConvergenceError
        No answer could be certified to ``tol``.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], odds=2)
    >>> solution = kc.solve(kc.Problem(coin, [coin.prob(lambda x: x == "heads") >= 0.6]))
    >>> round(solution.growth, 6), solution.bet().stakes
    (0.020136, array([0.6, 0.4]))
    """
    started = time.perf_counter()
    method = select(compiled_problem(problem), method, solver, max_cells)
    for name, value, methods in (
        ("max_steps", max_steps, ("dual", "gradient")),
        ("learning_rate", learning_rate, ("gradient",)),
    ):
        if value is not None and method not in methods:
            raise ModelError(
                f"{name} is for method={' or '.join(map(repr, methods))}, not {method!r}"
            )
    if method in CONIC:
        side = "bettor" if problem.drawdown else "adversary"
        solution = to_cvxpy(problem, method, side, max_cells=max_cells).solve(
            tol=tol, solver=solver
        )
        return replace(
            solution, stats=replace(solution.stats, seconds=time.perf_counter() - started)
        )
    accuracy = tolerance(tol, FIRST_ORDER_TOL if method == "gradient" else TOL)
    steps = None if max_steps is None else whole_number(max_steps, "max_steps")

    def fit_multipliers(instance: Instance, start: Array | None) -> Fit[Answer]:
        if method == "gradient":
            return by_gradient(instance, accuracy, learning_rate, steps)
        if steps is None and (answer := at_once(instance)) and answer.error <= min(accuracy, TOL):
            return Fit(answer)
        return maximise(Betting(), instance, accuracy, start, max_steps=steps)

    with explained(problem):
        fit = on_settled_flow(problem.compiled, fit_multipliers)
    return report.solution(problem, fit, Stats(method, time.perf_counter() - started))
