"""Write a problem out node by node, in fractions, as a proof file holds it.

Only the user's own quantities are read. The solvers' flows and scaled features are not, so a fault
in those cannot reach the statement that is proved.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.books.odds import Odds
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.values import Values
from kelly_cvx.model.problem import Problem
from kelly_cvx.model.statistics import Conditional
from kelly_cvx.model.terms import Expectation, Term
from kelly_cvx.numerics.arrays import EPSILON
from kelly_cvx.numerics.matrices import dense
from kelly_cvx.proof.rational import as_computed, as_typed, to_text
from kelly_cvx.proof.verify import MAX_CELLS, Tree, Vector

MAX_ROWS = 200
"""The most constrained features. Meeting them exactly takes time cubic in their number."""
MAX_ENTRIES = 300_000
"""The most payoffs, features and transitions, over all the cells."""
_USE_SOLVE = "kc.solve certifies it in floating point"


class State(NamedTuple):
    """What is known before a bet, by position. What the problem never reads is left at zero."""

    t: int
    previous: int
    signal: int
    path: tuple[int, ...]
    """y0 x0 y1 ... yt, or nothing in a Markov problem."""
    p_signals: Fraction
    """The chance of the path's signals given its outcomes, or one in a Markov problem."""


@dataclass(frozen=True, eq=False)
class Tabulated:
    """The problem of a proof file, and what its names stand for."""

    problem: Tree
    places: dict[str, dict[str, Any]]
    """For each node, the arguments of ``bet`` that name it."""
    outcomes: dict[str, int]
    """The position of each outcome."""
    rows: dict[str, int]
    """For each constrained feature, the solvers' row."""
    constraints: dict[str, int]
    """For each constrained feature, its constraint's position."""


def tabulate(problem: Problem) -> Tabulated:
    """Unroll a problem over the nodes that can be reached."""
    _require_covered(problem)
    return _Unrolling(problem).tabulated()


def _require_covered(problem: Problem) -> None:
    market = problem.compiled.market
    distances = [c.statistic.name for c in problem.constraints if c.statistic.yardstick]
    for applies, name in (
        (math.isinf(market.axes.horizon), "an infinite horizon"),
        (market.process.bounds, "uncertain dynamics, as from interval or estimate_dynamics"),
        (problem.drawdown, "a drawdown limit"),
        (distances, f"a divergence or a transport from a model ({', '.join(distances):.80})"),
    ):
        if applies:
            raise ModelError(f"prove does not cover {name}: {_USE_SOLVE}")
    _require_within(market.axes.horizon, MAX_CELLS, "rounds")
    _require_within(problem.compiled.features.size, MAX_ROWS, "bounded features")


def _require_within(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"a proof lists every node, and this one would have more than {limit:,} {what}. "
            f"Shorten the horizon or make the problem smaller; {_USE_SOLVE}"
        )


class _Row(NamedTuple):
    """One constrained feature: a component of a statistic, and any bound multiplied through."""

    name: str
    component: int
    bound: Fraction | None = None


