"""What a careful engineer would write: vectorised, sparse passes under SciPy's L-BFGS-B."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize


def _by_action(work):
    """Order the rows by action, so that reductions run over the leading axis."""
    states, actions = work.shape
    moves = work.transitions[np.arange(states * actions).reshape(states, actions).T.ravel()]
    if sparse.issparse(moves) and states <= 50:
        moves = moves.toarray()
    return moves, moves.T.tocsr() if sparse.issparse(moves) else moves.T


def passes(work, reward, moves=None):
    """Give E[V_0] and each state's expected visits."""
    states, actions = work.shape
    ahead, back = moves or _by_action(work)
    value, policies = np.zeros(states), np.empty((work.horizon, actions, states))
    for policy in policies[::-1]:
        q = (ahead @ value).reshape(actions, states)
        top = q.max(axis=0)
        q -= top
        total = np.exp(q, out=policy).sum(axis=0)
        policy /= total
        value = reward + top + np.log(total)
    mass, visits = work.initial, work.initial.copy()
    for policy in policies[:-1]:
        mass = back @ (policy * mass).ravel()
        visits += mass
    return work.initial @ value, visits


def solve(work, tol=1e-9):
    """Fit to a residual of ``tol`` a round, or until the line search is lost in rounding."""
    moves, features = _by_action(work), work.features
    spread = 1.0 if sparse.issparse(features) else np.ptp(features, axis=0)

    def objective(theta):
        value, visits = passes(work, features @ (theta / spread), moves)
        gradient = (features.T @ visits - work.targets) / spread
        return (value - theta / spread @ work.targets) / work.horizon, gradient / work.horizon

    options = {"gtol": tol, "ftol": 0, "maxcor": 30, "maxiter": 10**5, "maxfun": 10**5}
    fit = minimize(
        objective, np.zeros(len(work.targets)), jac=True, method="L-BFGS-B", options=options
    )
    return np.abs(fit.jac).max()
