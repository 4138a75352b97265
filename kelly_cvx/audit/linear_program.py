"""The worst law for given bets, as a linear program over the mass of each cell."""

import numpy as np

from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Mass
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.stack import Stack


def worst_law(instance: Instance, log_payouts: Field) -> tuple[Array, Mass] | None:
    """Give the multipliers and the mass that HiGHS finds, for the certificate to judge."""
    from scipy.optimize import linprog  # slow to import, and most programs never need it

    flow, region, stack = instance.flow, instance.region, Stack(instance.flow)
    reached = stack.join(flow.reachable)
    cells = np.flatnonzero((stack.join(instance.log_q) > -np.inf) & reached)
    balance = (stack.owner - flow.market.discount * stack.ahead.T).tocsr()[reached][:, cells]
    inflow = stack.initial[reached]
    if flow.market._average:  # long-run shares have no start, and only sum to one
        balance, inflow = (
            sparse.vstack([balance, np.ones((1, len(cells)))]),
            np.append(0 * inflow, 1),
        )
    features = instance.features.matrix(flow)[cells].T
    size = np.maximum(abs(features).max(axis=1).toarray().ravel(), 1e-100)
    features = sparse.diags_array(1 / size) @ features
    # Each row's value is a variable of its own, so that its bounds can be two-sided.
    result = linprog(
        np.concatenate([stack.join(log_payouts).ravel()[cells], np.zeros(len(size))]),
        A_eq=sparse.block_array([[balance, None], [features, -sparse.eye_array(len(size))]]),
        b_eq=np.concatenate([inflow, np.zeros(len(size))]),
        bounds=[(0, None)] * len(cells) + list(zip(region.lower / size, region.upper / size)),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        return None
    mass = np.zeros(flow.cells)
    mass[cells] = result.x[: len(cells)]
    theta, law = region.admissible(result.eqlin.marginals[len(inflow) :] / size), stack.law(mass)
    if not flow.market._average:
        return theta, flow.forward(law)
    # Any shares in balance can be attained, if need be by taking ever longer turns between classes.
    shares = np.maximum(mass, 0).reshape(law[0].shape)
    balanced = np.abs(balance @ shares.ravel()[cells] - inflow).sum() <= 1e-12
    return (theta, Mass([shares.sum(axis=0)], law, shares)) if balanced else None
