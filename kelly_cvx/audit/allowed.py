"""Check that what a solver submits is a move of the game: bets that can be placed, and a law."""

from collections.abc import Sequence

import numpy as np

from kelly_cvx.books.book import Bets, Book
from kelly_cvx.books.offer import Offer
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.layers import Field, batches, each, side_by_side
from kelly_cvx.numerics.arrays import EPSILON, Array

_ROUNDINGS = 8  # for each term of a sum that should be one
_SOLVERS_BREACH = 1e-12  # of the leverage: an interior-point method may end this far past a limit


def require_affordable(offer: Offer, books: Sequence[Book], bets: Sequence[Bets]) -> float:
    """Refuse bets that spend more than the wealth, or break a limit on the stakes.

    Give the most by which they do so within rounding, which a lower bound must be charged for.
    """
    limits = offer.limits
    rounding = _ROUNDINGS * EPSILON * limits.gross * (len(limits.assets) + 1)

    excess = 0.0
    for layers in batches([placed.log_stakes for placed in bets]):
        joined = Bets.joined(bets[layers])
        spent = joined.stakes.sum(axis=0) + joined.cash
        excess = max(float(np.abs(spent - 1).max()), excess)
        if not excess <= rounding:
            _refuse(f"its stakes and cash sum to {_furthest_from_one(spent):.17g} of the wealth")
        if limits.are_usual and (joined.cash.min() < -rounding or joined.stakes.min() < 0):
            _refuse("it has a negative stake or negative cash")
        if not limits.cash and joined.cash.any():
            _refuse("it holds cash, which this market does not allow")

    def past_a_limit(book: Book, placed: Bets) -> float:
        if not offer.breach(book, placed, EPSILON * limits.gross):
            return 0.0
        if breach := offer.breach(book, placed, _SOLVERS_BREACH * limits.gross):
            _refuse(f"it {breach[1]}")
        return _SOLVERS_BREACH * limits.gross

    return excess if limits.are_usual else max(excess, *each(past_a_limit, books, bets))


def require_law(law: Field, log_p_odds: Field) -> None:
    """Refuse chances that are negative, do not sum to one, or fall on an impossible outcome."""
    for layers in batches(law):
        chances, impossible = side_by_side(law[layers]), side_by_side(log_p_odds[layers]) == -np.inf
        sums = chances.sum(axis=0)
        if not np.abs(sums - 1).max() <= _ROUNDINGS * EPSILON * len(chances):
            _refuse(f"its law sums to {_furthest_from_one(sums):.17g}")
        if chances.min() < 0 or chances.any(where=impossible):
            _refuse("its law has a negative chance, or one for an outcome that cannot happen")


def _furthest_from_one(sums: Array) -> float:
    return float(sums[np.abs(sums - 1).argmax()])


def _refuse(finding: str) -> None:
    raise ConvergenceError(
        f"the solver's answer cannot be certified, because {finding}. That is a fault in "
        "kelly_cvx and not in the problem"
    )
