"""Solve, search for exact witnesses, and return only what the verifier accepts."""

import json
from contextlib import suppress
from decimal import Context, localcontext
from fractions import Fraction

from kelly_cvx.errors import ConvergenceError, TooLargeError
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.methods.choice import TOL
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.problem import Problem, compiled_problem
from kelly_cvx.proof import verify
from kelly_cvx.proof.proof import Proof
from kelly_cvx.proof.rational import converted, to_text
from kelly_cvx.proof.tabulate import tabulate
from kelly_cvx.proof.verify import Tree, floor
from kelly_cvx.results.solution import Solution

MAX_DIGITS = 200
LEAST_DIGITS = 9
"""The digits that are promised with a margin: decimal places, or significant ones above 1 nat."""
_GUARD_DIGITS = 15  # beyond those asked for, against the rounding in up to 10,000 cells
_CLAIMED_DIGITS = 5  # beyond those asked for, so that both bounds nearly always round alike
_LARGE_THETA_DIGITS = 15  # that a multiplier for a target on the edge may have before the point
_TIGHTER_TOLS = (2e-12, 5e-11)


def prove(problem: Problem, digits: int = 30) -> Proof:
    """Give exact rational bounds on the best guaranteed growth, which anyone can check.

    It covers finite horizons with known dynamics, every book and limit on stakes, and every linear
    or conditional constraint and ball, up to 10,000 cells. Floats are read as they were most
    plausibly typed: 0.7 is 7/10, and ``4 / 3`` is 4/3.

    Parameters
    ----------
    problem : Problem
    digits : int, default 30
        The decimal places to which the bounds agree at fair odds, up to 200. With a margin, a
        payoff matrix or limits on stakes they agree to at least 9 digits, and usually to 12.

    Raises
    ------
    ModelError
        The problem is of a kind that is not covered.
    InfeasibleError
        No law meets the constraints, with their numbers read as fractions.
    TooLargeError
        The proof would be past a stated size.
    ConvergenceError
        No proof was found, or it contradicts the floating-point solution.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], odds=2)
    >>> proof = kc.prove(kc.Problem(coin, coin.prob(lambda x: x == "heads") >= 0.6))
    >>> proof
    Proof
      growth  0.020135513550688873420512778969 nats
      digits  30 decimal places are proved
      size    1 node, 2 cells
    >>> proof.bet()["heads"]
    Fraction(3, 5)
    """
    from kelly_cvx.proof.search import (  # loads SciPy's solvers, which takes a while
        AllStaked,
        AnyBook,
    )

    offer = compiled_problem(problem).market.offer
    digits = whole_number(digits, "digits", most=MAX_DIGITS)
    table, places = tabulate(problem), digits + _GUARD_DIGITS
    all_staked = offer.closed_form and not (table.problem["cash"] and _has_margin(table.problem))
    solution = solve(problem) if all_staked else _solved_tightly(problem)
    with localcontext(Context(prec=places + _LARGE_THETA_DIGITS)):
        search = AllStaked(table, solution) if all_staked else AnyBook(table, solution)
        witnesses = search.witnesses(places)

    try:
        lower = verify.lower_bound(table.problem, witnesses["theta"], witnesses["stakes"], places)
        if lower < 0 and (safe := _keeping_all_wealth(table.problem)):
            theta = dict.fromkeys(witnesses["theta"], Fraction(0))
            lower, witnesses = Fraction(0), witnesses | {"theta": theta, "stakes": safe}
        upper = verify.upper_bound(table.problem, witnesses["masses"], witnesses["prices"], places)
        lower, upper = (
            floor(lower, digits + _CLAIMED_DIGITS),
            -floor(-upper, digits + _CLAIMED_DIGITS),
        )
        content = _file(table.problem, {"places": Fraction(places)} | witnesses, lower, upper)
        verify.verify(content)
    except verify.NotProvedError as failure:
        raise ConvergenceError(f"no proof was found: {failure}") from None
    _require_agreement(solution, lower, upper)
    promised = digits if all_staked else min(digits, LEAST_DIGITS)
    if (upper - lower) * 10**promised > (1 if all_staked else max(abs(lower), 1)):
        raise ConvergenceError(
            f"the bounds that could be proved are {float(upper - lower):.1e} apart, where "
            f"{promised} digits need 1e-{promised}. Ask for fewer digits"
        )
    return Proof(problem, lower, upper, digits, table, witnesses["stakes"], content)


def _has_margin(problem: Tree) -> bool:
    return any(
        sum(1 / cell["pays"][x] for x, cell in cells.items()) > 1
        for cells in problem["nodes"].values()
    )


def _solved_tightly(problem: Problem) -> Solution:
    """Solve as finely as can be certified, since the proof will be no finer."""
    for tol in _TIGHTER_TOLS:
        with suppress(ConvergenceError):
            return solve(problem, tol=tol)
    return solve(problem)


def _keeping_all_wealth(problem: Tree) -> Tree | None:
    """Give stakes that pay exactly one whatever happens: cash, or 1/odds in a fair book."""
    limits = problem["assets"]
    stakes = {node: dict.fromkeys(limits, Fraction(0)) for node in problem["nodes"]}
    if not problem["cash"]:
        for node, cells in problem["nodes"].items():
            if any(list(cell["pays"]) != [x] for x, cell in cells.items()):
                return None
            stakes[node] |= {x: 1 / cell["pays"][x] for x, cell in cells.items()}
    try:
        verify.lower_bound(problem, dict.fromkeys(verify.rows_of(problem), Fraction(0)), stakes, 1)
    except verify.NotProvedError:  # the limits do not allow them, or the book is not fair
        return None
    return stakes


def _file(problem: Tree, witnesses: Tree, lower: Fraction, upper: Fraction) -> bytes:
    parts = {"lower": lower, "upper": upper, "problem": problem, "witnesses": witnesses}
    file = {"format": verify.FORMAT, "version": verify.VERSION} | converted(parts, to_text)
    content = json.dumps(file, indent=1).encode()
    if len(content) > verify.MAX_BYTES:
        raise TooLargeError(
            f"the proof would take {len(content):,} bytes, and the limit is {verify.MAX_BYTES:,}. "
            "Shorten the horizon, or ask for fewer digits"
        )
    return content


def _require_agreement(solution: Solution, lower: Fraction, upper: Fraction) -> None:
    """Refuse a proof that the solver contradicts: the two must have read different problems."""
    certificate = solution.certificate
    allowed = TOL * max(solution.problem.compiled.market.process.weight, abs(certificate.upper))
    if certificate.lower > upper + allowed or certificate.upper < lower - allowed:
        raise ConvergenceError(
            f"the solver certified a growth of {certificate.lower:.12g}, but the proof puts it "
            f"between {float(lower):.12g} and {float(upper):.12g}. That is a fault in kelly_cvx"
        )
