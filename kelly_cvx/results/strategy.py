"""A bet for everything that can be known before it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.books.book import Bets, Book, log_payouts
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import Array, check_entries
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.law import refuse_reached
from kelly_cvx.results.lookup import NodeTable


class Witness(NamedTuple):
    """The multipliers and the law that bound a solution's worst case, for an audit to recheck."""

    problem: CompiledProblem
    instance: Instance
    theta: Array
    law: Field


@dataclass(frozen=True, eq=False)
class CompiledStrategy:
    """A strategy as the bets of each layer."""

    market: CompiledMarket
    flow: Flow
    bets: list[Bets]
    reached: Field | None = None
    """The nodes that an allowed law can reach, if a constraint rules some out."""
    witness: Witness | None = None

    def on(self, flow: Flow) -> list[Bets]:
        """Restate the bets on a flow that remembers at least as much."""
        if flow is self.flow:
            return self.bets
        log_stakes, cash = (self.flow.restate(list(part), flow) for part in zip(*self.bets))
        return list(map(Bets, log_stakes, cash))

    def log_payouts(self, market: CompiledMarket, flow: Flow) -> Iterator[Array]:
        """Yield what the bets pay in each layer of a flow, at the prices of that flow's market."""
        return log_payouts(market.book(flow), self.on(flow))


class Strategy(NodeTable):
    """A bet for each state, or each history.

    Solutions and :func:`best_response` hold strategies. Wherever one is asked for, a quantity of
    stakes serves too, and what its stakes leave over is held as cash.
    """

    compiled: CompiledStrategy
    """For the package's own use."""

    def __init__(self, market: Market, compiled: CompiledStrategy) -> None:
        self._set(market=market, _flow=compiled.flow, compiled=compiled)

    def bet(
        self,
        t: int | None = None,
        y: Any = None,
        x_prev: Any = None,
        *,
        ys: Sequence[Any] | None = None,
        xs_prev: Sequence[Any] | None = None,
    ) -> Bet:
        """Look up the bet for a state, or for a whole history.

        Parameters
        ----------
        t : int, optional
            The round, from 0; negative counts from the end. Not needed with a horizon of 1 or inf.
        y, x_prev : label, optional
            This round's signal and the previous outcome, as far as the bets depend on them.
        ys, xs_prev : sequence of labels, optional
            In place of those three: the signals through this round, and the outcomes before it.
        """
        layer, node = self._find(t, y, x_prev, ys, xs_prev)
        nodes, bets = np.array([node]), self.compiled.bets[layer]
        bet = Bets(bets.log_stakes[:, nodes], bets.cash[nodes])
        payouts = np.exp(self._book[layer].at(nodes).log_payouts(bet)[:, 0])
        return Bet(np.exp(bet.log_stakes[:, 0]), float(bet.cash[0]), payouts, self.market.assets)

    def scaled(self, factor: float) -> "Strategy":
        """Give fractional Kelly: ``scaled(0.5)`` is half Kelly.

        The rest of the wealth goes to cash. Where the book has no margin, or cash is barred, it
        is spread in proportion to 1/odds instead, which pays the same whatever happens.
        """
        share = fraction(factor, "factor", zero=True, one=True)
        bets = each(lambda book, bets: book.scaled(bets, share), self._book, self.compiled.bets)
        return Strategy(self.market, replace(self.compiled, bets=bets, witness=None))

    def to_array(self) -> Array:
        """Give the stakes in every state, reachable or not, as ``[t, y, x]``.

        There is no ``t`` at an infinite horizon, and ``x_prev`` follows ``t`` if it is read. A
        state that no allowed law reaches has no guarantee, and one with no outcome has no stake.
        """
        flow, bets = self._flow, self.compiled.bets
        if flow.depends.history:
            raise ModelError(
                "this strategy has a bet for each history, and not for each state: use to_frame, "
                "or solve by method='occupancy' or 'dual'"
            )
        by_layer = [np.exp(own.log_stakes) * ~void for own, void in zip(bets, flow.void)]
        stakes = np.swapaxes(by_layer, 1, 2).reshape(len(flow), *flow.node_axes(0)[0], -1)
        if math.isinf(horizon := flow.process.horizon):
            return np.asarray(stakes[0])
        check_entries(horizon * stakes[0].size, "the stakes of all rounds")
        return np.asarray(stakes[self._layer_of_each_round(int(horizon))])

    @cached_property
    def _book(self) -> list[Book]:
        return self.compiled.market.book(self._flow)

    def _relevant(self, layer: int) -> Array | bool:
        return True if self.compiled.reached is None else self.compiled.reached[layer]

    def _columns(self) -> Sequence[Any]:
        return self._book[0].columns(self.market.assets)

    def _numbers(self, layer: int) -> Array:
        return self._book[layer].shares(self.compiled.bets[layer])


def strategy_in(given: Any) -> Strategy | None:
    """Give the strategy that something is or holds, as a solution does."""
    strategy = getattr(given, "strategy", given)
    return strategy if isinstance(strategy, Strategy) else None


def read_strategy(market: CompiledMarket, given: Strategy | Quantity) -> CompiledStrategy:
    """Read a strategy, or a solution's, and check it at every node that can be reached."""
    kind = market.offer.kind
    if (strategy := strategy_in(given)) is not None:
        compiled = strategy.compiled
        market.require_fit(compiled.market, compiled.flow.depends, "strategy")
        if not all(map(kind.allows, compiled.bets)):
            raise ModelError("strategy holds cash, which this market does not allow")
        return compiled
    stakes = kind.read_stakes(market.read(given, "strategy", kind.stakes_role), market.axes)
    flow = market.layouts.smallest(stakes.values.depends)
    if stakes.faulty.any():
        refuse_reached(stakes, flow, flow.reachable)
    return CompiledStrategy(market, flow, each(kind.from_stakes, flow.columns(stakes.clean)))
