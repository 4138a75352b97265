"""A market's book before it is laid out on a flow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.books.book import Bets, Book
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.limits import Limits
from kelly_cvx.books.odds import Odds
from kelly_cvx.books.payoffs import Payoffs, PayoffsWithCash
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.flow.stack import Stack
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics.arrays import EPSILON, Array


@dataclass(frozen=True, eq=False)
class Offer:
    """A kind of book, the tables beyond P_odds that it is built from, and the limits on stakes."""

    kind: type[Book]
    tables: tuple[Values, ...]
    limits: Limits

    @property
    def closed_form(self) -> bool:
        """Whether the backup is a formula."""
        return self.kind.closed_form and self.limits.are_usual

    def on(self, flow: Flow, log_p_odds: Field) -> list[Book]:
        """Give the book of each layer. An outcome that is ruled out has minus infinity."""
        return each(self._book, log_p_odds, *self._fields(flow))

    def stacked(self, stack: Stack, log_p_odds: Field) -> Book:
        """Give one book over the nodes of all the layers."""
        return self._book(*map(stack.join, [log_p_odds, *self._fields(stack.flow)]))

    def limited(self, flow: Flow, log_p_odds: Field) -> list[Limited]:
        """Give the books with their limits written out, even if those are the usual ones."""
        return each(self._limited, log_p_odds, *self._fields(flow))

    def limited_stack(self, stack: Stack, log_p_odds: Field) -> Limited:
        """Give one such book over the nodes of all the layers."""
        return self._limited(*map(stack.join, [log_p_odds, *self._fields(stack.flow)]))

    def _fields(self, flow: Flow) -> list[Field]:
        tables = [flow.filled(flow.spread(values, values.array)) for values in self.tables]
        return [flow.log_p_odds, *tables]

    def _book(self, log_p_odds: Array, stated: Array, *tables: Array) -> Book:
        if self.limits.are_usual:
            return self.kind(log_p_odds, *tables)
        return self._limited(log_p_odds, stated, *tables)

    def _limited(self, log_p_odds: Array, stated: Array, *tables: Array) -> Limited:
        return Limited(log_p_odds, self.kind(stated, *tables), self.limits)

    def breach(
        self, book: Book, bets: Bets, rounding: float = SUM_TOLERANCE
    ) -> tuple[int, str] | None:
        """Find a node in which some bets cannot be placed, and say why."""
        breach = self.limits.breach(bets.stakes, rounding)
        if breach or not isinstance(book, Limited):
            return breach
        for asset, node in np.argwhere(book.withdrawn & (np.abs(bets.stakes) > rounding))[:1]:
            return node, f"has a stake on {self.limits.assets.names[asset]!r}, whose odds are 1"
        paid = (book.payouts(bets) * book.possible).min(axis=0)
        for node in np.flatnonzero(paid < -rounding)[:1]:
            return node, f"can lose more than everything: one outcome leaves {paid[node]:.6g}"
        return None

    def riskless(self, book: Book) -> Bets | None:
        """Give allowed bets that keep all wealth in every node of a book, if it has simple ones."""
        bets, rounding = book.safest(), EPSILON * (len(self.limits.assets) + 4)
        if self.limits.cash and self.limits.are_usual:
            return bets
        least = book.log_payouts(bets).min(where=book.log_p_odds > -np.inf, initial=0.0)
        return (
            bets if least >= -rounding and not self.limits.breach(bets.stakes, rounding) else None
        )

    def assets_above_cash(self) -> list[Any]:
        """Name the assets of a payoff matrix that, in some state, pay over one in every outcome."""
        names: list[Any] = []
        for payoffs in self.tables:
            least = payoffs.array.reshape(*payoffs.shape, -1).min(axis=1)
            names += [self.limits.assets.names[a] for a in np.unique(np.nonzero(least > 1)[-1])]
        return names

    def binding(self, stakes: Array) -> dict[str, tuple[Any, ...]]:
        """Name the limits that some stakes reach. At odds, staking all is the paper's own rule."""
        return {} if self.closed_form else self.limits.binding(stakes)


def choose(
    odds: Quantity, payoffs: Quantity, assets: Any, cash: Any
) -> tuple[type[Book], Quantity, Labels | None]:
    """Read a market's arguments. Give its kind of book, what states it, and any assets' labels."""
    if (odds is None) == (payoffs is None):
        raise ModelError("give a market either odds= or payoffs=")
    if not isinstance(cash, bool | np.bool_):
        raise ModelError(f"cash must be True or False, not {cash!r}")
    if payoffs is None:
        if assets is not None:
            raise ModelError("assets= labels the columns of payoffs=, which is not given")
        return OddsWithCash if cash else Odds, odds, None
    if assets is None and isinstance(payoffs, Table) and "asset" in payoffs.axes:
        assets = payoffs.labels_along("asset")
    labels = None if assets is None else Labels(assets, "assets")
    return PayoffsWithCash if cash else Payoffs, payoffs, labels
