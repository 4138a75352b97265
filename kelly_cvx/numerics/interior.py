"""A primal-dual interior-point method, for many small convex programs at once.

    minimise f(y)   subject to   A y = b  and  0 <= y <= caps

It runs to the limit of double precision, where a general conic solver stops at about half of it.
Nothing that it returns is trusted: its callers turn its point and multipliers into bounds.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array

Entries: TypeAlias = tuple[Array, Array, Array]
"""The rows, columns and values of a sparse matrix."""
Derivatives: TypeAlias = Callable[[Array], tuple[Array, Entries]]
"""Gives the gradient and the Hessian of f, whose entries are always in the same places."""
_Solve: TypeAlias = Callable[[Array], Array]

ABSENT = -1
"""The index of a variable or a row that one of the programs lacks."""
FIRST_CENTRING = 0.2
"""The barrier is cut to such a share of the gap: more boldly after a long step."""
_BOLDEST_CENTRING, _SAFEST_CENTRING = 0.02, 0.5
_MAX_STEPS = 100
# At the last barrier Newton's method doubles its digits, until even the tiny variables are at rest.
_MOST_FINISHING_STEPS, _AT_REST = 8, 1e-4
_LAST_BARRIER = 1e-15
_DECIDED = 1e-11  # a bound is settled once its distance or its multiplier is this small
_TO_THE_BOUNDARY = 0.995  # the share of the way to a zero that one step may go
_NO_PAIRS = (np.zeros(0, dtype=int),) * 2
_DENSE_SIZE = 120  # a Newton system up to this size is factored fastest as a dense matrix
_SPARSE_COST = 10  # of each entry of a sparse one, against an entry of that


class Optimum(NamedTuple):
    """The point, and the multipliers v and s >= 0. Away from the caps, ∇f + Aᵀv = s."""

    point: Array
    of_rows: Array
    of_signs: Array
    response: Callable[[Array], Array]
    """Gives the move of the point when the gradient falls by some columns."""


class Programs:
    """The constraints, built block by block. A block's last axis runs over the programs."""

    def __init__(self) -> None:
        self.owner = np.zeros(0, dtype=int)
        """The program of each variable."""
        self._start, self._caps, self._right = np.zeros((3, 0))
        self._entries: list[Entries] = []

    def variables(self, present: Array, start: Array | float, cap: Array | float = np.inf) -> Array:
        """Add the variables that a mask marks, with their first values. Give their indices."""
        index = _numbered(present, len(self.owner))
        self.owner = np.append(self.owner, np.nonzero(present)[-1])
        self._start = np.append(self._start, np.broadcast_to(start, present.shape)[present])
        self._caps = np.append(self._caps, np.broadcast_to(cap, present.shape)[present])
        return index

    def rows(self, present: Array, right: Array | float) -> Array:
        """Add the rows that a mask marks, with their entries of b. Give their indices."""
        index = _numbered(present, len(self._right))
        self._right = np.append(self._right, np.broadcast_to(right, present.shape)[present])
        return index

    def add(self, rows: Array, variables: Array, coefficients: Array | float) -> None:
        """Add entries to A. The three are broadcast together."""
        self._entries.append(entries(rows, variables, coefficients))

    def minimise(
        self,
        derivatives: Derivatives,
        pairs: tuple[Array, Array] = _NO_PAIRS,
        *,
        sharp: bool = False,
    ) -> Optimum:
        """Follow the central path of each program. Each pair (p, r) adds y_p log(y_p / y_r) to f.

        Its ratio w is a variable of its own, with y_p = w y_r. Where both go to zero, the ratio of
        their steps would be lost. With ``sharp``, the last barrier is :func:`sharpened`.
        """
        row, column, coefficient = joined(self._entries)
        count, size = len(self.owner), len(self.owner) + len(self._right)
        constant = [(count + row, column, coefficient), (column, count + row, coefficient)]
        row_owner = np.zeros(len(self._right), dtype=int)
        row_owner[row] = self.owner[column]
        # Each bound has a variable, a side, the distance from it, and a multiplier s.
        capped = np.flatnonzero(self._caps < np.inf)
        bounded, side = np.r_[:count, capped], np.repeat([1.0, -1.0], [count, len(capped)])
        distance = np.append(self._start, (self._caps - self._start)[capped])
        owner = self.owner[bounded]
        steepest = _largest(self.owner, np.abs(derivatives(self._start)[0]))
        s, v = np.maximum(steepest, 1)[owner], np.zeros(len(self._right))
        bounds = np.bincount(owner)

        p, r = pairs
        w = self._start[p] / self._start[r]

        centring, finishing = np.full(len(bounds), FIRST_CENTRING), 0
        at_rest, finished, factor = False, False, None
        for _ in range(_MAX_STEPS):
            y = distance[:count]
            gradient, hessian = derivatives(y)
            of_pairs = [
                (p, p, 1 / (w * y[r])),
                (r, r, w / y[r]),
                (p, r, -1 / y[r]),
                (r, p, -1 / y[r]),
            ]
            stiffness = (bounded, bounded, s / distance)
            rows, columns, values = joined([hessian, stiffness, *of_pairs, *constant])
            factor = factor or _factoring(rows, columns, size)
            solve = factor(values)
            finished = finished or finishing == _MOST_FINISHING_STEPS or bool(finishing and at_rest)
            own_barriers = sharpened(distance, s) if finished and sharp else None
            if finished and own_barriers is None:
                break
            slope: Array = gradient + np.bincount(column, coefficient * v[row], count)
            slope[p] += np.log(w) + y[p] / (w * y[r])
            slope[r] -= y[p] / y[r]
            unmet = self._right - np.bincount(row, coefficient * y[column], len(v))
            unbalanced = np.abs(y * (slope - np.bincount(bounded, side * s)))
            error = _largest(np.r_[self.owner, row_owner], np.r_[unbalanced, np.abs(unmet)])
            barrier, at_end = barrier_for(np.bincount(owner, distance * s), error, bounds, centring)
            finishing += at_end

            push = (barrier[owner] if own_barriers is None else own_barriers) / distance
            slope += barrier[self.owner]  # or the barrier would push a costless ray to infinity
            move = solve(np.concatenate([np.bincount(bounded, side * push) - slope, unmet]))
            d_distance = side * move[bounded]
            d_s = push - s - s / distance * d_distance
            d_w = (y[p] + move[p] - w * (y[r] + move[r])) / y[r]
            fall = np.r_[np.maximum(-d_distance / distance, -d_s / s), -d_w / w]
            length, centring = step_for(_largest(np.r_[owner, owner[p]], fall))
            at_rest = np.abs(d_distance / distance).max() < _AT_REST
            w = w + length[owner[p]] * d_w
            distance, s = distance + length[owner] * d_distance, s + length[owner] * d_s
            v = v + length[row_owner] * move[count:]

        def response(fall: Array) -> Array:
            return solve(np.pad(fall, ((0, size - count), (0, 0))))[:count]

        return Optimum(y, v, s[:count], response)


