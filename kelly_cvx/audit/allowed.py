"""Check that what a solver submits is a move of the game: bets that can be placed, and a law."""

from collections.abc import Sequence

import numpy as np

from kelly_cvx.books.book import Bets, Book
from kelly_cvx.books.offer import Offer
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.numerics.arrays import EPSILON, Array

_ROUNDINGS = 8  # for each term of a sum that should be one
_SOLVERS_BREACH = 1e-12  # of the leverage: an interior-point method may end this far past a limit


def require_affordable(offer: Offer, books: Sequence[Book], bets: Sequence[Bets]) -> float:
    """Refuse bets that spend more than the wealth, or break a limit on the stakes.

    Give the most by which they do so within rounding, which a lower bound must be charged for.
    """
    limits = offer.limits
    rounding = _ROUNDINGS * EPSILON * limits.gross * (len(limits.assets) + 1)

    def excess(book: Book, placed: Bets) -> float:
        stakes, cash = placed.stakes, placed.cash
        spent = stakes.sum(axis=0) + cash
        misspent = float(np.abs(spent - 1).max())
        if not misspent <= rounding:
            _refuse(f"its stakes and cash sum to {_furthest_from_one(spent):.17g} of the wealth")
        if limits.are_usual and placed.signed is None:  # logarithms cannot be negative stakes
            if cash.any() and not (limits.cash and cash.min() >= 0):
                _refuse("it holds cash that this market does not allow")
        elif offer.breach(book, placed, EPSILON * limits.gross):
            if breach := offer.breach(book, placed, _SOLVERS_BREACH * limits.gross):
                _refuse(f"it {breach[1]}")
            return _SOLVERS_BREACH * limits.gross
        return misspent

    return max(each(excess, books, bets))


def require_law(law: Field, log_p_odds: Field) -> None:
    """Refuse chances that are negative, do not sum to one, or fall on an impossible outcome."""

    def require(chances: Array, log_possible: Array) -> None:
        sums = chances.sum(axis=0)
        if not np.abs(sums - 1).max() <= _ROUNDINGS * EPSILON * len(chances):
            _refuse(f"its law sums to {_furthest_from_one(sums):.17g}")
        least = chances.min()
        if least < 0 or (log_possible.min() == -np.inf and chances[log_possible == -np.inf].any()):
            _refuse("its law has a negative chance, or one for an outcome that cannot happen")

    each(require, law, log_p_odds)


def _furthest_from_one(sums: Array) -> float:
    return float(sums[np.abs(sums - 1).argmax()])


def _refuse(finding: str) -> None:
    raise ConvergenceError(
        f"the solver's answer cannot be certified, because {finding}. That is a fault in "
        "kelly_cvx and not in the problem"
    )
