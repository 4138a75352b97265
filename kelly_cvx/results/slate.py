"""The stakes on several events at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.audit.certificate import Certificate
from kelly_cvx.books.card import Card
from kelly_cvx.books.limits import Limits, described
from kelly_cvx.books.simultaneous import Simultaneous, rounding_in
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.numerics.arrays import Array, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Slate(Printable):
    """Stakes on several events at once, made by :func:`slate`.

    Attributes
    ----------
    stakes : numpy.ndarray
        Fractions of wealth, in the shape and the order of ``probabilities``. With payoffs, there
        is a column for each asset.
    cash : float
        The fraction held back.
    growth : float
        The expected log growth, in nats.
    certificate : Certificate
        Bounds on the best growth of any allowed stakes, of which these earn the lower.
    events, outcomes : tuple
        The labels of the rows and the columns.
    binding : dict
        The limits that the stakes reach, as for a :class:`Bet`. A stake is (event, outcome).
    """

    stakes: Array
    cash: float
    growth: float
    certificate: Certificate
    events: tuple[Any, ...]
    outcomes: tuple[Any, ...]
    binding: dict[str, tuple[Any, ...]]
    compiled: tuple[Card, Limits]
    """For the package's own use."""

    def scaled(self, factor: float) -> "Slate":
        """Give fractional Kelly: ``scaled(0.5)`` halves every stake, and holds the rest as cash.

        The growth is that of the new stakes, so the certificate's gap is what they give up.
        """
        share, (card, limits) = fraction(factor, "factor", zero=True, one=True), self.compiled
        stakes = np.zeros((card.assets, len(self.events)))
        stakes[: len(self.outcomes)] = share * self.stakes.reshape(len(self.events), -1).T
        if breach := limits.breach(stakes.reshape(-1, 1)):
            raise ModelError(f"scaled by {share:g}, the slate {breach[1]}")
        growth = card.wealth(stakes).growth()
        lower = growth - rounding_in(growth, stakes)
        found = Simultaneous(stakes, growth, lower, self.certificate.upper)
        return laid_out(found, card, limits, [self.events, self.outcomes][: self.stakes.ndim])

    def _summary(self) -> Summary:
        facts = [("growth", f"{self.growth + 0.0:.6g} nats"), ("cash", self.cash)]
        facts += [("binds", described(self.binding))] * bool(self.binding)
        stakes = self.stakes.reshape(len(self.events), -1)
        rows = ((self.events[i], self.outcomes[x], stakes[i, x]) for i, x in np.argwhere(stakes))
        return Summary("Slate", facts, ("event", "on", "stake"), rows)


def laid_out(found: Simultaneous, card: Card, limits: Limits, axes: list[tuple[Any, ...]]) -> Slate:
    """Arrange stakes by the labels of the events and, if there is such an axis, of the outcomes."""
    outcomes = axes[1] if len(axes) == 2 else (0,)
    return Slate(
        read_only(found.stakes[: len(outcomes)].T.reshape(tuple(map(len, axes)))),
        float(1 - found.stakes.sum()),
        found.growth,
        Certificate(found.lower, found.upper, found.upper - found.lower, 0.0),
        axes[0],
        outcomes,
        limits.binding(found.stakes.reshape(-1, 1)),
        (card, limits),
    )
