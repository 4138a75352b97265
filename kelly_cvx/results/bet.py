"""The bet of one round."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kelly_cvx.books.book import Bets, Book
from kelly_cvx.books.limits import described
from kelly_cvx.books.offer import Offer
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.numerics.arrays import Array, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Bet(Printable):
    """How wealth is split in one round. ``bet[label]`` is the stake on that label.

    The bet of a :class:`Proof` holds exact fractions in place of floats.

    Attributes
    ----------
    stakes : numpy.ndarray
        The fraction of wealth on each outcome, or on each asset of a payoff matrix.
    cash : float
        The fraction held back.
    payouts : numpy.ndarray
        The multiple of wealth held after each outcome.
    labels : tuple
        What the stakes are placed on.
    binding : dict
        The limits that the stakes reach: ``"max_stake"`` and ``"min_stake"``, each with its
        labels, ``"leverage"`` and ``"drawdown"``. A bound of zero is not listed.
    """

    stakes: Array
    cash: float
    payouts: Array
    labels: tuple[Any, ...]
    binding: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    compiled: tuple[Offer, Book] | None = None
    """For the package's own use."""

    def __post_init__(self) -> None:
        read_only(self.stakes)
        read_only(self.payouts)

    def __getitem__(self, label: Any) -> float:
        stake: float = self.stakes.item(Labels(self.labels, "labels").index(label, "the bet"))
        return stake

    def scaled(self, factor: float) -> "Bet":
        """Give fractional Kelly, in floats, as :meth:`Strategy.scaled` does."""
        share = fraction(factor, "factor", zero=True, one=True)
        if self.compiled is None:  # a policy's bet, which has no limits and always allows cash
            cash, payouts = (1 + share * (own - 1) for own in (self.cash, self.payouts))
            return Bet(share * self.stakes, float(cash), np.asarray(payouts), self.labels)
        offer, book = self.compiled
        own = Bets.of(self.stakes.astype(float)[:, None], np.array([float(self.cash)]))
        scaled = book.scaled(own, share)
        if breach := offer.breach(book, scaled):
            raise ModelError(f"scaled by {share:g}, the bet {breach[1]}")
        return bet_in(offer, book, scaled, self.labels)

    # Indexing is by label, so Python's fallback of iterating over 0, 1, 2, ... would mislead.
    __iter__ = None

    def _summary(self) -> Summary:
        rows = zip(self.labels, map(float, self.stakes), strict=True)
        binds = [("binds", described(self.binding))] if self.binding else []
        return Summary("Bet", [("cash", float(self.cash)), *binds], ("on", "stake"), rows)


def bet_in(
    offer: Offer, book: Book, bets: Bets, labels: tuple[Any, ...], *, cautious: bool = False
) -> Bet:
    """Give the bet in a book of one node. It is cautious if a limit on drawdown binds."""
    stakes, payouts = bets.stakes, np.exp(book.log_payouts(bets)[:, 0])
    binding = offer.binding(stakes) | ({"drawdown": ()} if cautious else {})
    return Bet(stakes[:, 0], float(bets.cash[0]), payouts, labels, binding, (offer, book))
