"""The optimality conditions of each node by itself, at a given Q.

    log bet = log P_odds + Q - V     and     logsumexp(log bet) = 0

Where the adversary picks the prices, a node is solved from its payoff matrix, and never by the
formula that the dual uses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from kelly_cvx.books.book import Bets, Book, Reply
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import GramSum


@dataclass(slots=True, eq=False)
class _NodesReply(Reply):
    log_law: Array
    free: Array
    where_free: Reply | None

    def add_curvature(self, hessian: GramSum, mass: Array, advantage: Array) -> None:
        hessian.add(self.law * (mass * ~self.free / self.temperature), advantage)
        if self.where_free is not None:
            self.where_free.add_curvature(hessian, mass[self.free], advantage[:, self.free])


class Nodes:
    """A book's backup, as the primal finds it."""

    def __init__(self, book: Book) -> None:
        self.log_p_odds, self.kinked = book.log_p_odds, book.kinked
        self.growth, self.kelly, self.prices = book.growth, book.kelly, book.prices
        self._free = book.free_prices
        self._payoffs = book.at(np.flatnonzero(self._free)).as_payoffs()

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        """Set each node's law from its Q, and give the V at which that law sums to one."""
        temperature, free = 1 + penalty, self._free
        scores = self.log_p_odds + Q / temperature
        top = scores.max(axis=0)
        log_total = logsumexp(scores - top, axis=0)
        log_law = scores - top - log_total
        V, law = temperature * (top + log_total), np.exp(log_law)
        log_prices, where_free = self.log_p_odds, None
        if self.kinked:
            V[free], where_free = self._payoffs.backup(Q[:, free], smoothing, penalty)
            log_prices = log_prices.copy()
            law[:, free], log_prices[:, free] = where_free.law, where_free.log_prices
        return V, _NodesReply(law, log_prices, temperature, log_law, free, where_free)

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        """Give the bets behind an unsmoothed reply."""
        assert isinstance(reply, _NodesReply)
        bets, free = Bets(reply.log_law.copy(), np.zeros(len(self._free))), self._free
        if reply.where_free is not None:
            placed = self._payoffs.bets(lambda: Q()[:, free], reply.where_free)
            if free.all():
                return placed
            bets.log_stakes[:, free], bets.cash[free] = placed.log_stakes, placed.cash
        return bets