def barrier_for(
    gap: Array, error: Array, pairs: Array | int, centring: Array
) -> tuple[Array, bool]:
    """Give the next barrier of each program, and tell whether all have reached their last.

    It must not fall far below the error. All the pairs share that floor, or with many of them their
    total gap would exceed the error and feed it.
    """
    barrier = np.maximum(centring * np.maximum(gap, error) / pairs, _LAST_BARRIER)
    return barrier, bool(((barrier == _LAST_BARRIER) & (gap < 3 * pairs * _LAST_BARRIER)).all())


def sharpened(distance: Array, multiplier: Array) -> Array | None:
    """Give a barrier for each bound that will decide whether it binds, or None if all are decided.

    A distance times its multiplier is the barrier. If the optimum just touches a bound, both go to
    zero together, and so stop near the barrier's square root: 3e-8. Only those are pressed further.
    """
    undecided = np.minimum(distance, multiplier) > _DECIDED
    if not undecided.any():
        return None
    return np.asarray(distance * multiplier * np.where(undecided, _BOLDEST_CENTRING, 1.0))


def step_for(fall: Array) -> tuple[Array, Array]:
    """Give each step's length and the next centring, from a full step's greatest relative fall."""
    length = _TO_THE_BOUNDARY / np.maximum(fall, _TO_THE_BOUNDARY)
    return length, np.clip((1 - length) ** 2, _BOLDEST_CENTRING, _SAFEST_CENTRING)


def picked(numbers: Array, index: Array) -> Array:
    """Give a block's numbers, with zero for what is absent."""
    return np.append(numbers, 0.0)[index]


def entries(rows: Array, columns: Array, values: Array | float) -> Entries:
    """Broadcast some entries, and drop those that are absent or zero."""
    rows, columns, values = np.broadcast_arrays(rows, columns, values)
    kept = (rows != ABSENT) & (columns != ABSENT) & (values != 0)
    return rows[kept], columns[kept], values[kept]


def joined(parts: list[Entries]) -> Entries:
    """Add some sparse matrices."""
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, columns, values


def _numbered(present: Array, first: int) -> Array:
    return np.where(present, first + present.cumsum().reshape(present.shape) - 1, ABSENT)


def _largest(owner: Array, numbers: Array) -> Array:
    largest = np.zeros(owner.max() + 1)
    np.maximum.at(largest, owner, numbers)
    return largest


def _factoring(rows: Array, columns: Array, size: int) -> Callable[[Array], _Solve]:
    """Prepare to factor the whole Newton system, whose normal equations would lose digits."""
    from scipy.linalg import lapack  # slow to import, and most programs never need it
    from scipy.sparse.linalg import splu

    places = columns * size + rows

    def densely(values: Array) -> _Solve:
        factors, pivots, _ = lapack.dgetrf(np.bincount(places, values, size**2).reshape(size, -1).T)
        return lambda right: np.asarray(lapack.dgetrs(factors, pivots, right)[0])

    if size**2 <= _DENSE_SIZE**2 + _SPARSE_COST * len(places):
        return densely
    filled, entry_of = np.unique(places, return_inverse=True)
    matrix = sparse.csc_array((np.ones(len(filled)), np.divmod(filled, size)[::-1]), (size, size))

    def sparsely(values: Array) -> _Solve:
        matrix.data[:] = np.bincount(entry_of, values)
        return splu(matrix, relax=1, panel_size=2).solve  # the programs' factors are narrow

    return sparsely
