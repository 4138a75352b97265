"""The features of all a problem's rows, merged and scaled for solving.

Row k has the moment E[Σ_t discount^t f_k(t, cell)]. Each f_k is scaled to a range of one, and
moved to touch zero if it does not, so that the units a user chose cannot affect any answer.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.layers import Field, Repeated, each
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.values import Values
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.model.terms import Expectation, Term, Yardstick
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import GramSum
from kelly_cvx.numerics.matrices import Matrix, Sparse, absolute, column_ranges, fastest


@dataclass(frozen=True, eq=False)
class _Block:
    """The terms that lie on the same points. Column j adds to the row ``rows[j]``."""

    values: Values
    at: int | None
    rounds: Array
    """The one round that each column counts in, or -1 if it counts in all."""
    rows: Array
    factor: Array
    centre: Array
    """What was subtracted from each column."""
    least: Array
    most: Array

    @cached_property
    def sizes(self) -> "Matrix | None":
        """The sizes of the entries, if any is negative."""
        return absolute(self.values.matrix) if self.least.min() < 0 else None


class Features:
    """The feature of every row. Each group of rows in ``together`` shares one scale.

    If they are ``timed``, they are laid out only on flows that have a layer for each round.

    Attributes
    ----------
    scale, shift : numpy.ndarray
        A row's value in the user's units is ``scale * moment + shift``.
    least, most : numpy.ndarray
        Bounds on each moment, from the range of the feature alone.
    span : numpy.ndarray
        Their distance, which is the weight of the rounds that the row sums over.
    yardsticks : dict
        The rows whose moment is E[Σ_t discount^t d] for a deviation d, and which have no feature.
    """

    def __init__(
        self,
        process: Process,
        statistics: Sequence[Expectation],
        together: Sequence[slice] = (),
        *,
        timed: bool = False,
    ) -> None:
        self._process = process
        groups: dict[Any, list[tuple[Term, Array]]] = defaultdict(list)
        constants = [np.zeros(0)]
        self.size = 0
        self.yardsticks: dict[int, Yardstick] = {}
        for statistic in statistics:
            rows = self.size + np.arange(statistic.size)
            if statistic.yardstick:
                self.yardsticks[self.size] = statistic.yardstick
            for term in statistic.terms:
                # A block for each of many rounds would cost a pass over all the rounds each.
                joins = timed and term.at is not None and not term.values.levels
                when = "any one round" if joins else term.at
                groups[term.values.shape, bool(term.values.levels), when].append((term, rows))
            constants.append(np.broadcast_to(statistic.constant, statistic.size))
            self.size += statistic.size
        self._blocks = [_merged(group, process) for group in groups.values()]
        self.shift = np.concatenate(constants) + self._total(lambda b: b.factor * b.centre)

        ranges = np.zeros(self.size)
        for block in self._blocks:
            np.maximum.at(ranges, block.rows, abs(block.factor) * (block.most - block.least))
        constant = ranges == 0
        for group in together:
            ranges[group] = ranges[group].max() or abs(self.shift[group]).max()
        self.scale = np.where(ranges > 0, ranges, np.where(self.shift, abs(self.shift), 1.0))

        least = self._total(lambda b: np.minimum(b.factor * b.least, b.factor * b.most))
        most = self._total(lambda b: np.maximum(b.factor * b.least, b.factor * b.most))
        self.least, self.most = least / self.scale, most / self.scale
        self.span = np.where(constant, 1.0, self.most - self.least)
        for row, yardstick in self.yardsticks.items():
            self.scale[row], self.span[row] = yardstick.unit / process.weight, process.weight

    def _total(self, each_round: Callable[[_Block], Array]) -> Array:
        """Total an amount for each column over the rounds, and onto the rows."""
        total = np.zeros(self.size)
        for block in self._blocks:
            process = self._process
            weights = np.where(block.rounds < 0, process.weight, process.discount**block.rounds)
            total += np.bincount(block.rows, weights * each_round(block), self.size)
        return total

    def _coefficients(self, block: _Block) -> Array:
        return np.asarray(block.factor / self.scale[block.rows])

    def reward(self, flow: Flow, theta: Array) -> Field:
        """Lay out θ·f. A matrix of multipliers, one set a column, gives a trailing axis."""
        total: Field | None = None
        for block in self._blocks:
            weights = (theta[block.rows].T * self._coefficients(block)).T
            field = flow.spread(block.values, block.values.matrix @ weights, block.at)
            total = field if total is None else each(np.add, total, field)
        return flow.filled(total or Repeated([np.zeros((1, 1, *theta.shape[1:]))] * len(flow)))

    def centring(self, flow: Flow, theta: Array) -> Array:
        """Give the constant that was taken out of each layer's reward."""
        constants = np.zeros(len(flow))
        for block in self._blocks:
            taken = theta[block.rows] * self._coefficients(block) * block.centre
            if block.rounds[0] < 0:
                constants += taken.sum()
            else:
                np.add.at(constants, [flow.layer_of(t) for t in block.rounds.tolist()], taken)
        return constants

    def deviations(self, flow: Flow) -> list[tuple[Deviation, ...]]:
        """Give each layer's deviations, in the order of their rows."""
        return each(
            lambda *own: own, *(yardstick.on(flow) for yardstick in self.yardsticks.values())
        )

    def measure(self, flow: Flow, mass: Mass, amounts: Field | None = None) -> tuple[Array, Array]:
        """Give each row's moment, and its magnitude: the moment of the feature's absolute value.

        ``amounts`` are the deviations in each node, if they are known already.
        """
        moments, magnitudes = np.zeros(self.size), np.zeros(self.size)
        for block in self._blocks:
            at_points = flow.collect(block.values, mass, block.at)
            signed = block.values.matrix.T @ at_points
            unsigned = signed if block.sizes is None else block.sizes.T @ at_points
            coefficients = self._coefficients(block)
            moments += np.bincount(block.rows, coefficients * signed, self.size)
            magnitudes += np.bincount(block.rows, abs(coefficients) * unsigned, self.size)
        if rows := list(self.yardsticks):
            amounts = amounts or each(_amounts, self.deviations(flow), mass.law)
            totals = sum(map(np.dot, amounts, map(np.multiply, flow.weights, mass.nodes)))
            moments[rows] = magnitudes[rows] = totals
        return moments, magnitudes

    def evaluate(self, flow: Flow, mass: Mass) -> Array:
        """Give each row's value in the user's units."""
        return np.asarray(self.measure(flow, mass)[0] * self.scale + self.shift)

    def advantages(self, flow: Flow, law: Field, directions: Array) -> Iterator[tuple[int, Array]]:
        """Yield each layer's Q - V under a law, for the moments' slopes along some directions."""
        rewards = self.reward(flow, directions)
        for row, yardstick in self.yardsticks.items():
            slopes = each(lambda deviation, p: deviation.slope(p), yardstick.on(flow), law)
            rewards = [r + slope[..., None] * directions[row] for r, slope in zip(rewards, slopes)]
        return flow.advantages(law, rewards)

    def variance(self, flow: Flow, mass: Mass, directions: Array) -> Array:
        """Give how the moments respond along some directions when a law is tilted along them."""
        advantages = self.advantages(flow, mass.law, directions)
        variance = GramSum(directions.shape[1])
        for t, advantage in advantages:
            variance.add(flow.weights[t] * mass.cells(t), advantage)
        return variance.total()

    def matrix(self, flow: Flow) -> Sparse:
        """Write f out as a sparse matrix, from the cells of a :class:`Stack` to the rows."""
        total: Sparse = sparse.csr_array((flow.cells, self.size))
        for block in self._blocks:
            count, width = block.values.matrix.shape
            # Numbered from one, since a field is zero outside the block's round.
            field = flow.filled(flow.spread(block.values, np.arange(1, count + 1), block.at))
            points = np.concatenate(field, axis=1).ravel().astype(int)
            padded = sparse.vstack(
                [sparse.csr_array((1, width)), sparse.csr_array(block.values.matrix)], "csr"
            )
            onto_rows = sparse.csr_array(
                (self._coefficients(block), (np.arange(width), block.rows)),
                shape=(width, self.size),
            )
            total = total + sparse.csr_array(padded @ onto_rows)[points]
        return total


