"""The two passes of Theorem 5: values backward, then mass forward.

    Q_t(s, x) = θ·f(s, x) + discount * E[V_{t+1}(s')],        V_t(s) = backup of Q_t(s, ·)

The dual function is σ(θ) - E[V_0], and the gradient of E[V_0] is the moments E[Σ f]. Its Hessian
is Σ_t E[A Aᵀ] with A = ∇Q - ∇V. That is less than the covariance of Σ f, which also holds the
noise of the signals.
"""

import numpy as np

from kelly_cvx.ascent.climb import DENSE_ROWS
from kelly_cvx.ascent.game import Answer, Point, audited
from kelly_cvx.dual import backup
from kelly_cvx.model import sparse
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Repeated, Sweep, each, gram, has_margin
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.stack import select
from kelly_cvx.model.strategy import Strategy

_SKETCH_ROWS = 1500


class Passes:
    """The adversary's best reply to some multipliers, from a finished backward pass."""

    def __init__(
        self, instance: Instance, theta: Array, sweep: Sweep, temperature: float = 1.0
    ) -> None:
        self.instance, self.theta, self.sweep = instance, theta, sweep
        self._temperature = temperature
        self.law: Field = [getattr(choice, "law", choice) for choice in sweep.choices]
        self.mass = instance.flow.forward(self.law)
        self.moments, self.magnitudes = instance.features.measure(instance.flow, self.mass)

    def curvature(self, directions: Array) -> Array:
        """Give the Hessian of E[V_0] along the columns of ``directions``."""
        flow, hessian = self.instance.flow, np.zeros((directions.shape[1],) * 2)
        rewards = self.instance.features.reward(flow, directions)
        for i, advantage in flow.advantages(self.law, rewards):
            choice = self.sweep.choices[i]
            if isinstance(choice, backup.Filled):
                hessian += flow.weights[i] * choice.curvature(self.mass.nodes[i], advantage)
            else:
                hessian += flow.weights[i] * gram(self.mass.cells(i), advantage)
        return hessian / self._temperature

    def sketch(self, rows: Array) -> Array | None:
        """Approximate the Hessian by that of one average round, repeated until it stops by chance.

        That takes one linear solve in place of a pass for every row.
        """
        from kelly_cvx.model import linear  # loads SciPy's solvers, which takes a while

        flow, features, pooled = self.instance.flow, self.instance.features, self.mass.pooled
        if len(rows) > (_SKETCH_ROWS if flow.sizes[0] <= linear.DIRECT_NODES else DENSE_ROWS):
            return None
        directions = select(rows, features.size).T.toarray()
        # Asked of one reward: laying every row out for every round could exhaust the memory.
        repeated = isinstance(features.reward(flow, self.theta), Repeated)
        alike = repeated and len(flow) > 1 and flow.steps[0] is flow.steps[-1]
        if pooled is None or not alike or isinstance(self.sweep.choices[0], backup.Filled):
            return self.curvature(directions) if len(rows) <= DENSE_ROWS else None
        rewards = features.reward(flow, directions)
        visits = np.maximum(pooled.sum(axis=0), 1e-300)
        law, step = pooled / visits, flow.steps[0]
        goes_on = flow.market.discount * min(1 - flow.weights[-1] / flow.market._weight, 1 - 1e-7)
        system = sparse.eye_array(len(visits)) - step.chain(law * goes_on)
        value = linear.solver(system, 1e-3)(np.einsum("xs,xsk->sk", law, rewards[0]))
        advantage = step.pull(goes_on * value) + rewards[0]
        advantage -= np.einsum("xs,xsk->sk", law, advantage)
        return gram(pooled, advantage) / self._temperature


class Betting:
    """The game of the bettor against the adversary, at decimal odds."""

    def kinked(self, instance: Instance) -> bool:
        """Tell whether holding cash can matter anywhere."""
        return instance.flow.market.cash and any(each(np.any, each(has_margin, instance.log_q)))

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes."""
        flow, log_q = instance.flow, instance.log_q
        reward = instance.features.reward(flow, theta)
        if not (theta.any() or smoothing) and isinstance(log_q, Repeated) and flow.is_fair:
            sweep = Sweep(each(np.zeros, flow.sizes), [0.0] * len(flow), flow.implied, 0.0)
        elif not (smoothing or self.kinked(instance)):
            sweep = flow.backward(each(np.add, reward, log_q), lambda _, q: backup.softmax(q))
        else:
            margins = each(has_margin, log_q)
            sweep = flow.backward(
                reward, lambda i, q: backup.with_cash(q, log_q[i], margins[i], smoothing)
            )
        return Passes(instance, theta, sweep)

    def bets(self, instance: Instance, theta: Array, point: Point) -> tuple[Sweep, Strategy]:
        """Give the values and the bets at some multipliers, without smoothing."""
        flow, log_q = instance.flow, instance.log_q
        reward = instance.features.reward(flow, theta)
        if not self.kinked(instance):
            # The adversary's law is the bet, but its logarithm is lost where it underflowed.
            log_stakes = [
                np.log(law)
                if law.min() > 1e-290
                else backup.log_softmax(flow.q_values(reward, point.sweep.values, i) + log_q[i])
                for i, law in enumerate(point.law)
            ]
            return point.sweep, Strategy(flow, log_stakes, each(np.zeros, flow.sizes))
        sweep, bets = self.evaluate(instance, theta, 0.0).sweep, []
        for i, margin in enumerate(each(has_margin, log_q)):
            q = flow.q_values(reward, sweep.values, i)
            level = np.where(margin, backup.fill(q, log_q[i], 0.0)[0], -np.inf)
            bets.append(backup.stakes(q, log_q[i], level))
        return sweep, Strategy(flow, [bet[0] for bet in bets], [bet[1] for bet in bets])

    def conclude(self, instance: Instance, theta: Array, point: Point) -> Answer:
        """Audit the bets at ``theta`` against the point's law."""
        sweep, strategy = self.bets(instance, theta, point)
        prices = [c.log_prices for c in point.sweep.choices if isinstance(c, backup.Filled)]
        return audited(instance, theta, sweep, strategy, point.law, prices)
