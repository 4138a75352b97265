"""Bound the best guaranteed growth from both sides.

Below: for any bets and any θ, every law that meets the constraints has

    E[Σ log payout] >= σ(θ) + min over all laws of E[Σ log payout - θ·f],

and that minimum is one hard pass. Above: under a law p that meets the constraints, no bets grow
faster than E[Σ log(p / r)], for any prices r at which no asset is worth more than it costs.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from kelly_cvx.audit.extremes import greatest
from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Mass, each
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.solution import Certificate


def guaranteed(
    instance: Instance, log_payouts: Iterable[Array], theta: Array, guess: Field | None = None
) -> float:
    """Give a lower bound on the growth of some bets under every law that meets the constraints."""
    flow, reward, reached = instance.flow, [], None
    fields = zip(instance.features.reward(flow, theta), log_payouts, instance.log_q, strict=True)
    for layer, (earned, paid, log_q) in enumerate(fields):
        if min(paid.min(), log_q.min()) > -np.inf:
            reward.append(earned - paid)
            continue
        usable, pays = log_q > -np.inf, paid > -np.inf
        if (usable > pays).any():
            reached = reached or flow.reach(each(np.isfinite, instance.log_q))
            if ((usable > pays) & reached[layer]).any():
                return -np.inf
        reward.append(np.where(usable, earned - np.where(pays, paid, 0.0), -np.inf))
    return instance.region.support(theta) - greatest(flow, reward, guess=guess).total


def affordable(instance: Instance, log_prices: Field | None = None) -> Field:
    """Lower some log prices, by default the odds' own, until no asset is worth over its cost."""
    flow, market = instance.flow, instance.flow.market

    def lowered(log_r: Array, book: Array) -> Array:
        if market._payoffs is None:
            log_r = np.minimum(log_r, book)
        worth = np.exp(log_r).sum(axis=0) if market.cash else 1.0
        if market._payoffs is not None:
            worth = np.maximum(worth, np.einsum("xs,xsa->sa", np.exp(log_r), book).max(axis=1))
        # The floor stands in for minus infinity, where the law has no mass.
        return np.asarray(np.maximum(log_r - np.log(np.maximum(worth, 1.0)), -1e300))

    book = flow.log_q if market._payoffs is None else flow.payoffs
    return each(lowered, log_prices or instance.log_q, book)


def best_possible(law: Field, log_prices: Field) -> Iterator[Array]:
    """Yield log(p / r), for prices that are affordable."""
    for p, log_r in zip(law, log_prices, strict=True):
        yield np.log(np.maximum(p, 1e-320)) - log_r


def certify(
    instance: Instance,
    log_payouts: Iterable[Array],
    theta: Array,
    mass: Mass,
    ceiling: Iterable[Array],
) -> Certificate:
    """Bound the growth below by the bets, and above by a law's expectation of ``ceiling``."""
    flow, features = instance.flow, instance.features
    lower = guaranteed(instance, log_payouts, theta, mass.law)
    upper = flow.expectation(mass, ceiling)
    moments, _ = features.measure(flow, mass)
    miss = np.abs(moments - instance.region.nearest(moments))
    gap = abs(upper - lower) + float(np.abs(theta) @ miss)
    residual = float((miss / features.norm).max(initial=0))
    return Certificate(lower, max(upper, lower), gap, residual)


def shortfall(instance: Instance, certificate: Certificate) -> float:
    """Give the least tolerance that a certificate meets: per round, and relative above 1 nat."""
    weight = max(instance.flow.market._weight, abs(certificate.upper))
    worst = np.max([certificate.gap / weight, certificate.residual])
    return float(worst) if np.isfinite(worst) else np.inf