def _amounts(deviations: Sequence[Deviation], law: Array) -> Array:
    return np.array([deviation.of(law) for deviation in deviations])


def _merged(group: list[tuple[Term, Array]], process: Process) -> _Block:
    terms, rows = zip(*group, strict=True)
    matrices = [term.values.matrix for term in terms]
    if len(matrices) == 1:
        matrix = fastest(matrices[0])
    elif any(map(sparse.issparse, matrices)):
        matrix = fastest(sparse.hstack([sparse.csc_array(part) for part in matrices]).tocsr())
    else:
        matrix = fastest(np.hstack(matrices))
    least, most = column_ranges(matrix)
    centre = np.clip(0.0, least, most)
    if centre.any() and isinstance(matrix, np.ndarray):
        matrix = matrix - centre
    elif centre.any() and not isinstance(matrix, np.ndarray):
        matrix = matrix.copy()
        matrix.data -= centre[matrix.indices]  # a column that misses zero has no gaps
    factor = np.concatenate([term.coefficient for term in terms])
    values, at = terms[0].values.having(matrix), terms[0].at
    rounds = np.concatenate([np.full(t.values.width, -1 if t.at is None else t.at) for t in terms])
    if np.ptp(rounds):
        values, at = _each_in_its_round(values, rounds, int(process.horizon)), None
    least, most = least - centre, most - centre
    return _Block(values, at, rounds, np.concatenate(rows), factor, centre, least, most)


def _each_in_its_round(values: Values, rounds: Array, horizon: int) -> Values:
    """Restate some values over all the rounds, with each column zero outside its own."""
    points, entries = math.prod(values.shape[1:]), sparse.coo_array(values.matrix)
    own_round, (t, point) = rounds[entries.col], np.divmod(entries.row, points)
    kept = (t == own_round) | (values.shape[0] == 1)
    places = (own_round * points + point)[kept], entries.col[kept]
    matrix = sparse.csr_array((entries.data[kept], places), (horizon * points, values.width))
    return replace(values, matrix=matrix, shape=(horizon, *values.shape[1:]))
