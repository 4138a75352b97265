"""The bets on offer in several independent events.

Laws and payouts are (outcomes, events), and stakes are (assets, events).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kelly_cvx.books.wealth import Wealth
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.numerics import sparse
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

    def curvature(self, wealth: Wealth, assets: Array, events: Array) -> Array:
        """Give minus the Hessian of the growth, in the cash and then in some of the stakes."""
        if self.odds is not None:
            odds = np.append(1.0, self.odds[assets, events])
            return np.asarray(wealth.curvature(assets, events) * odds * odds[:, None])
        # By the chain rule, from the Hessian in what the outcomes pay.
        outcome, asset, event, amount = self.returns
        column = np.zeros((self.assets, self.law.shape[1]), dtype=int)
        column[assets, events] = 1 + np.arange(len(assets))
        kept = (column[asset, event] > 0) & (amount != 0)
        paying, row = np.unique(np.c_[outcome, event][kept], axis=0, return_inverse=True)
        places = np.append(0, 1 + row), np.append(0, column[asset, event][kept])
        shape = 1 + len(paying), 1 + len(assets)
        rates = sparse.csr_array((np.append(1.0, amount[kept]), places), shape)
        return np.asarray(rates.T @ wealth.curvature(*paying.T) @ rates)

    def least_wealth(self, stakes: Array) -> float:
        """Give the wealth that is left if every event goes as badly as it can."""
        paid = np.where(self.possible, self.paid(stakes), np.inf)
        return float(1 - stakes.sum() + paid.min(axis=0).sum())

    def wealth(self, stakes: Array) -> Wealth:
        """Give the wealth that some stakes leave."""
        if not self.least_wealth(stakes) > 0:
            raise ConvergenceError("the best stakes could not be kept from losing everything")
        return Wealth(self.law, 1 - stakes.sum(), self.paid(stakes))
