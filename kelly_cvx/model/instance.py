"""A problem laid out on one flow: all that a method or an audit is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from kelly_cvx.books.book import Backup, Bets, Book, Opponent
from kelly_cvx.books.offer import Offer
from kelly_cvx.errors import InfeasibleError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.inputs.values import at
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.product import Knowledge
from kelly_cvx.model.features import Features
from kelly_cvx.model.penalised import Penalised
from kelly_cvx.numerics.arrays import TINY, Array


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
    stray_mass: float = 0.0
    """The most that those cells can still have, if a target is only very near the edge."""

    @cached_property
    def log_p_odds(self) -> Field:
        """The flow's, with minus infinity also where no allowed law can put mass."""
        return each(lambda book: book.log_p_odds, self.book)

    @cached_property
    def kinked(self) -> bool:
        """Whether the backup has kinks anywhere."""
        return self.adversary_kinked or any(each(lambda book: book.kinked, self.book))

    @cached_property
    def adversary_kinked(self) -> bool:
        """Whether it has kinks whatever the book, from the adversary's own linear programs."""
        deviations = self._deviations[0] if self.features.yardsticks else ()
        return bool(self.flow.bounds) or not all(deviation.smooth for deviation in deviations)

    @cached_property
    def _deviations(self) -> list[tuple[Deviation, ...]]:
        return self.features.deviations(self.flow)

    @cached_property
    def pinned(self) -> int | None:
        """Which deviation, if any, allows only its model."""
        radii = self.knowledge.upper
        yardsticks = enumerate(self.features.yardsticks.items())
        return next((j for j, (row, own) in yardsticks if own.definite and not radii[row]), None)

    def weights(self, theta: Array) -> Array:
        """Give each deviation's λ."""
        return 0.0 - theta[list(self.features.yardsticks)]

    def penalised(self, opponents: Sequence[Opponent], theta: Array) -> Sequence[Backup]:
        """Give the backup of each layer, with the charges for leaving any models."""
        if not self.features.yardsticks:
            return opponents
        charged = partial(Penalised, weights=self.weights(theta), pinned=self.pinned)
        return each(charged, opponents, self._deviations)

    def first_guess(self, moments: Array) -> Array:
        """Guess the multipliers from the moments at zero. A small radius needs a huge one."""
        theta = np.zeros(self.knowledge.size)
        if self.features.yardsticks and self.pinned is None:
            for row, deviation in zip(self.features.yardsticks, self._deviations[0], strict=True):
                radius = max(self.knowledge.upper[row], TINY)
                theta[row] -= deviation.first_weight(moments[row] / radius)
        return theta

    @cached_property
    def riskless_bets(self) -> list[Bets] | None:
        """Allowed bets that keep all wealth whatever happens, if the books offer any."""
        books = self.offer.on(self.flow, self.flow.log_p_odds) if self.is_narrowed else self.book
        found = each(self.offer.riskless, books)
        return None if any(bets is None for bets in found) else cast(list[Bets], found)

    @property
    def is_narrowed(self) -> bool:
        """Whether the knowledge rules out some cells that the market allows."""
        return not all(each(np.array_equal, self.log_p_odds, self.flow.log_p_odds))

    @property
    def weight(self) -> float:
        """What "per round" divides by."""
        return self.flow.process.weight

    def narrowed(self, log_p_odds: Field, reached: Field, *proofs: Array) -> "Instance":
        """Record that fewer cells are usable, and so fewer nodes are reached."""
        flow = self.flow.restricted(reached)
        book = self.offer.on(flow, log_p_odds)
        return replace(self, flow=flow, book=book, proofs=(*self.proofs, *proofs))

    def confined(self) -> "Instance":
        """Remove the cells that a model rules out, where no allowed law can leave its outcomes."""
        usable, flow = finite(self.log_p_odds), self.flow
        models = [
            each(lambda own: own.model > 0, y.on(flow)) for y in self.features.yardsticks.values()
        ]
        for j, model in enumerate(models):
            if self._deviations[0][j].confines or j == self.pinned:
                usable = each(np.logical_and, usable, model)
        if all(each(np.array_equal, usable, finite(self.log_p_odds))):
            return self
        reached = flow.reach(usable)
        for layer, (cells, here) in enumerate(zip(usable, reached, strict=True)):
            clash = ~cells.any(axis=0)
            if self.pinned is not None:
                clash |= (models[self.pinned][layer] & ~cells).any(axis=0)
            for node in np.flatnonzero(clash & here)[:1]:
                raise InfeasibleError(
                    f"no law is near all the models{at(flow.describe(layer, int(node)))}: one of "
                    "them rules out the outcomes that another needs"
                )
        flow.require_well_posed(usable)
        log_p_odds = each(
            lambda old, cells: np.where(cells | ~cells.any(axis=0), old, -np.inf),
            self.log_p_odds,
            usable,
        )
        return self.narrowed(log_p_odds, reached)