class _Unrolling:
    """One walk from the first round to the last."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._market = problem, problem.compiled.market
        self._axes, self._depends = self._market.axes, problem.compiled.depends
        self._outcomes = _distinct(map(str, self._axes.outcomes.names))
        self._assets = _distinct(map(str, self._market.assets.names))
        self._discount = as_typed(self._market.process.discount)
        rounds = int(self._axes.horizon)
        self._weight = (
            Fraction(rounds)
            if self._discount == 1
            else (1 - self._discount**rounds) / (1 - self._discount)
        )
        self._histories: dict[tuple[int, ...], int] = {}
        self._read: dict[tuple[Values, int], dict[int, Fraction]] = {}
        self._intervals: Tree = {}
        self._balls: Tree = {}
        self._sources: dict[str, int] = {}
        self._rows = [list(self._constrain(i)) for i in range(len(problem.constraints))]

    def tabulated(self) -> Tabulated:
        """Walk, and stop as soon as a limit is passed."""
        initial = self._states(None, 0, _law(_entries(self._market.stated.initial)))
        states, cells_of = list(initial), dict[State, Tree]()
        seen, cells, entries = set(states), 0, 0
        for state in states:  # the list grows by one round at a time
            cells_of[state] = {}
            for x, pays in self._payoffs(state).items():
                features, onward = self._features(state, x), self._onward(state, x)
                cells_of[state][self._outcomes[x]] = pays, features, onward
                states += [successor for successor in onward if successor not in seen]
                seen.update(onward)
                cells += 1
                entries += len(pays) + len(features) + len(onward)
                _require_within(max(cells, len(states)), MAX_CELLS, "cells")
                _require_within(entries, MAX_ENTRIES, "payoffs, features and transitions")

        places = [self._place(state) for state in states]
        names = _distinct(", ".join(f"{k}={v!r}" for k, v in place.items()) for place in places)
        name_of = dict(zip(states, names))

        def named(law: dict[State, Fraction]) -> Vector:
            return {name_of[state]: chance for state, chance in law.items()}

        limits = self._market.offer.limits
        problem = {
            "discount": self._discount,
            "cash": limits.cash,
            "leverage": as_typed(limits.gross),
            "assets": {
                asset: {"min_stake": as_typed(lower), "max_stake": as_typed(upper)}
                for asset, lower, upper in zip(self._assets, limits.lower, limits.upper)
            },
            "intervals": self._intervals,
            "balls": self._balls,
            "initial": named(initial),
            "nodes": {
                name_of[state]: {
                    outcome: {"pays": pays, "features": features, "next": named(onward)}
                    for outcome, (pays, features, onward) in cells.items()
                }
                for state, cells in cells_of.items()
            },
        }
        outcomes = {name: x for x, name in enumerate(self._outcomes)}
        constraints = {row.name: i for i, rows in enumerate(self._rows) for row in rows}
        return Tabulated(problem, dict(zip(names, places)), outcomes, self._sources, constraints)

    # The nodes.

    def _states(
        self, state: State | None, x: int, signals: dict[int, Fraction]
    ) -> dict[State, Fraction]:
        """Give the law of the node after a cell, or of the first node, from that of its signal."""
        t, previous = (state.t + 1, x) if state else (0, self._axes.previous or 0)
        if not self._depends.history:
            previous = previous if self._depends.previous else 0
            return {State(t, previous, y, (), Fraction(1)): p for y, p in signals.items()}
        before, p_before = ((*state.path, x), state.p_signals) if state else ((), Fraction(1))
        return {State(t, previous, y, (*before, y), p_before * p): p for y, p in signals.items()}

    def _onward(self, state: State, x: int) -> dict[State, Fraction]:
        is_last = state.t == self._axes.horizon - 1
        return {} if is_last else self._states(state, x, self._next_signal(state, x))

    def _next_signal(self, state: State, x: int) -> dict[int, Fraction]:
        dynamics = self._market.stated.dynamics
        return _law(self._at(dynamics[state.t % len(dynamics)], state, x))

    def _place(self, state: State) -> dict[str, Any]:
        outcomes, signals = self._axes.outcomes.names, self._axes.signals.names
        if self._depends.history:
            ys, xs = state.path[0::2], state.path[1::2]
            return {"ys": tuple(signals[y] for y in ys), "xs_prev": tuple(outcomes[x] for x in xs)}
        place: dict[str, Any] = {"t": state.t}
        if self._depends.previous:
            place["x_prev"] = outcomes[state.previous]
        if len(signals) > 1:
            place["y"] = signals[state.signal]
        return place

    # The book.

    def _payoffs(self, state: State) -> dict[int, Vector]:
        """Give what each asset pays, under each outcome that can happen."""
        book, offer = self._market.stated.book, self._market.offer
        outcomes = range(len(self._outcomes))
        if not issubclass(offer.kind, Odds):
            return {x: self._by_asset(self._at(book, state, x), book.width) for x in outcomes}
        given = [book.array[self._point(book, state, x), 0] for x in outcomes]
        odds = {x: as_typed(price) for x, price in enumerate(given) if price < math.inf}
        implied = {x: 1 / price for x, price in odds.items()}
        if _is_one_but_for_rounding(sum(implied.values(), Fraction(0)), len(odds)):
            odds = {x: 1 / chance for x, chance in _law(implied).items()}
        # Odds of 1 are not on offer. Where they could be laid, the stake just comes back.
        refunds = {
            self._assets[x]: Fraction(1)
            for x in odds
            if given[x] == 1 and offer.limits.lower[x] < 0
        }
        return {x: refunds | {self._assets[x]: price} for x, price in odds.items()}

    def _by_asset(self, entries: dict[int, Fraction], width: int) -> Vector:
        return {
            name: entries[a % width] for a, name in enumerate(self._assets) if a % width in entries
        }

    # The constraints.

    def _constrain(self, i: int) -> Iterator[_Row]:
        """Record a constraint's bounds, and yield its features."""
        constraint, solver_rows = self._problem.constraints[i], self._problem.compiled.rows[i]
        statistic, title = constraint.statistic, f"{i}: {constraint.statistic.name}"
        names = [title]
        if statistic.is_vector:
            names = _distinct(f"{title}[{component!r}]" for component in statistic.components)
        constants = np.broadcast_to(statistic.constant, statistic.size)
        if constraint.radius:
            self._balls[title] = {"centre": {}, "radius": as_typed(constraint.radius)}
        for k, name in enumerate(names):
            given = {"lower": constraint.lower[k], "upper": constraint.upper[k]}
            bounds = {
                side: as_typed(bound) - as_computed(constants[k])
                for side, bound in given.items()
                if math.isfinite(bound)
            }
            if isinstance(statistic, Conditional):
                yield from self._multiplied_through(name, k, bounds, solver_rows[:, k].tolist())
                continue
            if constraint.radius:
                self._balls[title]["centre"][name] = bounds["lower"]
            else:
                self._intervals[name] = bounds
            self._sources[name] = int(solver_rows[0, k])
            yield _Row(name, k)

    def _multiplied_through(
        self, name: str, component: int, bounds: Vector, solver_rows: list[int]
    ) -> Iterator[_Row]:
        """Write E[f | A] >= c as E[(f - c) 1_A] >= 0, and likewise for the other relations."""
        relations = [(">=", ["lower"], solver_rows[0]), ("<=", ["upper"], solver_rows[-1])]
        if len(bounds) == 2 and bounds["lower"] == bounds["upper"]:
            relations = [("==", ["lower", "upper"], solver_rows[0])]
        for symbol, sides, solver_row in relations:
            if sides[0] in bounds:
                bound = bounds[sides[0]]
                row = f"{name} {symbol} {to_text(bound)}, multiplied through"
                self._intervals[row] = dict.fromkeys(sides, Fraction(0))
                self._sources[row] = solver_row
                yield _Row(row, component, bound)

    def _features(self, state: State, x: int) -> Vector:
        features: Vector = {}
        for constraint, rows in zip(self._problem.constraints, self._rows):
            features |= self._of_statistic(constraint.statistic, rows, state, x)
        return {name: value for name, value in features.items() if value}

    def _of_statistic(
        self, statistic: Expectation, rows: Sequence[_Row], state: State, x: int
    ) -> Vector:
        terms = [self._of_term(term, state, x) for term in statistic.terms]
        features: Vector = {}
        for name, k, bound in rows:
            values = [term.get(k, Fraction(0)) for term in terms]
            if bound is None:
                features[name] = sum(values[1:], values[0])
            elif values[1]:  # the condition holds
                features[name] = values[0] - bound * values[1]
        return features

    def _of_term(self, term: Term, state: State, x: int) -> dict[int, Fraction]:
        """Give each component's feature f, such that the term is E[Σ_t γ^t f]."""
        if term.at not in (None, state.t):
            return {}
        values = self._at(term.of_paths or term.values, state, x)
        if term.of_paths:
            values = {k: value / state.p_signals for k, value in values.items()}
        if on_arrival := term.values.on_arrival:
            by_signal, width = self._at(on_arrival, state, x), on_arrival.width
            law = self._next_signal(state, x)
            mean = sum((p * by_signal.get(y % width, 0) for y, p in law.items()), Fraction(0))
            values = dict.fromkeys(range(term.values.width), mean)
        weight = self._weight if term.at is None else self._discount**term.at
        divisor = 1 if term.weight is None else weight
        return {k: as_computed(term.factor[k]) * value / divisor for k, value in values.items()}

    # The user's quantities.

    def _at(self, values: Values, state: State, x: int) -> dict[int, Fraction]:
        """Give a quantity's entries in one cell, without the zeros."""
        key = values, self._point(values, state, x)
        if key not in self._read:
            self._read[key] = _entries(dense(values.matrix[key[1] : key[1] + 1])[0])
        return self._read[key]

    def _point(self, values: Values, state: State, x: int) -> int:
        t, previous, signal = state.t, state.previous, state.signal
        if values.levels:  # the histories of all its rounds stand in the place of the signals
            level = values.levels[t - values.levels[0].t]
            if state.path not in self._histories:
                paths = map(tuple, level.paths.T.tolist())
                self._histories.update((path, node) for node, path in enumerate(paths))
            signal = level.first - values.levels[0].first + self._histories[state.path]
        point = 0
        for index, length in zip((t, x, previous, signal), values.shape, strict=True):
            point = point * length + index % length  # an axis that is not read has length one
        return point


def _entries(numbers: Any) -> dict[int, Fraction]:
    return {i: as_typed(numbers[i]) for i in np.flatnonzero(numbers).tolist()}


def _law(chances: dict[int, Fraction]) -> dict[int, Fraction]:
    """Make some chances sum to one exactly.

    The largest takes up the rounding of floats, since dividing by their sum would give every row a
    long denominator of its own. Chances that were typed short, as 0.3333333, are rescaled.
    """
    total = sum(chances.values(), Fraction(0))
    if not _is_one_but_for_rounding(total, len(chances)):
        return {i: chance / total for i, chance in chances.items()}
    largest = max(chances, key=chances.__getitem__)
    return chances | {largest: chances[largest] + 1 - total}


def _is_one_but_for_rounding(total: Fraction, terms: int) -> bool:
    return abs(total - 1) <= terms * EPSILON


def _distinct(names: Iterable[str]) -> list[str]:
    """Add numbers to the names if two of them read alike, as the labels 1 and "1" do."""
    names = list(names)
    if max(Counter(names).values()) == 1:
        return names
    return [f"{name} #{i}" for i, name in enumerate(names)]
