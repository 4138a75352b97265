"""A backup in which the adversary is charged for leaving some models.

    V = max over laws p of  E_p[Q] - growth(p) - Σ_j λ_j d_j(p)

A divergence becomes a reward and a penalty, and a transport a reward of minus its potential. The
book's own backup does the rest. Within a radius of zero, the law is the model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from kelly_cvx.books.book import Bets, Book, Opponent, Reply
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.divergence import Divergence
from kelly_cvx.knowledge.transport import Transport
from kelly_cvx.model.transported import Transported
from kelly_cvx.numerics.arrays import Array, finite_log
from kelly_cvx.numerics.hessians import GramSum


@dataclass(slots=True, eq=False)
class PenalisedReply(Reply):
    """Its further arrays run over the deviations, in the order of their rows."""

    deviations: Sequence[Deviation]
    of_book: Reply
    bonus: Array
    """What the charges added to Q for the book's backup."""
    transported: Transported | None
    directions: Array | None = None

    def amounts(self) -> Array:
        """Give each deviation in each node."""
        moved = self.transported.costs if self.transported else {}
        return np.array([moved[d] if d in moved else d.of(self.law) for d in self.deviations])

    def reward(self, directions: Array) -> Array:
        """Give the change in Q that stands for some changes of the deviations' multipliers."""
        slopes = [
            d.slope(self.law) if d.smooth else np.broadcast_to(amount, self.law.shape)
            for d, amount in zip(self.deviations, self.amounts(), strict=True)
        ]
        return np.asarray(np.stack(slopes, axis=-1) @ directions)

    def along(self, directions: Array) -> "PenalisedReply":
        """Give the reply whose curvature is along those changes too."""
        return replace(self, directions=directions)

    def add_curvature(self, hessian: GramSum, mass: Array, advantage: Array) -> None:
        """Add the layer's share of the Hessian of E[V]."""
        if self.transported is None:
            self.of_book.add_curvature(hessian, mass, advantage)
        else:
            assert self.directions is not None
            of_weights = dict(zip(self.deviations, self.directions))
            hessian.add_matrix(self.transported.curvature(mass, advantage, of_weights))


class Penalised:
    """A book with the weights λ on some deviations. ``pinned`` is one whose radius is zero."""

    def __init__(
        self, book: Opponent, deviations: Sequence[Deviation], weights: Array, pinned: int | None
    ) -> None:
        self._book, self._deviations, self._weights = book, deviations, weights
        self._known = None if pinned is None else deviations[pinned].model

    def backup(self, Q: Array, smoothing: float) -> tuple[Array, Reply]:
        """Give V and the reply that attains it. Unsmoothed, V is never below the maximum."""
        if self._known is not None:
            return self._at_the_model(Q, self._known)
        book, charges = self._book, list(zip(self._deviations, self._weights.tolist(), strict=True))
        log_p_odds = np.where(book.log_p_odds > -np.inf, book.log_p_odds, 0.0)
        bonus, penalty = np.zeros(Q.shape), 0.0
        for deviation, weight in charges:
            if isinstance(deviation, Divergence):
                bonus += weight * (deviation.log_model - log_p_odds)
                penalty += weight

        # Smoothing adds to a transport's weight, so that its plan is always the cheapest.
        moves = {d: w + smoothing for d, w in charges if isinstance(d, Transport) and w + smoothing}
        if not moves:
            V, reply = book.backup(Q + bonus, smoothing, penalty)
            law, log_prices, solved = reply.law, reply.log_prices, None
        else:
            solved = Transported(book, Q + bonus, smoothing + penalty, moves)
            bonus -= solved.potential
            V, reply = book.backup(Q + bonus, 0.0, smoothing + penalty)
            V, law, log_prices = V + solved.conjugate, solved.law, solved.log_prices
        return V, PenalisedReply(
            law, log_prices, reply.temperature, self._deviations, reply, bonus, solved
        )

    def _at_the_model(self, Q: Array, model: Array) -> tuple[Array, Reply]:
        log_prices = self._book.prices(model)
        fixed = Reply(model, log_prices, temperature=np.inf)
        reply = PenalisedReply(model, log_prices, np.inf, self._deviations, fixed, 0 * model, None)
        gain = np.where(model > 0, Q - finite_log(model) + log_prices, 0.0)
        return (model * gain).sum(axis=0) - self._weights @ reply.amounts(), reply

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        """Give the bets behind an unsmoothed reply."""
        assert isinstance(reply, PenalisedReply)
        book = cast(Book, self._book)
        if self._known is not None:
            return book.kelly(self._known)
        return book.bets(lambda: Q() + reply.bonus, reply.of_book)
