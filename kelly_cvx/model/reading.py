"""Read a market's book and dynamics into arrays, checked wherever they can be reached."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.books.book import Book
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.branches import Branches, grow
from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.layers import finite
from kelly_cvx.flow.layouts import MAX_HISTORY_CELLS, require_small_tree
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Axes, Quantity
from kelly_cvx.inputs.bounded import Bounded, Bounds, EstimatedTable
from kelly_cvx.inputs.distributions import Distributions
from kelly_cvx.inputs.functions import reads_history
from kelly_cvx.inputs.histories import Histories
from kelly_cvx.inputs.quantity import Reader
from kelly_cvx.inputs.roles import DYNAMICS, INITIAL
from kelly_cvx.inputs.values import Dependence, Values, at
from kelly_cvx.numerics.arrays import Array


class Stated(NamedTuple):
    """A market's numbers as the user gave them, before any division has rounded them."""

    book: Values
    """The odds, or the payoffs."""
    dynamics: tuple[Values, ...]
    """One table for all the rounds, or one for each round if they read the history."""
    initial: Array


def read_market(
    axes: Axes,
    discount: float,
    kind: type[Book],
    book: Quantity,
    dynamics: Quantity,
    initial: Quantity,
) -> tuple[Process, tuple[Values, ...], Stated]:
    """Evaluate a market's quantities. Give its process, its book's tables, and what was stated."""
    first = Distributions.read(
        Reader(axes, "initial", INITIAL).markov(initial), axes, "initial", "y"
    )
    first.refuse(np.zeros(1, dtype=int))
    start = first.clean.array[0]
    stated = moves = bounds = None
    if not reads_history(book, kind.argument):
        stated = Reader(axes, kind.argument, kind.role).markov(book)
    if isinstance(dynamics, Bounded | EstimatedTable):
        lower, upper, centre = Bounds.read(dynamics, axes)
        moves, bounds = _as_dynamics(centre, axes), (lower, upper)
    elif not reads_history(dynamics, "dynamics"):
        moves = _as_dynamics(Reader(axes, "dynamics", DYNAMICS).markov(dynamics), axes)
    if stated is None or moves is None:
        stated, by_round, branches = _grown(axes, start, kind, stated or book, moves or dynamics)
        p_odds, tables = kind.read(stated, axes)
        process = Process(axes, discount, start, p_odds, branches, Dependence(history=True))
    else:
        p_odds, tables = kind.read(stated, axes)
        process = Process(
            axes, discount, start, p_odds, moves.clean, stated.depends | moves.values.depends
        )
        if moves.faulty.any() or not p_odds.array.all():
            _check_reached(process, moves)
    stated_dynamics = by_round if moves is None else (moves.values,)
    as_given = Stated(stated, stated_dynamics, first.values.array[0])
    return replace(process, bounds=bounds), tables, as_given


def _as_dynamics(values: Values, axes: Axes) -> Distributions:
    return Distributions.read(values, axes, "dynamics", "y_next")


def _grown(
    axes: Axes,
    initial: Array,
    kind: type[Book],
    book: Quantity,
    dynamics: Quantity,
) -> tuple[Values, tuple[Values, ...], Branches]:
    """Grow the tree, evaluating whatever reads the history one level at a time.

    What does not read it comes evaluated already. Give the book, any dynamics that were evaluated
    here, and the tree.
    """
    cells_a_round = len(axes.outcomes) * len(axes.signals)
    require_small_tree(
        axes,
        lambda: sum(cells_a_round ** (t + 1) for t in range(int(axes.horizon))),
        MAX_HISTORY_CELLS,
    )
    pieces: list[Values] = []
    dynamics_by_round: list[Values] = []

    @cache
    def p_odds_at(level: Histories) -> Values:
        stated = book
        if not isinstance(stated, Values):
            stated = Reader(axes, kind.argument, kind.role).history(book, [level])
            pieces.append(stated)
        p_odds, _ = kind.read(stated, axes)
        if (void := ~p_odds.array[p_odds.points_at(level), 0].any(axis=0)).any():
            raise _no_outcome(level.describe(int(void.argmax())))
        return p_odds

    def dynamics_at(level: Histories) -> Values:
        moves = dynamics
        if not isinstance(moves, Distributions):
            moves = _as_dynamics(
                Reader(axes, "dynamics", DYNAMICS).history(dynamics, [level]), axes
            )
            dynamics_by_round.append(moves.values)
        p_odds = p_odds_at(level)
        moves.refuse(moves.values.points_at(level), p_odds.array[p_odds.points_at(level), 0] > 0)
        return moves.clean

    branches = grow(axes, initial, p_odds_at, dynamics_at)
    p_odds_at(branches.levels[-1])
    if isinstance(book, Values):
        return book, tuple(dynamics_by_round), branches
    arrays = [piece.array.reshape(piece.shape[1], piece.shape[3], -1) for piece in pieces]
    book = Values.on_levels(arrays, branches.levels, pieces[0].last)
    return book, tuple(dynamics_by_round), branches


def _check_reached(process: Process, dynamics: Distributions) -> None:
    """Walk forward until nothing new is reached, refusing any faulty node or cell on the way."""
    depends, axes = process.depends, process.axes
    nodes = len(axes.signals) * (len(axes.outcomes) if depends.previous else 1)
    rounds = int(axes.horizon if depends.timed else min(axes.horizon, nodes + 1))
    chain = Chain(process, depends.previous, rounds)
    points = chain.spread(dynamics.values, np.arange(len(dynamics.sums)))
    possible = finite(chain.log_p_odds)
    reached, seen = chain.initial > 0, np.zeros(nodes, dtype=bool)
    for t in range(rounds):
        if (void := chain.void[t] & reached).any():
            raise _no_outcome(chain.describe(t, int(void.argmax())))
        if t == rounds - 1 or not (depends.timed or (reached & ~seen).any()):
            break
        dynamics.refuse(points[t], possible[t] & reached)
        seen |= reached
        reached = chain.transitions[t].successors(possible[t] & reached)


def _no_outcome(where: dict[str, Any]) -> ModelError:
    return ModelError(
        f"odds{at(where)} are all inf, yet that can be reached: something must happen"
    )
