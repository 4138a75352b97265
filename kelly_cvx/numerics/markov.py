"""Where a Markov chain spends its time, with a bound on the error.

Let P be a chain that every state can leave, by the chances ``exits`` that its rows lack. From a law
``start``, the expected visits v solve v = start + v P. An estimate with the residual r is off by at
most Σ |r| τ in all, where τ is the expected number of steps before leaving from each state.

So a small residual proves nothing if τ is huge, and ordinary chains reach 1e16: a walk on 40 states
that drifts towards the nearer end does. Such a chain is solved by the elimination of Grassmann,
Taksar and Heyman (1985). That never subtracts, and so keeps every entry to full relative accuracy.
"""

import math
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import EPSILON, TINY, Array
from kelly_cvx.numerics.linear import solver
from kelly_cvx.numerics.matrices import Sparse

ALMOST_ONE = 1 - 1e-14
"""Multiplies a chain in a linear solve, so that the system is never singular.

It biases the solution, which may therefore guide a search, but enters no bound unchecked.
"""
# Elimination is always used if it takes a few milliseconds and gains digits. Past this error it is
# worth some seconds. Its work is counted in multiplications, and each state costs some besides.
_GOOD_ERROR, _TOLERABLE_ERROR = 1e-12, 5e-11
_QUICK_WORK, _MOST_WORK, _WORK_A_STATE = 1e6, 4e9, 1e4


class Visits(NamedTuple):
    """Expected visits, as each state's share of their total."""

    shares: Array
    total: float
    error: float
    """A bound on the sum of the errors, relative to the total."""
    by_entry: bool = False
    """Whether it also bounds each error, relative to that state's own visits."""


def expected_visits(P: Sparse, exits: Array, start: Array, estimate: Array | None = None) -> Visits:
    """Count the visits before the chain is left. An estimate saves a linear solve."""
    system = sparse.csr_array(sparse.eye_array(len(start)) - ALMOST_ONE * P)
    if estimate is None:
        solve = solver(system.T.tocsr())
        estimate = solve(start)
        estimate = np.maximum(estimate + solve(start + estimate @ P - estimate), 0.0)
    residual = np.abs(start + estimate @ P - estimate) + 2 * EPSILON * estimate
    durations = np.full(len(start), 1 / exits.min()) if exits.all() else _durations(P, system)
    total = max(float(estimate.sum()), TINY)
    error = math.inf if durations is None else float(residual @ durations) / total
    if error > _GOOD_ERROR:
        most_work = _QUICK_WORK if error <= _TOLERABLE_ERROR else _MOST_WORK
        eliminated = _eliminated(P, exits, start, most_work)
        if eliminated and eliminated.error < error:
            return eliminated
    return Visits(estimate / total, total, error)


def discounted_shares(
    P: Sparse, discount: float, start: Array, estimate: Array
) -> tuple[Array, float]:
    """Give each state's share of the discounted visits, and a bound on their summed errors.

    They are also the long-run shares of a chain that starts again with the chance 1 - discount.
    That view gives the better bound if the chain mixes in far fewer rounds than the discount spans.
    """
    exits = np.full(len(start), 1 - discount)
    visits = expected_visits(discount * P, exits, start, estimate / (1 - discount))
    shares, error = visits.shares, visits.error
    if error > _TOLERABLE_ERROR:
        blocks: list[list[Any]] = [[discount * P, exits[:, None]], [start[None], None]]
        first, likely = np.append(start, 0.0), np.append(estimate, 0.0)
        restarting, own_error = long_run_shares(sparse.block_array(blocks).tocsr(), first, likely)
        if own_error * (2 - discount) < error:  # the state between two runs is left out
            return restarting[:-1] * (2 - discount), own_error * (2 - discount)
    return shares, error


