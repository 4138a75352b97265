"""What the ascent asks of a method, and what it gives back."""

from dataclasses import dataclass
from typing import Protocol

from kelly_cvx.audit.certificate import affordable, best_possible, certify
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Mass, Sweep
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Certificate, Iterate
from kelly_cvx.model.strategy import Strategy


class Point(Protocol):
    """The adversary's best reply to some multipliers."""

    theta: Array
    sweep: Sweep
    law: Field
    moments: Array
    """The gradient of ``sweep.total``."""
    magnitudes: Array

    def curvature(self, directions: Array) -> Array:
        """Give DᵀHD, where H is the Hessian of ``sweep.total``."""

    def sketch(self, rows: Array) -> Array | None:
        """Approximate the Hessian over some rows, if that can be done in a few passes' time."""


@dataclass(frozen=True, eq=False)
class Answer:
    """Bets, multipliers and a law, with the audit's verdict on them."""

    instance: Instance
    theta: Array
    sweep: Sweep
    strategy: Strategy
    certificate: Certificate
    mass: Mass
    log_prices: Field | None = None
    """The prices behind the certificate's upper bound."""
    trace: tuple[Iterate, ...] = ()
    runaway: Array | None = None
    """A direction in which the multipliers were still running off when the bets had converged."""

    @property
    def law(self) -> Field:
        """The adversary's law."""
        return self.mass.law


def audited(
    instance: Instance,
    theta: Array,
    sweep: Sweep,
    strategy: Strategy,
    law: Field,
    log_prices: Field,
) -> Answer:
    """Submit bets and a law to the audit, with the prices that bound all bets under that law."""
    log_prices = affordable(instance, log_prices)
    ceiling = best_possible(law, log_prices)
    mass = instance.flow.forward(law)
    certificate = certify(instance, strategy._log_payouts(instance.flow), theta, mass, ceiling)
    return Answer(instance, theta, sweep, strategy, certificate, mass, log_prices)


class Game(Protocol):
    """A way to evaluate the dual function."""

    def kinked(self, instance: Instance) -> bool:
        """Tell whether the function has kinks, and so must be approached through smoothing."""

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Point:
        """Find the adversary's best reply."""

    def conclude(self, instance: Instance, theta: Array, point: Point) -> Answer:
        """Pair the unsmoothed bets at ``theta`` with the point's law, and audit the two."""
