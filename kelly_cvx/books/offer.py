"""A market's book before it is laid out on a flow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.books.book import Book
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.odds import Odds
from kelly_cvx.books.payoffs import Payoffs, PayoffsWithCash
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.flow.stack import Stack
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values


@dataclass(frozen=True, eq=False)
class Offer:
    """A kind of book, and the tables beyond P_odds that it is built from."""

    kind: type[Book]
    tables: tuple[Values, ...] = ()

    def on(self, flow: Flow, log_p_odds: Field) -> list[Book]:
        """Give the book of each layer. An outcome that is ruled out has minus infinity."""
        return each(self.kind, log_p_odds, *self._fields(flow))

    def stacked(self, stack: Stack, log_p_odds: Field) -> Book:
        """Give one book over the nodes of all the layers."""
        return self.kind(*map(stack.join, [log_p_odds, *self._fields(stack.flow)]))

    def _fields(self, flow: Flow) -> list[Field]:
        return [flow.filled(flow.spread(values, values.array)) for values in self.tables]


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
