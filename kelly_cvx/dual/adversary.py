"""The adversary's problem alone: the same passes, against bets that are placed already, or none."""

from dataclasses import replace

import numpy as np

from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.audit.certificate import Audited, audit_worst_case
from kelly_cvx.books.book import Reply
from kelly_cvx.books.odds import Odds
from kelly_cvx.dual.passes import Passes
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.softmax import softmax


class _Placed:
    """A layer's backup against fixed payouts: V = ε log Σ P_odds e^((Q - log payout) / ε)."""

    def __init__(self, log_payouts: Array, log_p_odds: Array) -> None:
        self._log_payouts, self._log_p_odds = log_payouts, log_p_odds

    def backup(self, Q: Array, smoothing: float) -> tuple[Array, Reply]:
        Q += smoothing * self._log_p_odds - self._log_payouts
        top = Q.max(axis=0)
        V, law = softmax((Q - top) / smoothing)
        return top + smoothing * V, Reply(law, self._log_p_odds, smoothing)


class Exploitation:
    """Minimise E[Σ log payout]. That is linear in the law, and is smoothed by ε KL(p‖P_odds)."""

    def __init__(self, log_payouts: Field) -> None:
        self._log_payouts = log_payouts

    def kinked(self, instance: Instance) -> bool:
        """Say yes, since a linear program always has kinks."""
        return True

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes at the temperature ``smoothing``."""
        return Passes(
            instance, theta, smoothing, each(_Placed, self._log_payouts, instance.log_p_odds)
        )

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Audited:
        """Bound the worst case below by the multipliers, and above by the law."""
        assert isinstance(last, Passes)
        audited = audit_worst_case(instance, self._log_payouts, theta, instance.flow.forward(law))
        return replace(audited, values_settled=last.sweep.settled)


class Projection:
    """Find the allowed law nearest the odds, whatever may be staked. It settles feasibility."""

    def kinked(self, instance: Instance) -> bool:
        """Say no, since everything is staked."""
        return False

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes on the paper's book."""
        return Passes(instance, theta, book=each(Odds, instance.log_p_odds))

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Audited:
        """Certify only that the law meets the constraints."""
        nothing = Exploitation(each(np.zeros_like, instance.log_p_odds))
        return nothing.conclude(instance, np.zeros(len(theta)), last, law)
