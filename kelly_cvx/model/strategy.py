"""Strategies, and the bet that one places in a round."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model.axes import Labels
from kelly_cvx.model.base import Array, Quantity, fraction, instance_of, log, read_only
from kelly_cvx.model.display import Printable, Sheet
from kelly_cvx.model.flow import Field, Flow, each, has_margin
from kelly_cvx.model.law import columns_first
from kelly_cvx.model.market import Market
from kelly_cvx.model.plan import Plan
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.quantity import HOLDINGS, LAW
from kelly_cvx.model.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Bet(Printable):
    """How wealth is split in one round. ``bet[label]`` is the stake on that label.

    Attributes
    ----------
    stakes : numpy.ndarray
        The fraction of wealth on each outcome, or on each asset of a payoff matrix.
    cash : float
        The fraction held back.
    payouts : numpy.ndarray
        The multiple of wealth held after each outcome.
    labels : tuple
        What the stakes are placed on.
    """

    stakes: Array
    cash: float
    payouts: Array
    labels: tuple[Any, ...]

    def __post_init__(self) -> None:
        read_only(self.stakes)
        read_only(self.payouts)

    def __getitem__(self, label: Any) -> float:
        return float(self.stakes[Labels(self.labels, "labels").index(label, "the bet")])

    # Indexing is by label, so Python's fallback of iterating over 0, 1, 2, ... would mislead.
    __iter__ = None

    def _sheet(self) -> Sheet:
        rows = zip(self.labels, map(float, self.stakes), strict=True)
        return Sheet("Bet", [("cash", self.cash)], ("on", "stake"), rows)


class Witness(NamedTuple):
    """The multipliers and the law that bound a solution's worst case, for an audit to recheck."""

    instance: Instance
    theta: Array
    law: Field


class Strategy(Plan):
    """A bet for each state, or each history.

    Solutions and :func:`best_response` hold strategies. Wherever one is asked for, a quantity of
    stakes serves too, and what its stakes leave over is held as cash.
    """

    # Logarithms, because a worst case can lean on a stake far too small to store directly.
    _log_stakes: Field
    _cash: Field
    _reached: Field | None
    _witness: Witness | None = None

    def __init__(
        self, flow: Flow, log_stakes: Field, cash: Field, reached: Field | None = None
    ) -> None:
        self._set(_flow=flow, _log_stakes=log_stakes, _cash=cash, _reached=reached)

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
        log_stakes, cash = self._log_stakes[layer][:, [node]], self._cash[layer][[node]]
        payouts = np.exp(_log_payouts(log_stakes, cash, _book(self._flow)[layer][:, [node]]))
        return Bet(np.exp(log_stakes[:, 0]), float(cash[0]), payouts[:, 0], self.market.assets)

    def scaled(self, factor: float) -> "Strategy":
        """Give fractional Kelly: ``scaled(0.5)`` is half Kelly.

        The rest of the wealth goes to cash. Where the book has no margin, or cash is barred, it
        is spread in proportion to 1/odds instead, which pays the same whatever happens.
        """
        share, market = fraction(factor, "factor", zero=True, one=True), self.market
        if market._payoffs is not None and not market.cash:
            raise ModelError("a payoff matrix without cash has no neutral bet to scale towards")
        kept, rest = log(np.array([share, 1 - share]))

        def to_cash(log_q: Array) -> Array:
            return (has_margin(log_q) | (market._payoffs is not None)) & market.cash

        def mixed(log_stakes: Array, implied: Array, held: Array) -> Array:
            neutral = -np.inf if held.all() else np.where(held, -np.inf, rest + log(implied))
            return np.asarray(np.logaddexp(kept + log_stakes, neutral))

        held = each(to_cash, self._flow.log_q)
        log_stakes = each(mixed, self._log_stakes, self._flow.implied, held)
        cash = each(lambda cash, held: share * cash + (1 - share) * held, self._cash, held)
        return Strategy(self._flow, log_stakes, cash, self._reached)

    def _log_payouts(self, flow: Flow) -> Iterator[Array]:
        """Yield the log of the wealth multiple in each cell of a flow, at that flow's prices."""
        stakes, cash = self._on(flow, self._log_stakes), self._on(flow, self._cash)
        return map(_log_payouts, stakes, cash, _book(flow))

    def _relevant(self, layer: int) -> Array | bool:
        return True if self._reached is None else self._reached[layer]

    def _columns(self) -> Sequence[Any]:
        return (*self.market.assets, "cash") if self.market.cash else self.market.assets

    def _numbers(self, layer: int) -> Array:
        stakes = np.exp(self._log_stakes[layer])
        return np.vstack([stakes, self._cash[layer]]) if self.market.cash else stakes


def as_strategy(market: Market, strategy: Strategy | Quantity) -> Strategy:
    """Read a strategy, or a solution's, and check it at every node that can be reached."""
    instance_of(market, "market", Market)
    strategy = getattr(strategy, "strategy", strategy)
    if isinstance(strategy, Strategy):
        strategy._check_fits(market, "strategy")
        if strategy.market.cash > market.cash and any(each(np.any, strategy._cash)):
            raise ModelError("strategy holds cash, which this market does not allow")
        return strategy
    role = LAW if market._payoffs is None else HOLDINGS
    values = market._read(strategy, "strategy", role)
    rows = Rows.read(values, market._axes, "strategy", role.natural, partial=market.cash)
    flow = next(market._layouts(values.needs))
    if rows.faulty.any():
        for index, here in zip(flow.spread(rows.values, np.arange(len(rows.sums))), flow.reachable):
            rows.refuse(index, here)
    return from_stakes(flow, columns_first(flow, rows))


def from_stakes(flow: Flow, stakes: Field) -> Strategy:
    """Hold as cash what the stakes leave over, beyond their rounding."""

    def left(layer: Array) -> Array:
        cash = 1 - layer.sum(axis=0)
        return np.where((cash > 1e-15 * len(layer)) & flow.market.cash, cash, 0.0)

    return Strategy(flow, each(log, stakes), each(left, stakes))


def _book(flow: Flow) -> Field:
    return flow.log_q if flow.market._payoffs is None else flow.payoffs


def _log_payouts(log_stakes: Array, cash: Array, book: Array) -> Array:
    if book.ndim == 3:
        return log(np.einsum("xsa,as->xs", book, np.exp(log_stakes)) + cash)
    if book.min() > -np.inf:
        won = log_stakes - book
    else:
        won = np.subtract(log_stakes, book, out=np.full(book.shape, -np.inf), where=book > -np.inf)
    return np.asarray(np.logaddexp(won, log(cash))) if cash.any() else won
