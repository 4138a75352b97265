"""All the rows of a problem's constraints, merged and scaled for solving.

Row k has the moment E[Σ_t discount^t F_k(t, cell)]. Each F_k is scaled to a range of one, and
moved to touch zero if it does not, so that the units a user chose cannot affect any answer.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array, Matrix
from kelly_cvx.model.flow import Field, Flow, Mass, Repeated, each
from kelly_cvx.model.statistics import Statistic, Term
from kelly_cvx.model.values import Values, dense, fastest

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market


@dataclass(frozen=True, eq=False)
class Block:
    """The terms that lie on the same rows of cells. Column j adds to row ``rows[j]``."""

    values: Values
    at: int | None
    rows: Array
    factor: Array
    centre: Array
    """What was subtracted from each column."""
    least: Array
    most: Array

    @cached_property
    def absolute(self) -> Matrix | None:
        """The sizes of the entries, if any is negative."""
        return abs(self.values.matrix) if self.least.min() < 0 else None


class Features:
    """The feature of every row.

    Attributes
    ----------
    scale, shift : numpy.ndarray
        A row's value in the user's units is ``scale * moment + shift``.
    norm : numpy.ndarray
        The weight of the rounds that a row sums over: what makes a residual "per round".
    least, most : numpy.ndarray
        Bounds on each moment, from the range of the feature alone.
    """

    def __init__(
        self, market: "Market", statistics: Sequence[Statistic], together: Sequence[slice] = ()
    ) -> None:
        self.market = market
        groups: dict[Any, list[tuple[Term, Array]]] = defaultdict(list)
        constants, self.size = [np.zeros(0)], 0
        for statistic in statistics:
            rows = self.size + np.arange(statistic.size)
            for term in statistic.terms:
                key = (term.values.shape, bool(term.values.levels), term.at)
                groups[key].append((term, rows))
            constants.append(np.broadcast_to(statistic.constant, statistic.size))
            self.size += statistic.size
        self.blocks = [_merged(group) for group in groups.values()]

        self.scale = np.zeros(self.size)
        for block in self.blocks:
            np.maximum.at(self.scale, block.rows, abs(block.factor) * (block.most - block.least))
        self.shift = np.concatenate(constants) + self._sum(lambda b: b.factor * b.centre)
        constant = self.scale == 0
        for ball in together:
            self.scale[ball] = self.scale[ball].max() or abs(self.shift[ball]).max()
        self.scale = np.where(
            self.scale > 0, self.scale, np.where(self.shift, abs(self.shift), 1.0)
        )
        self.least = (
            self._sum(lambda b: np.minimum(b.factor * b.least, b.factor * b.most)) / self.scale
        )
        self.most = (
            self._sum(lambda b: np.maximum(b.factor * b.least, b.factor * b.most)) / self.scale
        )
        self.norm = np.where(constant, 1.0, self.most - self.least)

    def _sum(self, per_round: Any) -> Array:
        """Total a per-column, per-round amount over the rounds and onto the rows."""
        total = np.zeros(self.size)
        for block in self.blocks:
            weight = self.market._weight if block.at is None else self.market.discount**block.at
            total += weight * np.bincount(block.rows, per_round(block), self.size)
        return total

    def _coefficients(self, block: Block) -> Array:
        return np.asarray(block.factor / self.scale[block.rows])

    def reward(self, flow: Flow, theta: Array) -> Field:
        """Lay out θ·F. A matrix of multipliers, one set a column, gives a trailing axis."""
        total: Field | None = None
        for block in self.blocks:
            weights = (theta[block.rows].T * self._coefficients(block)).T
            field = flow.spread(block.values, block.values.matrix @ weights, block.at)
            total = field if total is None else each(np.add, total, field)
        return flow.filled(total or Repeated([np.zeros((1, 1, *theta.shape[1:]))] * len(flow)))

    def offsets(self, flow: Flow, theta: Array) -> Array:
        """Give the constant that centring took out of each layer's reward."""
        offsets = np.zeros(len(flow))
        for block in self.blocks:
            layers = slice(None) if block.at is None else flow.layer_of(block.at)
            offsets[layers] += theta[block.rows] * self._coefficients(block) @ block.centre
        return offsets

    def measure(self, flow: Flow, mass: Mass) -> tuple[Array, Array]:
        """Give each row's moment, and its magnitude: the moment of the feature's absolute value."""
        moments, magnitudes = np.zeros(self.size), np.zeros(self.size)
        for block in self.blocks:
            rows = flow.collect(block.values, mass, block.at)
            signed = block.values.matrix.T @ rows
            size = signed if block.absolute is None else block.absolute.T @ rows
            coefficients = self._coefficients(block)
            moments += np.bincount(block.rows, coefficients * signed, self.size)
            magnitudes += np.bincount(block.rows, abs(coefficients) * size, self.size)
        return moments, magnitudes

    def evaluate(self, flow: Flow, mass: Mass) -> Array:
        """Give each row's value in the user's units."""
        return np.asarray(self.measure(flow, mass)[0] * self.scale + self.shift)

    def matrix(self, flow: Flow) -> Matrix:
        """Write F out as a sparse matrix whose rows run over (outcome, node of any layer)."""
        total = sparse.csr_array((flow.cells, self.size))
        for block in self.blocks:
            count, width = block.values.matrix.shape
            # Numbered from one, since a field is zero outside the block's round.
            field = flow.filled(flow.spread(block.values, np.arange(1, count + 1), block.at))
            index = np.concatenate(field, axis=1).ravel().astype(int)
            padded = sparse.vstack(
                [sparse.csr_array((1, width)), sparse.csr_array(block.values.matrix)]
            )
            onto_rows = sparse.csr_array(
                (self._coefficients(block), (np.arange(width), block.rows)),
                shape=(width, self.size),
            )
            total = total + sparse.csr_array(padded @ onto_rows)[index]
        return total


def _merged(group: list[tuple[Term, Array]]) -> Block:
    terms, rows = zip(*group, strict=True)
    matrices = [term.values.matrix for term in terms]
    matrix = matrices[0]
    if len(matrices) > 1:
        dense_only = not any(map(sparse.issparse, matrices))
        matrix = (
            np.hstack(matrices)
            if dense_only
            else sparse.hstack(list(map(sparse.csc_array, matrices)))
        )
    matrix = fastest(matrix)
    least, most = dense(matrix.min(axis=0)).ravel(), dense(matrix.max(axis=0)).ravel()
    centre = np.clip(0.0, least, most)
    if sparse.issparse(matrix) and centre.any():
        matrix = matrix.copy()
        matrix.data -= centre[matrix.indices]  # a column that misses zero has no gaps
    elif centre.any():
        matrix = matrix - centre
    factor = np.concatenate([term.factor for term in terms])
    values, at = terms[0].values.having(matrix), terms[0].at
    return Block(values, at, np.concatenate(rows), factor, centre, least - centre, most - centre)
