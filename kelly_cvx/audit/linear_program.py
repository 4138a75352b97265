"""The worst law for given bets, as a linear program over the mass of each cell."""

import numpy as np
from scipy import sparse

from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.stack import Stack


def worst_law(instance: Instance, log_payouts: Field) -> tuple[Array, Field] | None:
    """Give the multipliers and the law that HiGHS finds, for the certificate to judge."""
    from scipy.optimize import linprog  # slow to import, and most programs never need it

    flow, region, stack = instance.flow, instance.region, Stack(instance.flow)
    reached = stack.join(flow.reachable)
    cells = np.flatnonzero((stack.join(instance.log_q) > -np.inf) & reached)
    balance = (stack.owner - flow.market.discount * stack.ahead.T).tocsr()[reached][:, cells]
    features = instance.features.matrix(flow)[cells].T
    size = np.maximum(abs(features).max(axis=1).toarray().ravel(), 1e-100)
    features = sparse.diags_array(1 / size) @ features
    # Each row's value is a variable of its own, so that its bounds can be two-sided.
    result = linprog(
        np.concatenate([stack.join(log_payouts).ravel()[cells], np.zeros(len(size))]),
        A_eq=sparse.block_array([[balance, None], [features, -sparse.eye_array(len(size))]]),
        b_eq=np.concatenate([stack.initial[reached], np.zeros(len(size))]),
        bounds=[(0, None)] * len(cells) + list(zip(region.lower / size, region.upper / size)),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        return None
    mass = np.zeros(flow.cells)
    mass[cells] = result.x[: len(cells)]
    theta = result.eqlin.marginals[balance.shape[0] :] / size
    return region.admissible(theta), stack.law(mass)
