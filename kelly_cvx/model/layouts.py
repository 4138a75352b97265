"""Choose the flow that serves a computation, within the stated sizes."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.model.chain import Chain
from kelly_cvx.model.flow import Flow
from kelly_cvx.model.tree import Tree
from kelly_cvx.model.values import Needs

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market

MAX_HISTORY_CELLS = 1_500_000
MAX_HISTORY_ROUNDS = 500
MAX_CELLS = 100_000_000
MAX_ROUNDS = 250_000
MAX_DEPTH = 4096
_FOLD_CELLS = 40_000_000


def candidates(market: "Market", needs: Needs) -> Iterator[Flow]:
    """Yield ever deeper folds and then the exact flow, or raise if that is too large."""
    if needs.history:
        yield tree(market)
        return
    if math.isinf(market.horizon):
        yield exact(market, needs)
        return
    depth = 16
    while not needs.timed and 4 * depth < market.horizon:
        if depth > MAX_DEPTH or 2 * depth * _cells_a_round(market, needs) > _FOLD_CELLS:
            break
        if depth >= needs.depth:
            yield _chain(market, Needs(previous=needs.previous, depth=depth))
        depth = round(depth * 1.5) if depth < 100 else 2 * depth
    yield exact(market, needs)


def exact(market: "Market", needs: Needs) -> Flow:
    """Give the Markov flow that is not folded."""
    if math.isinf(market.horizon):
        return _chain(market, Needs(previous=needs.previous))
    cells = markov_cells(market, needs)
    if market.horizon > MAX_ROUNDS or cells > MAX_CELLS:
        cause = (
            "something depends on the round"
            if needs.timed or needs.depth > MAX_DEPTH
            else "the process does not settle: it is periodic, multichain, slow to mix or too wide"
        )
        raise TooLargeError(
            f"every round needs its own pass, because {cause}. That is {market.horizon:,} rounds "
            f"and {cells:,} cells; the limits are {MAX_ROUNDS:,} and {MAX_CELLS:,}. Shorten the "
            "horizon, or give a discount with horizon=math.inf and use method='dual'"
        )
    return _chain(market, Needs(timed=True, previous=needs.previous))


def markov_cells(market: "Market", needs: Needs) -> int:
    """Count the cells of the exact Markov flow without building it."""
    return _cells_a_round(market, needs) * (
        1 if math.isinf(market.horizon) else int(market.horizon)
    )


def tree(market: "Market") -> Tree:
    """Give the flow over histories."""
    key = Needs(history=True)
    if key not in market._flows:
        check_tree(market, MAX_HISTORY_CELLS)
        market._flows[key] = Tree(market, lambda _: market._prices, lambda _: market._dynamics)
    flow = market._flows[key]
    assert isinstance(flow, Tree)
    return flow


def check_tree(market: "Market", limit: int, advice: str | None = None) -> None:
    """Refuse a tree with more cells than the limit, before any of it is built."""
    if math.isinf(market.horizon) and advice is None:
        raise ModelError("nothing may read ys, xs or xs_prev when the horizon is infinite")
    if market.horizon > MAX_HISTORY_ROUNDS or _tree_cells(market, limit) > limit:
        advice = advice or (
            "Write the problem with t, x_prev, y and x alone, carrying what must be remembered "
            "in the signal, and use method='dual'"
        )
        raise TooLargeError(
            f"the tables over all histories of {market.horizon:,} rounds are past the limit of "
            f"{limit:,} cells and {MAX_HISTORY_ROUNDS} rounds. {advice}"
        )


def _tree_cells(market: "Market", enough: int) -> float:
    """Count the tree's cells, or bound them if that takes evaluating a function."""
    if Needs(history=True) in market._flows:
        return market._flows[Needs(history=True)].cells
    outcomes, rounds = len(market.outcomes), int(market.horizon)
    if market._needs.history:
        return sum((outcomes * len(market.signals)) ** (t + 1) for t in range(rounds))
    chain = Chain(market, market._needs.previous, rounds)
    histories, cells = (chain.initial > 0).astype(float), 0.0
    for t in range(rounds):
        cells += outcomes * histories.sum()
        if cells > enough or t == rounds - 1:
            break
        step = chain.steps[t]
        leaving = (np.isfinite(chain.log_q[t]) * histories).ravel()
        histories = (step.matrix != 0).T @ np.bincount(step.rows.ravel(), leaving)
    return cells


def _cells_a_round(market: "Market", needs: Needs) -> int:
    return (
        len(market.signals) * len(market.outcomes) * (len(market.outcomes) if needs.previous else 1)
    )


def _chain(market: "Market", needs: Needs) -> Flow:
    if needs not in market._flows:
        if math.isinf(market.horizon):
            from kelly_cvx.model.loop import Loop  # SciPy's solvers take a while to import

            market._flows[needs] = Loop(market, needs.previous)
        else:
            market._flows[needs] = Chain(market, needs.previous, int(market.horizon), needs.depth)
    return market._flows[needs]
