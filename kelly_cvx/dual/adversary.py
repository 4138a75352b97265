"""The adversary's problem alone: the same passes, against bets that are placed already, or none."""

from dataclasses import replace

import numpy as np

from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.audit.certificate import Audited, audit_worst_case
from kelly_cvx.books.odds import Odds
from kelly_cvx.books.placed import Placed
from kelly_cvx.dual.passes import Passes
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array


class Exploitation:
    """Minimise E[Σ log payout]. That is linear in the law, and is smoothed by ε KL(p‖P_odds)."""

    def __init__(self, log_payouts: Field) -> None:
        self._log_payouts = log_payouts

    def kinked(self, instance: Instance) -> bool:
        """Say yes, since a linear program always has kinks."""
        return True

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes at the temperature ``smoothing``."""
        placed = each(Placed, instance.log_p_odds, self._log_payouts)
        return Passes(instance, theta, smoothing, placed)

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Audited:
        """Bound the worst case below by the multipliers, and above by the law."""
        assert isinstance(last, Passes)
        audited = audit_worst_case(instance, self._log_payouts, theta, instance.flow.forward(law))
        return replace(audited, values_settled=last.sweep.settled)


class Projection:
    """Find the allowed law nearest the odds, whatever may be staked. It settles feasibility."""

    def kinked(self, instance: Instance) -> bool:
        """Tell whether there are kinks beyond the book's, since everything is staked."""
        return instance.adversary_kinked

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes on the paper's book."""
        return Passes(instance, theta, smoothing, each(Odds, instance.log_p_odds))

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Audited:
        """Certify only that the law meets the constraints."""
        nothing = Exploitation(each(np.zeros_like, instance.log_p_odds))
        return nothing.conclude(instance, np.zeros(len(theta)), last, law)