def long_run_shares(P: Sparse, start: Array, estimate: Array) -> tuple[Array, float]:
    """Give each state's share of a long run from ``start``, and a bound on their summed errors.

    The chain ends in one of its closed classes. There the shares are the visits between two returns
    to one state, which is taken to be the likeliest by the estimate.
    """
    P = sparse.csr_array(P > 0).multiply(P).tocsr()
    count, classes = connected_components(P, connection="strong")
    sources, targets = P.nonzero()
    is_open = np.bincount(classes[sources], classes[sources] != classes[targets], count) > 0
    transient = is_open[classes]
    arriving, error = start * ~transient, 0.0
    if count - is_open.sum() == 1:
        arriving = 1.0 * ~transient
    elif start[transient].any():
        leaving = P[transient]
        before = expected_visits(leaving[:, transient], leaving @ ~transient, start[transient])
        absorbed = before.shares @ leaving * ~transient
        arriving += start[transient].sum() * absorbed / max(absorbed.sum(), TINY)
        error = 2 * before.error * (1 if before.by_entry else min(before.total, 1 / EPSILON))

    shares = np.zeros(len(start))
    weights = np.bincount(classes, arriving, count) / max(arriving.sum(), TINY)
    for closed in np.flatnonzero(weights):
        members = np.flatnonzero(classes == closed)
        anchor = members[estimate[members].argmax()]
        others, shares[anchor] = members[members != anchor], weights[closed]
        if len(others):
            rows, from_anchor = P[others], P[[anchor]].toarray()[0, others]
            visits = expected_visits(
                rows[:, others], rows[:, [anchor]].toarray()[:, 0], from_anchor
            )
            elsewhere = weights[closed] / (1 + 1 / visits.total)
            shares[others], shares[anchor] = (
                elsewhere * visits.shares,
                weights[closed] / (1 + visits.total),
            )
            error += 2 * elsewhere * visits.error
    return shares, error


def _durations(P: Sparse, system: Sparse) -> Array | None:
    """Bound τ above, if floats can. Any τ' >= 0 with τ' - P τ' >= c > 0 has τ <= τ' / c."""
    steps = np.abs(solver(system)(np.ones(system.shape[0])))
    least_drop = (steps - P @ steps - 4 * EPSILON * steps).min()
    return steps / least_drop if least_drop > 0 else None


def _eliminated(P: Sparse, exits: Array, start: Array, most_work: float) -> Visits | None:
    """Eliminate, in an order that keeps P within a narrow band, unless that is too much work."""
    if len(start) * _WORK_A_STATE > most_work:
        return None
    order = reverse_cuthill_mckee(P)
    edges = P[order][:, order].tocoo()
    reach = int(np.abs(edges.row - edges.col).max(initial=0))
    if len(start) * reach**2 / (3 if 2 * reach > len(start) else 1) > most_work:
        return None
    band = np.zeros((len(start), min(2 * reach + 1, len(start))))
    band[edges.row, edges.col % band.shape[1]] = edges.data
    arrays = band, exits[order], start[order]
    try:
        with np.errstate(all="raise"):
            visits = _grassmann_taksar_heyman(reach, *(array.copy() for array in arrays))
            shares, total = visits / visits.sum(), visits.sum()
    except FloatingPointError:  # chances pass the range of floats, and decimals have no such limit
        if band.size * reach > most_work / 100:
            return None
        with localcontext(Context(Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])):
            decimals = (np.asarray(np.frompyfunc(Decimal, 1, 1)(array)) for array in arrays)
            visits = _grassmann_taksar_heyman(reach, *decimals)
            shares, total = (visits / visits.sum()).astype(float), visits.sum()
    if not np.isfinite(shares).all():  # some state cannot leave
        return None
    error = len(start) * EPSILON
    return Visits(shares[np.argsort(order)], max(float(total), TINY), error, by_entry=True)


def _grassmann_taksar_heyman(reach: int, band: Array, exits: Array, start: Array) -> Array:
    """Give the visits. P[i, j] is ``band[i, j % width]``, and is zero if |i - j| > reach.

    Each state in turn is cut out of the chain, and what would enter it goes straight on. Its chance
    of moving is the sum of its chances of going elsewhere, never one less its chance of staying.
    """
    count, width = band.shape
    moving = np.zeros_like(exits)
    for k in reversed(range(count)):
        rest = slice(max(k - reach, 0), k)
        columns = np.arange(rest.start, k) % width
        moving[k] = exits[k] + band[k, columns].sum()
        onward, entering = band[k, columns] / moving[k], band[rest, k % width]
        band[rest, columns] += entering[:, None] * onward
        exits[rest] += entering * (exits[k] / moving[k])
        start[rest] += start[k] * onward
    visits = np.zeros_like(start)
    for k in range(count):
        rest = slice(max(k - reach, 0), k)
        visits[k] = (start[k] + (visits[rest] * band[rest, k % width]).sum()) / moving[k]
    return visits
