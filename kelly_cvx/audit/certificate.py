"""Bound the best guaranteed growth from both sides.

Below: for any bets and any θ, every law that meets the constraints has

    E[Σ log payout] >= σ(θ) + min over all laws of E[Σ log payout - θ·f],

and that minimum is one hard pass, or a soft one where θ charges a deviation from a model.

Above: under a law p that meets the constraints, no bets grow faster than E[Σ log(p / r)], for any
prices r at which no asset is worth more than it costs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from kelly_cvx.audit.extremes import greatest
from kelly_cvx.audit.miss import Miss
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.flow.steering import Steered
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_LEAST_CHANCE = 1e-320  # stands for a chance of zero, whose cell then weighs nothing
_LEAST_LOG_PRICE = -1e300  # likewise for a price of zero


@dataclass(frozen=True)
class Certificate:
    """Bounds on the best guaranteed growth, recomputed from the bets and the adversary.

    They are in nats over the whole horizon, or per round for a long-run rate.

    Attributes
    ----------
    lower : float
        The bets grow at least this much under every law that meets the constraints.
    upper : float
        No bets grow more under the adversary's law. Where a residual puts it below ``lower``, it is
        raised to that, and the difference still counts in ``gap``.
    gap : float
        Their distance, plus the worth of the adversary's residual at the multipliers.
    residual : float
        The adversary's largest miss of a constraint, per round and relative to the range of
        that statistic's values.
    """

    lower: float
    upper: float
    gap: float
    residual: float


@dataclass(frozen=True, eq=False)
class Audited:
    """Multipliers and a law, with the audit's verdict on them."""

    instance: Instance
    theta: Array
    mass: Mass
    certificate: Certificate
    values_settled: bool = field(default=True, kw_only=True)

    @property
    def settled(self) -> bool:
        """Whether the layers stand exactly for all the rounds, in both the values and the mass."""
        return self.values_settled and self.instance.flow.settled(self.mass.law)

    @property
    def error(self) -> float:
        """The least tolerance that the certificate meets: per round, and relative above 1 nat."""
        certificate = self.certificate
        weight = max(self.instance.weight, abs(certificate.upper))
        error = np.max([certificate.gap / weight, certificate.residual])
        return float(error) if np.isfinite(error) else np.inf

    def require(
        self, tol: float, advice: str = "Raise tol to accept that", also: float = 0
    ) -> None:
        """Refuse an answer whose certificate, or another measure of error, misses the tolerance."""
        error = max(self.error, also)
        if not error <= tol:
            raise ConvergenceError(
                f"the answer could be certified only to {error:.1e} a round, not to tol={tol:g} "
                f"({self.certificate}). {advice}"
            )


def certify(
    instance: Instance,
    log_payouts: Iterable[Array],
    theta: Array,
    mass: Mass,
    ceiling: Iterable[Array],
) -> Certificate:
    """Bound the growth below by the bets, and above by a law's expectation of ``ceiling``."""
    lower = guaranteed(instance, log_payouts, theta, mass.law)
    upper = instance.flow.expectation(mass, ceiling)
    moments, _ = instance.features.measure(instance.flow, mass)
    miss = Miss.of(instance, moments)
    gap = abs(upper - lower) + miss.worth(theta)
    moves = mass.law.moves if isinstance(mass.law, Steered) else []
    residual = max([miss.residual, *(move.bounds.miss(move.chances) for move in moves)])
    return Certificate(lower, max(upper, lower), gap, residual)


def audit_worst_case(instance: Instance, log_payouts: Field, theta: Array, mass: Mass) -> Audited:
    """Bound the worst case of some payouts: above, it is their growth under an allowed law."""
    return Audited(instance, theta, mass, certify(instance, log_payouts, theta, mass, log_payouts))


def guaranteed(
    instance: Instance, log_payouts: Iterable[Array], theta: Array, guess: Field | None = None
) -> float:
    """Give a lower bound on the growth of some bets under every law that meets the constraints."""
    flow, reward, reached = instance.flow, [], None
    fields = zip(
        instance.features.reward(flow, theta), log_payouts, instance.log_p_odds, strict=True
    )
    for layer, (earned, paid, log_p_odds) in enumerate(fields):
        if min(paid.min(), log_p_odds.min()) > -np.inf:
            reward.append(earned - paid)
            continue
        usable, pays = log_p_odds > -np.inf, paid > -np.inf
        if (ruinous := usable & ~pays).any():
            reached = reached or flow.reach(finite(instance.log_p_odds))
            if (ruinous & reached[layer]).any():
                return -np.inf
        reward.append(np.where(usable, earned - np.where(pays, paid, 0.0), -np.inf))
    return instance.knowledge.support(theta) - greatest(instance, theta, reward, guess).total


def affordable(instance: Instance, log_prices: Field) -> Field:
    """Lower the prices that a solver proposes until no payout is worth more than it costs."""
    return each(
        lambda book, proposed: np.maximum(book.affordable(proposed), _LEAST_LOG_PRICE),
        instance.book,
        log_prices,
    )


def best_possible(law: Field, log_prices: Field) -> Iterator[Array]:
    """Yield log(p / r), for prices that are affordable."""
    for p, log_r in zip(law, log_prices, strict=True):
        yield np.log(np.maximum(p, _LEAST_CHANCE)) - log_r
