"""Fill a new market with its odds and dynamics, checked wherever they can be reached."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model import layouts
from kelly_cvx.model.base import Quantity
from kelly_cvx.model.chain import Chain
from kelly_cvx.model.flow import each
from kelly_cvx.model.histories import Histories
from kelly_cvx.model.quantity import DYNAMICS, ODDS, PAYOFFS, Reader, reads_history
from kelly_cvx.model.rows import Rows
from kelly_cvx.model.tree import Tree
from kelly_cvx.model.values import Needs, Values, at

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market


def read(market: "Market", odds: Quantity, payoffs: Quantity, dynamics: Quantity) -> None:
    """Set the market's ``_prices``, ``_payoffs``, ``_dynamics`` and ``_needs``."""
    axes = market._axes
    offer = odds if payoffs is None else payoffs
    book = Reader(axes, "odds", ODDS) if payoffs is None else Reader(axes, "payoffs", PAYOFFS)
    moves = Reader(axes, "dynamics", DYNAMICS)
    offered = rows = None
    if not reads_history(offer, book.argument):
        offered = book.markov(offer)
        _set_book(market, offered, book)
    if not reads_history(dynamics, "dynamics"):
        rows = Rows.read(moves.markov(dynamics), axes, "dynamics", "y_next")
    if offered is not None and rows is not None:
        market._set(_dynamics=rows.clean, _needs=offered.needs | rows.values.needs)
        if rows.faulty.any() or not market._prices.matrix.all():
            _check_reached(market, rows)
        return

    # Something reads the history, so the tree is grown with one level evaluated at a time.
    pieces: list[Values] = []

    def prices_at(level: Histories) -> Values:
        if offered is None:
            pieces.append(book.history(offer, [level]))
            _set_book(market, pieces[-1], book)
        prices = market._prices
        if (void := ~prices.matrix[prices.rows_at(level), 0].any(axis=0)).any():
            raise _no_outcome(level.describe(int(void.argmax())))
        return prices

    def dynamics_at(level: Histories) -> Values:
        here = rows or Rows.read(moves.history(dynamics, [level]), axes, "dynamics", "y_next")
        prices = market._prices
        here.refuse(here.values.rows_at(level), prices.matrix[prices.rows_at(level), 0] > 0)
        return here.clean

    market._set(_needs=Needs(history=True))
    layouts.check_tree(market, layouts.MAX_HISTORY_CELLS)
    tree = market._flows[market._needs] = Tree(market, prices_at, dynamics_at)
    prices_at(tree.levels[-1])
    if pieces:
        arrays = [piece.matrix.reshape(piece.shape[1], piece.shape[3], -1) for piece in pieces]
        _set_book(market, Values.on_levels(arrays, tree.levels, pieces[0].last), book)


def _set_book(market: "Market", values: Values, reader: Reader) -> None:
    axes = market._axes
    if reader.role is ODDS:
        values.require(lambda odds: odds >= 1, axes, "odds", "decimal odds are at least 1")
        market._set(_prices=values.having(1 / values.matrix), _payoffs=None)
        return
    rule = "a payoff is the finite multiple of the stake that comes back, so 0 is a total loss"
    values.require(lambda paid: np.isfinite(paid) & (paid >= 0), axes, "payoffs", rule)
    if not market.cash:
        best = Values(values.matrix.max(axis=1, keepdims=True), values.shape, None, values.levels)
        rule = "every asset loses everything there, which without cash is certain ruin"
        best.require(lambda paid: paid > 0, axes, "the best of the payoffs", rule)
    matrix = np.broadcast_to(values.matrix, (len(values.matrix), len(market.assets)))
    uniform = Values(np.full((1, 1), 1 / len(market.outcomes)), (1, 1, 1, 1))
    market._set(_prices=uniform, _payoffs=values.having(matrix))


def _check_reached(market: "Market", dynamics: Rows) -> None:
    needs = market._needs
    nodes = len(market.signals) * (len(market.outcomes) if needs.previous else 1)
    rounds = int(market.horizon if needs.timed else min(market.horizon, nodes + 1))
    chain = Chain(market, needs.previous, rounds)
    rows = chain.spread(dynamics.values, np.arange(len(dynamics.sums)))
    possible = each(np.isfinite, chain.log_q)
    reached, seen = chain.initial > 0, np.zeros(nodes, dtype=bool)
    for t in range(rounds):
        if (void := chain.void[t] & reached).any():
            raise _no_outcome(chain.describe(t, int(void.argmax())))
        if t == rounds - 1 or not (needs.timed or (reached > seen).any()):
            break
        dynamics.refuse(rows[t], possible[t] & reached)
        seen |= reached
        reached = chain.steps[t].push((possible[t] & reached).astype(float)) > 0


def _no_outcome(where: dict[str, Any]) -> ModelError:
    return ModelError(
        f"odds{at(where)} are all inf, yet that can be reached: something must happen"
    )
