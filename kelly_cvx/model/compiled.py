"""A market as the rest of the package sees it."""

import math
import uuid
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from kelly_cvx.books.book import Book
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.offer import Offer
from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import each
from kelly_cvx.flow.layouts import Layouts
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Axes, Quantity
from kelly_cvx.inputs.functions import reads_history
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.quantity import Reader
from kelly_cvx.inputs.roles import Role
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.model.reading import Stated


@dataclass(frozen=True, eq=False)
class CompiledMarket:
    """The process and the offer, with the flows and books that have been built from them."""

    process: Process
    offer: Offer
    stated: Stated
    has_dynamics: bool
    """Whether the law of the next signal was given. A market of one round need not have it."""
    confidence: float | None
    """If the dynamics were counted from a record, the chance that their bounds hold."""
    identity: uuid.UUID = field(default_factory=uuid.uuid4)
    """Tells markets apart, and survives pickling."""
    _books: dict[Hashable, list[Book]] = field(default_factory=dict)

    @property
    def axes(self) -> Axes:
        """The labels and the horizon."""
        return self.process.axes

    @property
    def assets(self) -> Labels:
        """What the stakes are placed on."""
        return self.offer.limits.assets

    @cached_property
    def certain(self) -> "CompiledMarket":
        """The market with its central dynamics taken as known, for calls that need one law."""
        if self.process.bounds is None:
            return self
        return replace(self, process=replace(self.process, bounds=None), _books={})

    @cached_property
    def layouts(self) -> Layouts:
        """The flows of the process."""
        return Layouts(self.process)

    def book(self, flow: Flow) -> list[Book]:
        """Give the book of each layer of a flow."""
        if flow.key not in self._books:
            self._books[flow.key] = self.offer.on(flow, flow.log_p_odds)
        return self._books[flow.key]

    def require_sound_limits(self) -> None:
        """Refuse limits on the stakes that give free money, or under which ruin is unavoidable."""
        if not self.offer.limits.are_usual:
            flow = self.layouts.smallest(Dependence())
            books = self.offer.limited(flow, flow.log_p_odds)
            each(Limited.require_no_free_money, books)
            each(Limited.require_solvent, books)

    def read(self, quantity: Quantity, argument: str, role: Role, at: int | None = None) -> Values:
        """Evaluate a quantity: on the histories if it reads them, and then only in round ``at``."""
        reader = Reader(self.axes, argument, role)
        if not reads_history(quantity, argument):
            return reader.markov(quantity)
        levels = self.layouts.tree.levels
        return reader.history(quantity, levels if at is None else [levels[at]])

    def require_fit(self, other: "CompiledMarket", depends: Dependence, argument: str) -> None:
        """Refuse a law or a strategy that was made for another market, unless it can serve here."""
        for name, theirs, mine in (
            ("outcomes", other.axes.outcomes.names, self.axes.outcomes.names),
            ("signals", other.axes.signals.names, self.axes.signals.names),
            ("assets", other.assets.names, self.assets.names),
            ("horizon", other.axes.horizon, self.axes.horizon),
        ):
            if theirs not in (mine, math.inf):
                raise ModelError(
                    f"{argument} was made for a market with {name} {theirs!r:.80}, not {mine!r:.80}"
                )
        if depends.previous and self.axes.previous is None:
            raise ModelError(f"{argument} reads x_prev, so the market needs previous=")

    def facts(self) -> list[tuple[str, Any]]:
        """List the lines of a printed market."""
        axes, discount, kind = self.axes, self.process.discount, self.offer.kind
        facts: list[tuple[str, Any]] = [("outcomes", listing(axes.outcomes.names))]
        if len(axes.signals) > 1:
            facts.append(("signals", listing(axes.signals.names)))
        if self.process.bounds:
            lower, upper = self.process.bounds
            facts.append(
                ("dynamics", f"uncertain, by up to {(upper.array - lower.array).max():.3g}")
            )
        discounted = f", discount {discount:.12g}" if discount < 1 else ""
        facts += [("horizon", f"{axes.horizon:,}{discounted}"), *kind.facts(self.process)]
        if not self.offer.limits.are_usual:
            facts.append(("limits", str(self.offer.limits)))
        return facts
