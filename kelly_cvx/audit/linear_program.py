"""The worst law for given bets, as a linear program over the mass of each cell."""

from typing import cast

import numpy as np

from kelly_cvx.flow.cycle import Cycle
from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.stack import Stack
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import Sparse, column_ranges, multiply

_HIGHS_TOL = 1e-10  # the least that it accepts
_LARGEST_ENTRY = 100  # of a repeated round: HiGHS then drops only what no certificate can see
_TYPED = 1e-12  # the relative rounding in a bound, which over many turns HiGHS would take as meant
_MOST_STEPS, _UNLIMITED = 5000, 2**31 - 1  # a cycle's program that needs more has stalled
_LEAST_SCALE = 1e-100  # of a row: one that is zero on every usable cell cannot be scaled up


def worst_law(instance: Instance, log_payouts: Field) -> tuple[Array, Mass] | None:
    """Give the multipliers and the mass that HiGHS finds, for the certificate to judge."""
    from scipy.optimize import linprog  # slow to import, and most programs never need it

    flow, knowledge, stack = instance.flow, instance.knowledge, Stack(instance.flow)
    reached = stack.join(flow.reachable)
    cells = np.flatnonzero((stack.join(instance.log_p_odds) > -np.inf) & reached)
    balance = sparse.csr_array(stack.owner - flow.discount * stack.ahead.T)[reached][:, cells]
    inflow = stack.initial[reached]
    if flow.process.long_run:  # long-run shares have no start, and only sum to one
        balance = sparse.vstack([balance, sparse.csr_array(np.ones((1, len(cells))))], "csr")
        inflow = np.append(0 * inflow, 1)
    counts = np.ones(len(cells))
    if isinstance(flow, Cycle):  # each turn ends with the mass that it began with
        first, after = (stack.starts[layer] for layer in (flow.middle.start, flow.middle.stop))
        owner, nodes = stack.owner[:, cells], flow.sizes[0]
        closed = owner[first : first + nodes] - owner[after : after + nodes]
        balance, inflow = sparse.vstack([balance, closed], "csr"), np.pad(inflow, (0, nodes))
        counts = np.repeat(flow.weights, flow.sizes)[stack.node_of[cells]]
    features = instance.features.matrix(flow)[cells]
    sizes = np.maximum(counts / _LARGEST_ENTRY, 1.0)
    scale = column_ranges(multiply(abs(features), sizes[:, None]))[1]
    scale, unit = np.maximum(scale, _LEAST_SCALE), sizes.max()
    moments = sparse.csr_array(sparse.diags_array(1 / scale) @ features.T * counts)

    # Each row's moment is a variable of its own, so that its bounds can be two-sided.
    rows = knowledge.size
    no_moments = sparse.csr_array((len(inflow), rows))
    equations: Sparse = sparse.vstack(
        [
            sparse.hstack([balance, no_moments], "csr"),
            sparse.hstack([moments, -sparse.eye_array(rows, format="csr")], "csr"),
        ],
        "csr",
    )
    lower, upper = knowledge.lower / scale, knowledge.upper / scale
    if unit > 1:
        lower, upper = lower - _TYPED * np.abs(lower), upper + _TYPED * np.abs(upper)
    result = linprog(
        np.concatenate([stack.join(log_payouts).ravel()[cells] * counts / unit, np.zeros(rows)]),
        A_eq=cast(Array, equations),  # the stubs leave out sparse matrices
        b_eq=np.concatenate([inflow, np.zeros(rows)]),
        bounds=[(0, None)] * len(cells) + [*zip(lower, upper)],
        method="highs-ipm" if unit > 1 else "highs",  # such a range of entries stalls the simplex
        options={
            "primal_feasibility_tolerance": _HIGHS_TOL,
            "dual_feasibility_tolerance": _HIGHS_TOL,
            "maxiter": _MOST_STEPS if unit > 1 else _UNLIMITED,
        },
    )
    if not result.success or result.x is None:
        return None
    mass = np.zeros(flow.cells)
    mass[cells] = result.x[: len(cells)]
    theta = knowledge.admissible(result.eqlin.marginals[len(inflow) :] * unit / scale)
    law = stack.law(mass)
    if not flow.process.long_run:
        return theta, flow.forward(law)
    # The law may have several closed classes, and only the shares say how long it stays in each.
    shares = np.maximum(mass, 0).reshape(law[0].shape)
    return theta, Mass([shares.sum(axis=0)], law, shares)
