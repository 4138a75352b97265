"""One bet on many scenarios: the holdings z, the multipliers θ and V, all found together.

    maximise   σ(θ) - V - Σ z    subject to   V >= θ·f(x) - log (R z)(x)   in every scenario x

This is the bettor's program. Its multipliers are the worst law p, and they sum to one, so the best
holdings cost one. A divergence from a model enters as the feature log(p / model). An interior-point
method solves it in about twenty small steps, where a climb in θ alone would solve for the holdings
again at each of a hundred.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.ascent.stopping import DIVERGING
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.dual.passes import Passes
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import gram
from kelly_cvx.numerics.interior import FIRST_CENTRING, barrier_for, step_for
from kelly_cvx.results.answer import Answer

_MANY_SCENARIOS = 100  # with fewer, the climb is quick too
_MAX_STEPS = 80
_BALANCED = 1e-12  # the miss of a bound at which the last barrier's steps end
_DAMPING = 1e-14  # of the curvature, without which twin assets make the step singular
_STIFF = 1e3  # multiplier over slack, past which an inequality is not eliminated


class _Point(NamedTuple):
    """The variables y = (z, a multiplier for each finite bound, V), and the inequalities' own.

    The inequalities g(y) >= 0 are the scenarios, then the book's limits, then the signs of y.
    """

    y: Array
    slack: Array
    dual: Array


def at_once(instance: Instance) -> Answer | None:
    """Give the audit's verdict on that program's answer, if the problem is of this kind."""
    flow, knowledge = instance.flow, instance.knowledge
    one_bet = flow.cells == flow.outcomes >= _MANY_SCENARIOS and not flow.transitions
    if not (one_bet and isinstance(instance.book[0], Payoffs) and knowledge.size):
        return None
    if instance.adversary_kinked or instance.pinned is not None:
        return None
    if not knowledge.is_box or instance.is_narrowed:
        return None
    program = _Program(instance, instance.book[0].matrices[0])
    if (optimum := program.solve()) is None:
        return None
    theta, law, prices = program.read(optimum)
    passes = Passes(instance, theta)
    log_prices = np.log(prices)[:, None]
    return Answer.audit(instance, theta, passes.sweep, passes.bets(), [law[:, None]], [log_prices])


class _Program:
    """Minimise cost · y subject to g(y) >= 0. ``payoffs`` has the scenarios, then any limits."""

    def __init__(self, instance: Instance, payoffs: Array) -> None:
        flow, knowledge, features = instance.flow, instance.knowledge, instance.features
        assets = payoffs.shape[1]
        self._scenarios, self._rows = slice(flow.outcomes), slice(len(payoffs))
        self._holdings, self._multipliers = slice(assets), slice(assets, -1)
        self._R = payoffs[self._scenarios]

        # Each finite bound is one inequality, ±moment >= bound, with a multiplier of its own.
        bounds = np.concatenate([knowledge.lower, -knowledge.upper]) / instance.weight
        varies = features.most > features.least
        varies[list(features.yardsticks)] = True
        finite = (bounds > -np.inf) & np.tile(varies, 2)
        self._to_theta = np.hstack([np.eye(knowledge.size), -np.eye(knowledge.size)])[:, finite]
        self._cost = np.concatenate([np.ones(assets), -bounds[finite], [1.0]])
        self._weights = [assets + self._to_theta[row].argmin() for row in features.yardsticks]
        self._of_means = np.setdiff1d(np.arange(assets, len(self._cost) - 1), self._weights)
        self._divergences = features.deviations(flow)[0] if features.yardsticks else ()

        self._jacobian = np.zeros((len(payoffs), len(self._cost)))
        f = features.reward(flow, np.eye(knowledge.size))[0][:, 0] @ self._to_theta
        self._jacobian[self._scenarios, assets:] = np.c_[-f, np.ones(flow.outcomes)]
        self._jacobian[flow.outcomes :, self._holdings] = payoffs[flow.outcomes :]

    def solve(self) -> _Point | None:
        """Follow the central path, unless the multipliers run off to infinity."""
        point, centring = self._start(), np.array([FIRST_CENTRING])
        for _ in range(_MAX_STEPS):
            y, slack, dual = point
            paid = self._R @ y[self._holdings]
            if paid.min() <= 0 or y[self._of_means].max(initial=0) > DIVERGING:
                return None
            excess = self._linearise(point, paid) - slack
            unbalanced = self._cost - self._pull(dual)
            error = max(np.abs(y * unbalanced).max(), np.abs(dual * excess).max())
            barrier, at_end = barrier_for(dual @ slack, error, len(slack), centring)
            if at_end and np.abs(unbalanced).max() < _BALANCED:
                break
            try:
                step = self._newton_step(point, excess, barrier)
            except np.linalg.LinAlgError:  # limits that repeat each other, so hard that they cancel
                break
            change = [step.slack / slack, step.dual / dual, self._R @ step.y[self._holdings] / paid]
            length, centring = step_for(-np.concatenate(change).min(keepdims=True))
            point = _Point(*(here + length * move for here, move in zip(point, step)))
        return point

    def read(self, optimum: _Point) -> tuple[Array, Array, Array]:
        """Give θ, the worst law and the prices."""
        y, _, dual = optimum
        holdings, multipliers = y[self._holdings], y[self._multipliers]
        binds = multipliers > self._of_signs(dual)[self._multipliers]  # the slack of its bound
        law = dual[self._scenarios] / dual[self._scenarios].sum()
        prices = law / (self._R @ holdings) * holdings.sum()
        return self._to_theta @ (multipliers * binds), law, prices

    def _start(self) -> _Point:
        y = np.ones(len(self._cost))
        for part in (self._holdings, self._multipliers):
            y[part] /= y[part].sum()
        slack = np.append(np.ones(len(self._jacobian)), y[:-1])
        return _Point(y, slack, 1 / len(self._R) / slack)

    def _linearise(self, point: _Point, paid: Array) -> Array:
        """Bring the Jacobian up to date, and give g."""
        of_scenarios = self._jacobian[self._scenarios]
        np.divide(self._R, paid[:, None], out=of_scenarios[:, self._holdings])
        for weight, divergence in zip(self._weights, self._divergences):
            of_scenarios[:, weight] = divergence.slope(point.dual[self._scenarios, None])[:, 0]
        g = self._along(point.y)
        g[self._scenarios] += np.log(paid) - 1
        return g

    def _along(self, move: Array) -> Array:
        return np.append(self._jacobian @ move, move[:-1])

    def _pull(self, dual: Array) -> Array:
        return np.asarray(dual[self._rows] @ self._jacobian + self._of_signs(dual))

    def _of_signs(self, numbers: Array) -> Array:
        return np.append(numbers[len(self._jacobian) :], 0.0)  # V has no sign

    def _newton_step(self, point: _Point, excess: Array, barrier: Array) -> _Point:
        """Aim at g = slack, dual * slack = barrier, and a cost that the duals balance."""
        y, slack, dual = point
        give = slack.copy()
        give[self._scenarios] += y[self._weights].sum()  # λ log p moves with the law
        stiffness = dual / give
        unmoved = (barrier - dual * (slack + excess)) / give  # the duals' step if y stood still

        # The inequalities that bind hardest keep their own unknowns, since eliminating them would
        # swamp the curvature.
        stiff = np.flatnonzero(stiffness[self._rows] > _STIFF)
        kept = stiff[np.argsort(-stiffness[stiff])[: len(y)]]
        eliminated = np.ones(len(slack))
        eliminated[kept] = 0.0
        of_rest, holdings = eliminated * stiffness, self._holdings
        hessian = gram(of_rest[self._rows], self._jacobian) + np.diag(self._of_signs(of_rest))
        hessian[holdings, holdings] += gram(
            dual[self._scenarios], self._jacobian[self._scenarios, holdings]
        )
        hessian += np.diag(_DAMPING * hessian.diagonal())
        rows = self._jacobian[kept]
        system = np.block([[hessian, -rows.T], [rows, np.diag(1 / stiffness[kept])]])
        unbalanced = self._pull(dual + eliminated * unmoved) - self._cost
        unbalanced[self._of_means] -= barrier  # or an equality's two would grow without end
        solved = np.linalg.solve(system, np.append(unbalanced, (unmoved / stiffness)[kept]))

        move, along = solved[: len(y)], self._along(solved[: len(y)])
        d_dual = unmoved - stiffness * along
        d_dual[kept] = solved[len(y) :]
        return _Point(move, along + excess + (give - slack) * d_dual / dual, d_dual)
