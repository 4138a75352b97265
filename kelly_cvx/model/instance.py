"""A problem laid out on one flow: all that a method or an audit is given."""

from dataclasses import dataclass, replace
from functools import cached_property

from kelly_cvx.books.book import Book
from kelly_cvx.books.offer import Offer
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.knowledge.product import Knowledge
from kelly_cvx.model.features import Features
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Instance:
    """The three parts of the game, and the features that link the flow to the knowledge."""

    flow: Flow
    book: list[Book]
    knowledge: Knowledge
    features: Features
    offer: Offer
    proofs: tuple[Array, ...] = ()
    """The directions that proved some cells unusable. The multipliers diverge along them."""

    @cached_property
    def log_p_odds(self) -> Field:
        """The flow's, with minus infinity also where no allowed law can put mass."""
        return each(lambda book: book.log_p_odds, self.book)

    @cached_property
    def kinked(self) -> bool:
        """Whether the backup has kinks anywhere."""
        return any(each(lambda book: book.kinked, self.book))

    @property
    def weight(self) -> float:
        """What "per round" divides by."""
        return self.flow.process.weight

    def narrowed(self, log_p_odds: Field, reached: Field, *proofs: Array) -> "Instance":
        """Record that fewer cells are usable, and so fewer nodes are reached."""
        flow = self.flow.restricted(reached)
        book = self.offer.on(flow, log_p_odds)
        return replace(self, flow=flow, book=book, proofs=(*self.proofs, *proofs))
