"""The adversary's problem alone: the same passes, against bets that are placed already, or none."""

import numpy as np

from kelly_cvx.ascent.game import Answer, Point
from kelly_cvx.audit.certificate import certify
from kelly_cvx.dual.backup import softmax
from kelly_cvx.dual.passes import Betting, Passes
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, each
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.strategy import Strategy


class Reply:
    """Minimise E[Σ log payout]. That is linear in the law, and is smoothed by ε KL(p‖q)."""

    def __init__(self, strategy: Strategy, log_payouts: Field) -> None:
        self._strategy, self._log_payouts = strategy, log_payouts

    def kinked(self, instance: Instance) -> bool:
        """Say yes, since a linear program always has kinks."""
        return True

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes at the temperature ``smoothing``."""
        flow = instance.flow

        def scores(earned: Array, paid: Array, prior: Array) -> Array:
            return np.asarray(earned - paid + smoothing * prior)

        def step(layer: int, q: Array) -> tuple[Array, Array]:
            top = q.max(axis=0)
            value, law = softmax((q - top) / smoothing)
            return top + smoothing * value, law

        reward = each(
            scores, instance.features.reward(flow, theta), self._log_payouts, instance.log_q
        )
        return Passes(instance, theta, flow.backward(reward, step), smoothing)

    def conclude(self, instance: Instance, theta: Array, point: Point) -> Answer:
        """Bound the worst case below by the multipliers, and above by the point's law."""
        paid, mass = self._log_payouts, instance.flow.forward(point.law)
        certificate = certify(instance, paid, theta, mass, paid)
        return Answer(instance, theta, point.sweep, self._strategy, certificate, mass)


class Nearest(Betting):
    """Find the allowed law nearest the odds, whatever may be staked. It settles feasibility."""

    def kinked(self, instance: Instance) -> bool:
        """Say no, since cash is ignored."""
        return False

    def conclude(self, instance: Instance, theta: Array, point: Point) -> Answer:
        """Certify only that the law meets the constraints."""
        nothing, mass = each(np.zeros_like, instance.log_q), instance.flow.forward(point.law)
        certificate = certify(instance, nothing, np.zeros(len(theta)), mass, nothing)
        return Answer(instance, theta, *self.bets(instance, theta, point), certificate, mass)
