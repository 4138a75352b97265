"""Each contender solves a workload from its arrays, and gives its residual a round.

A function here does its imports and set-up, and returns the call to be timed.
"""

import contextlib
import itertools

import numpy as np
from scipy import sparse

import kelly_cvx as kc
from tests.benchmarks import baseline

PEER_TOLERANCE = 1e-6  # on the totals


def _dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def problem_of(work):
    moves = (
        kc.table(work.transitions, "y x y_next")
        if sparse.issparse(work.transitions)
        else work.transitions.reshape(*work.shape, -1)
    )
    market = kc.Market.from_mdp(moves, work.initial, work.horizon)
    return kc.Problem(market, market.total(kc.table(work.features, "y k")) == work.targets)


def ours(work, method="dual"):
    if method != "dual":
        kc.solve(kc.catalog.get("die").problem, method)  # loads CVXPY
    return lambda: kc.solve(problem_of(work), method).certificate.residual


def careful(work):
    return lambda: baseline.solve(work)


def imitation(work):
    from imitation.algorithms.mce_irl import mce_occupancy_measures

    from examples.peers.imitation_mce import environment, fit

    transitions = _dense(work.transitions).reshape(*work.shape, -1)
    env = environment(transitions, work.initial, work.horizon, _dense(work.features))
    # Exact targets from its own model, which counts one state more than it rewards.
    visits = mce_occupancy_measures(env, reward=work.reward)[1]
    return lambda: fit(env, visits, PEER_TOLERANCE, steps=10**6)[1] / work.horizon


def econirl(work):
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from econirl.core.types import DDCProblem, Panel, Trajectory
    from econirl.estimation.mce_irl import MCEIRLEstimator
    from econirl.preferences.reward import LinearReward

    class Exact(MCEIRLEstimator):
        def _compute_empirical_features_finite_horizon(self, *arguments):
            return jnp.asarray(work.targets / work.horizon)

        def _compute_expected_features_finite_horizon(self, *arguments, **options):
            found = super()._compute_expected_features_finite_horizon(*arguments, **options)
            self.miss = float(np.abs(found - work.targets / work.horizon).max())
            if self.miss * work.horizon <= PEER_TOLERANCE:
                raise StopIteration  # it is charged for nothing past the tolerance
            return found

    states, actions = work.shape
    moves = jnp.asarray(_dense(work.transitions).reshape(states, actions, states).swapaxes(0, 1))
    features, zeros = jnp.asarray(_dense(work.features)), jnp.zeros(1, dtype=int)

    def solve():
        reward = LinearReward(features, [str(k) for k in range(features.shape[1])], actions)
        estimator = Exact(compute_se=False, outer_tol=1e-12)
        problem = DDCProblem(states, actions, 1.0, num_periods=work.horizon)
        panel = Panel([Trajectory(zeros, zeros, zeros)])
        with contextlib.suppress(StopIteration):
            estimator._optimize(panel, reward, problem, moves, initial_dist=work.initial)
        return estimator.miss

    return solve


def occupancy_in_cvxpy(work):
    import cvxpy as cp

    def solve():
        (states, actions), rounds = work.shape, work.horizon
        owner = sparse.kron(sparse.eye_array(rounds * states), np.ones((1, actions)), format="csr")
        inflow = sparse.kron(sparse.eye_array(rounds, k=-1), work.transitions.T, format="csr")
        counts = sparse.csr_array(np.tile(work.features.T, rounds)) @ owner
        mass, start = cp.Variable(owner.shape[1]), np.pad(work.initial, (0, (rounds - 1) * states))
        objective = cp.Minimize(cp.sum(cp.rel_entr(mass, owner.T @ owner @ mass / actions)))
        cp.Problem(
            objective, [(owner - inflow) @ mass == start, counts @ mass == work.targets]
        ).solve("CLARABEL")
        return np.abs(counts @ mass.value - work.targets).max() / rounds

    return solve


