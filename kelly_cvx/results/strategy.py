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
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.inputs.values import Dependence, at
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.laws import refuse_reached
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import Array, check_entries
from kelly_cvx.results.bet import Bet, bet_in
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
    cautious: Field | None = None
    """The nodes in which a drawdown limit binds."""

    @property
    def depends(self) -> Dependence:
        """What the bets depend on."""
        return self.flow.dependence_of(self.bets)

    def on(self, flow: Flow) -> list[Bets]:
        """Restate the bets on a flow that remembers at least as much."""
        if flow is self.flow:
            return self.bets
        if flow.by_round is not flow:
            return flow.from_rounds(self.on(flow.by_round), Bets.joined)
        return [self.bets[layer].at(nodes) for layer, nodes in self.flow.locate(flow)]

    def breach(self, market: CompiledMarket, rounding: float = SUM_TOLERANCE) -> str | None:
        """Say where and why the bets cannot be placed in a market, if they cannot."""
        flow = market.layouts.smallest(self.flow.depends)
        layers = zip(market.book(flow), self.on(flow), flow.reachable, strict=True)
        for layer, (book, bets, reachable) in enumerate(layers):
            nodes = np.flatnonzero(reachable)
            if found := market.offer.breach(book.at(nodes), bets.at(nodes), rounding):
                where = flow.describe(layer, int(nodes[found[0]])) if sum(flow.sizes) > 1 else {}
                return f"{at(where)} {found[1]}"
        return None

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
        nodes, compiled = np.array([node]), self.compiled
        book, bets = self._book[layer].at(nodes), compiled.bets[layer].at(nodes)
        cautious = bool(compiled.cautious and compiled.cautious[layer][node])
        return bet_in(compiled.market.offer, book, bets, self.market.assets, cautious=cautious)

    @property
    def binding(self) -> dict[str, tuple[Any, ...]]:
        """The limits that the stakes reach in some state, as for a :class:`Bet`."""
        offer, cautious, binding = self.compiled.market.offer, self.compiled.cautious, {}
        if not offer.closed_form:
            layers = enumerate(zip(self.compiled.bets, self._flow.reachable, strict=True))
            stakes = [bets.stakes[:, here & self._relevant(t)] for t, (bets, here) in layers]
            binding = offer.binding(np.hstack(stakes))
        return binding | ({"drawdown": ()} if cautious and any(map(np.any, cautious)) else {})

    def scaled(self, factor: float) -> "Strategy":
        """Give fractional Kelly: ``scaled(0.5)`` is half Kelly.

        The rest of the wealth goes to cash. Where the book has no margin, or cash is barred, it
        is spread in proportion to 1/odds instead, which pays the same whatever happens.
        """
        share = fraction(factor, "factor", zero=True, one=True)
        bets = each(lambda book, bets: book.scaled(bets, share), self._book, self.compiled.bets)
        scaled = replace(self.compiled, bets=bets, witness=None, cautious=None)
        market = self.compiled.market
        if not market.offer.limits.are_usual:
            _require_allowed(market, scaled, f"scaled by {share:g}, the strategy")
        return Strategy(self.market, scaled)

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
        by_layer = [own.stakes * ~void for own, void in zip(bets, flow.void)]
        stakes = np.swapaxes(by_layer, 1, 2).reshape(len(flow), *flow.node_axes(0)[0], -1)
        if math.isinf(horizon := flow.process.horizon):
            return np.asarray(stakes[0])
        check_entries(horizon * stakes[0].size, "the stakes of all rounds", "Look up each bet")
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
        if compiled.market.identity != market.identity:
            _require_allowed(market, compiled, "strategy")
        return compiled
    values = market.read(given, "strategy", kind.stakes_role)
    stakes = kind.read_stakes(values, market.axes)
    flow = market.layouts.smallest(stakes.values.depends)
    if not market.offer.limits.are_usual:  # the stakes need be no part of a distribution
        bets = each(kind.from_stakes, flow.columns(stakes.values))
        return _require_allowed(market, CompiledStrategy(market, flow, bets), "strategy")
    if stakes.faulty.any():
        refuse_reached(stakes, flow, flow.reachable)
    return CompiledStrategy(market, flow, each(kind.from_stakes, flow.columns(stakes.clean)))


def _require_allowed(market: CompiledMarket, bets: CompiledStrategy, name: str) -> CompiledStrategy:
    if breach := bets.breach(market):
        raise ModelError(name + breach)
    return bets
