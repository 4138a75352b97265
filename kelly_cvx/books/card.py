"""The bets on offer in several independent events.

Laws and payouts are (outcomes, events), and stakes are (assets, events).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kelly_cvx.books.wealth import Wealth
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.numerics.arrays import Array


class Returns(NamedTuple):
    """A list of what one unit staked on an asset returns under an outcome of its event."""

    outcome: Array
    asset: Array
    event: Array
    amount: Array


@dataclass(frozen=True, eq=False)
class Card:
    """Each event's law, and what can be staked on it."""

    law: Array
    possible: Array
    returns: Returns
    assets: int
    odds: Array | None = None
    """If each asset pays under one outcome alone. They are zero for one that is not possible."""

    @classmethod
    def of_odds(cls, law: Array, odds: Array) -> "Card":
        """Take decimal odds, which are infinite for an outcome that cannot happen."""
        possible = np.isfinite(odds)
        outcome, event = np.nonzero(possible)
        returns = Returns(outcome, outcome, event, odds[possible])
        return cls(law, possible, returns, len(odds), np.where(possible, odds, 0.0))

    def paid(self, stakes: Array) -> Array:
        """Give what each event's stakes pay under each of its outcomes."""
        outcome, asset, event, amount = self.returns
        paid = np.zeros(self.law.shape)
        np.add.at(paid, (outcome, event), amount * stakes[asset, event])
        return paid

    def worths(self, prices: Array) -> Array:
        """Give what each asset is worth, at some prices of the outcomes."""
        outcome, asset, event, amount = self.returns
        worths = np.zeros((self.assets, self.law.shape[1]))
        np.add.at(worths, (asset, event), amount * prices[outcome, event])
        return worths

    def least_wealth(self, stakes: Array) -> float:
        """Give the wealth that is left if every event goes as badly as it can."""
        paid = np.where(self.possible, self.paid(stakes), np.inf)
        return float(1 - stakes.sum() + paid.min(axis=0).sum())

    def wealth(self, stakes: Array) -> Wealth:
        """Give the wealth that some stakes leave."""
        if not self.least_wealth(stakes) > 0:
            raise ConvergenceError("the best stakes could not be kept from losing everything")
        return Wealth(self.law, 1 - stakes.sum(), self.paid(stakes))