def _signal_weights(work):
    """Give P(y^T‖x^{T-1}) and the sum of the features, on every path y0 x0 y1 x1 ..."""
    moves = work.transitions.reshape(*work.shape, -1)
    paths = np.indices(work.shape * work.horizon).reshape(2 * work.horizon, -1)
    weights = work.initial[paths[0]] * moves[paths[:-2:2], paths[1:-2:2], paths[2::2]].prod(axis=0)
    return weights, work.features[paths[::2]].sum(axis=0)


def tables_in_cvxpy(work):
    """Equation 12, vectorised, at the solver options that kelly_cvx uses, without a polish."""
    import cvxpy as cp

    from kelly_cvx.primal.conic import QUICK

    def solve():
        (states, actions), table, rows = work.shape, np.ones(1), []
        for t in range(1, work.horizon + 1):
            before, table = table, cp.Variable((states * actions) ** t)
            sums = sparse.kron(sparse.eye_array(table.size // actions), np.ones((1, actions)))
            rows.append(
                sums @ table
                == sparse.kron(sparse.eye_array(before.size), np.ones((states, 1))) @ before
            )
        weights, sums = _signal_weights(work)
        counts = (weights * sums.T) @ table
        objective = cp.Minimize(weights @ cp.rel_entr(table, float(actions) ** -work.horizon))
        cp.Problem(objective, [*rows, counts == work.targets]).solve("CLARABEL", **QUICK)
        return np.abs(counts.value - work.targets).max() / work.horizon

    return solve


def tables_in_loops(work):
    """Equation 12 with one scalar atom a path."""
    import cvxpy as cp

    def solve():
        (states, actions), table, rows = work.shape, {(): 1.0}, []
        for _ in range(work.horizon):
            before, cells = table, list(itertools.product(table, range(states), range(actions)))
            table = {(*past, y, x): cp.Variable() for past, y, x in cells}
            rows += [
                sum(table[*past, y, x] for x in range(actions)) == before[past]
                for past, y in itertools.product(before, range(states))
            ]
        (weights, sums), entries = _signal_weights(work), list(table.values())
        objective = sum(
            w * cp.rel_entr(p, float(actions) ** -work.horizon) for w, p in zip(weights, entries)
        )
        counts = (weights * sums.T) @ cp.hstack(entries)
        cp.Problem(cp.Minimize(objective), [*rows, counts == work.targets]).solve("CLARABEL")
        return np.abs(counts.value - work.targets).max() / work.horizon

    return solve


def book(events, seed):
    """Give three-way odds, six features, and intervals around a law with an edge."""
    rng = np.random.default_rng(seed)
    implied = rng.dirichlet([7, 5, 5], events)
    tips = np.eye(3)[rng.integers(3, size=(events, 2))].transpose(1, 0, 2)
    features = np.dstack(
        np.broadcast_arrays(np.eye(3)[0], np.eye(3)[1], implied < 0.15, implied > 0.6, *tips)
    )
    law = implied * np.exp(features @ [0.1, -0.15, -0.2, 0.15, 0.3, 0.05])
    means = np.einsum("yx,yxk->k", law / law.sum(axis=1, keepdims=True), features) / events
    odds = np.maximum(1 / (implied * rng.uniform(1.03, 1.07, (events, 1))), 1)
    return odds, features, means - 0.004, means + 0.004


def ours_on_a_book(work):
    odds, features, lower, upper = work

    def solve():
        market = kc.Market(3, len(odds), odds=kc.table(odds, "y x"), initial=1 / len(odds))
        known = market.mean(kc.table(features, "y x k")).between(lower, upper)
        return kc.solve(kc.Problem(market, known), "dual").certificate.residual

    return solve


def book_in_cvxpy(work):
    import cvxpy as cp

    odds, features, lower, upper = work

    def solve():
        law, prices = cp.Variable(odds.shape), cp.Variable(odds.shape)
        means = features.reshape(odds.size, -1).T @ cp.vec(law, order="C") / len(odds)
        rows = [cp.sum(law, axis=1) == 1, cp.sum(prices, axis=1) <= 1, prices <= 1 / odds]
        objective = cp.Minimize(cp.sum(cp.rel_entr(law, prices)) / len(odds))
        cp.Problem(objective, [*rows, means >= lower, means <= upper]).solve("CLARABEL")
        return np.abs(means.value - np.clip(means.value, lower, upper)).max()

    return solve
