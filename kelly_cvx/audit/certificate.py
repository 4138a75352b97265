"""Bound the best guaranteed growth from both sides.

Below: for any bets and any θ, every law that meets the constraints has

    E[Σ log payout] >= σ(θ) + min over all laws of E[Σ log payout - θ·f],

and that minimum is one hard pass, or a soft one where θ charges a deviation from a model.

Above: under a law p that meets the constraints, no bets grow faster than E[Σ log(p / r)], for any
prices r at which no asset is worth more than it costs.

Both bounds are then moved outwards by the allowances of ``allowance.py``.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kelly_cvx.audit import allowance
from kelly_cvx.audit.allowed import require_law
from kelly_cvx.audit.extremes import greatest
from kelly_cvx.audit.miss import Miss
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.flow.steering import Steered
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_LEAST_CHANCE = 1e-320  # stands for a chance of zero, whose cell then weighs nothing
_LEAST_LOG_PRICE = -1e300  # likewise for a price of zero
_SOLVERS_TOL = 1e-10  # per round: ten times what a conic solver is asked for, which it often misses


@dataclass(frozen=True)
class Certificate:
    """Bounds on the best guaranteed growth, recomputed from the bets and the adversary.

    They are in nats over the whole horizon, or per round for a long-run rate. Both are rounded
    outwards. For bounds that do not rest on floating point, see :func:`prove`.

    Attributes
    ----------
    lower : float
        The bets grow at least this much under every law that meets the constraints. Where all
        wealth can be kept safe, rounding never takes it below zero.
    upper : float
        No bets can guarantee more. It is their best growth under the adversary's law, plus that
        law's miss of each constraint times its multiplier.
    gap : float
        At least the distance between the two.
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


class Guarantee(NamedTuple):
    """The lower bound before any allowance, and what was seen on the way to it."""

    value: float
    sweep: Sweep | None = None
    least_log_payout: float = -np.inf


def certify(
    instance: Instance,
    log_payouts: Iterable[Array],
    theta: Array,
    mass: Mass,
    ceiling: Iterable[Array],
    *,
    overspent: float = 0.0,
    safe: bool = False,
) -> Certificate:
    """Bound the growth below by the bets, and above by a law's expectation of ``ceiling``.

    The mass must be ``checked``. ``overspent`` is the most that a round's bets exceed any limit by,
    and ``safe`` says that the best bets are known to lose nothing.
    """
    flow = instance.flow
    require_law(mass.law, flow.log_p_odds)
    log_payouts, ceiling = list(log_payouts), list(ceiling)
    guarantee = guaranteed(instance, log_payouts, theta, mass)
    under_law = flow.expectation(mass, ceiling)
    moments, magnitudes = instance.features.measure(flow, mass)
    miss = Miss.of(instance, moments)

    at_stake = allowance.rounds_at_stake(flow, mass, log_payouts, ceiling)
    rounding = allowance.for_rounding(instance, theta, at_stake, magnitudes, under_law)
    misplaced = allowance.for_mass(instance, theta, mass, ceiling)
    below = rounding + overspent * at_stake + allowance.for_faces(instance, theta)
    if flow.initial_error:  # the backward pass is weighed by a mass too
        below += misplaced
    if guarantee.sweep is not None:
        below += allowance.for_values(instance, guarantee.sweep, mass)
    rounds = allowance.expected_rounds(instance, mass)
    loses_nothing = guarantee.least_log_payout * rounds + rounding >= 0
    if loses_nothing or (safe and guarantee.value + rounding >= 0):
        lower = max(guarantee.value - below, 0.0)
    else:
        lower = guarantee.value - below

    # To first order, meeting the constraints exactly would add θ·miss. Its size again allows for
    # the error in θ.
    above = rounding + misplaced
    upper = under_law + above + float(theta @ miss.rows) + miss.worth(theta)
    gap = max(abs(under_law - guarantee.value) + miss.worth(theta) + below + above, upper - lower)
    moves = mass.law.moves if isinstance(mass.law, Steered) else []
    residual = miss.residual / max(rounds / instance.weight, 1)  # an episode may have many rounds
    residual = max([residual + mass.error, *(move.bounds.miss(move.chances) for move in moves)])
    return Certificate(*map(float, (lower, max(upper, lower), gap, residual)))


def from_solver(
    lower: float, upper: float, residual: float, weight: float, *, lower_too: bool = False
) -> Certificate:
    """Certify by an upper bound that rests on a conic solver, and perhaps a lower one too.

    Such a bound is moved outwards by the solver's tolerance, and by any amount that the two cross.
    """
    doubt = _SOLVERS_TOL * max(weight, abs(upper)) + max(lower - upper, 0.0)
    lower, upper = lower - doubt * lower_too, max(upper, lower) + doubt
    return Certificate(lower, upper, upper - lower, residual)


def audit_worst_case(instance: Instance, log_payouts: Field, theta: Array, mass: Mass) -> Audited:
    """Bound the worst case of some payouts: above, it is their growth under an allowed law."""
    mass = instance.flow.checked(mass)
    return Audited(instance, theta, mass, certify(instance, log_payouts, theta, mass, log_payouts))


def guaranteed(
    instance: Instance, log_payouts: Iterable[Array], theta: Array, near: Mass | None = None
) -> Guarantee:
    """Give a lower bound on the growth of some bets under every law that meets the constraints."""
    flow, reward, reached, least = instance.flow, [], None, np.inf
    fields = zip(
        instance.features.reward(flow, theta), log_payouts, instance.log_p_odds, strict=True
    )
    for layer, (earned, paid, log_p_odds) in enumerate(fields):
        if min(least_here := paid.min(), log_p_odds.min()) > -np.inf:
            reward.append(earned - paid)
            least = min(least, least_here)
            continue
        usable, pays = log_p_odds > -np.inf, paid > -np.inf
        if (ruinous := usable & ~pays).any():
            reached = reached or flow.reach(finite(instance.log_p_odds))
            if (ruinous & reached[layer]).any():
                return Guarantee(-np.inf)
        reward.append(np.where(usable, earned - np.where(pays, paid, 0.0), -np.inf))
        least = min(least, paid.min(where=usable & pays, initial=np.inf))
    sweep = greatest(instance, theta, reward, near)
    return Guarantee(instance.knowledge.support(theta) - sweep.total, sweep, float(least))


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
