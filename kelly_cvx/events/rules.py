"""Staking rules fitted to past events.

The events are the signals of a one-round problem, each as likely as the others. Its multipliers
tilt any new event's implied probabilities, and so price events that were never seen.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.events.features import EventFeatures, Offers
from kelly_cvx.inputs.table import table
from kelly_cvx.methods.solve import solve
from kelly_cvx.methods.worst import worst_case
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.numerics.confidence import fixed_count
from kelly_cvx.numerics.softmax import softmax
from kelly_cvx.results.solution import Solution

_MARGIN_QUANTILES = (0.5, 0.9, 1.0)
_LEAST_OVERROUND = 1 + 1e-4  # a fair book is given a sliver of margin, so that stakes are least


class Evidence(NamedTuple):
    """Each feature's mean over the events: as it happened, as priced, and its interval."""

    observed: Array
    implied: Array
    lower: Array
    upper: Array
    span: Array
    """The most that each feature differed between the outcomes of one event."""

    def within_span(self, offers: Offers, values: Array) -> Array:
        """Cap features at the span that was seen, since nothing is known of a tilt beyond it."""
        least = np.where(np.isfinite(offers.odds)[..., None], values, np.inf).min(
            axis=1, keepdims=True
        )
        return np.asarray(np.clip(values - least, 0, self.span))


def weigh(offers: Offers, values: Array, results: Array, confidence: float) -> Evidence:
    """Bound every feature's expected mean, jointly.

    Only events in which a feature tells outcomes apart carry information about it, so a rare
    feature is judged by its own small count.
    """
    offered = np.isfinite(offers.odds).T[..., None]
    by_place, events = values.transpose(1, 0, 2), len(results)
    least = np.where(offered, by_place, np.inf).min(axis=0)
    spans = np.where(offered, by_place, -np.inf).max(axis=0) - least
    happened, span, count = (
        values[np.arange(events), results],
        spans.max(axis=0),
        (spans > 0).sum(axis=0),
    )
    total = (happened - least).sum(axis=0) / np.where(span > 0, span, 1)
    low, high = fixed_count(total, count, (1 - confidence) / len(span))
    lower, upper = (least.mean(axis=0) + end * count * span / events for end in (low, high))
    return Evidence(
        happened.mean(axis=0), np.tensordot(offers.implied, values, 2) / events, lower, upper, span
    )


def _problem(offers: Offers, values: Array, lower: Array, upper: Array) -> Problem:
    events, places = offers.odds.shape
    market = Market(places, events, odds=table(offers.odds, "y x"), initial=1 / events)
    return Problem(
        market, market.mean(table(values, "y x k"), name="features").between(lower, upper)
    )


def _kelly(law: Array, offers: Offers, least_overround: float) -> Array:
    """Give Kelly's stakes, taking no book to be better than the given margin."""
    odds = offers.at_overround(np.maximum(offers.overround, least_overround)).odds
    return np.asarray(OddsWithCash(-np.log(odds).T).kelly(law.T).stakes.T)


@dataclass(frozen=True, eq=False)
class Robust:
    """The best worst-case bets at one margin, carried over to other margins.

    The fit tilts 1/odds, so on a worse book it would count the extra margin as probability. So a
    new event is first restated at the fitted margin, which gives its worst-case law. Kelly's rule
    then stakes that law at the prices offered, or at the fitted ones if those are better.

    The adversary can send the wins to the events with the worst prices, so fitting at a wide
    margin may guarantee more than fitting at the typical one. A few are tried.
    """

    features: EventFeatures
    evidence: Evidence
    overround: float
    solution: Solution
    theta: Array
    guarantee: float
    """The worst-case growth an event of this very rule, at the prices of the fitted events."""

    @classmethod
    def fitted(
        cls, features: EventFeatures, events: Array | slice, results: Array, confidence: float
    ) -> "Robust":
        """Fit to some of the events that the features were read from."""
        offers, values = features.offers[events], features.values[events]
        evidence = weigh(offers, values, results, confidence)
        overrounds = np.maximum(np.quantile(offers.overround, _MARGIN_QUANTILES), _LEAST_OVERROUND)
        rules = [cls._at(features, offers, values, evidence, float(overrounds[0]))]
        for overround in overrounds[1:]:
            # A wider margin has no edge if a narrower one has none.
            if rules[-1].theta.any() and overround > rules[-1].overround + 1e-12:
                rules.append(cls._at(features, offers, values, evidence, float(overround)))
        return max(rules, key=lambda rule: rule.guarantee if rule.theta.any() else -np.inf)

    @classmethod
    def _at(
        cls,
        features: EventFeatures,
        offers: Offers,
        values: Array,
        evidence: Evidence,
        overround: float,
    ) -> "Robust":
        solution = solve(
            _problem(offers.at_overround(overround), values, evidence.lower, evidence.upper)
        )
        if solution.growth <= 1e-12:
            return cls(features, evidence, overround, solution, np.zeros(values.shape[2]), 0.0)
        rule = cls(
            features, evidence, overround, solution, solution.multipliers[0], solution.growth
        )
        if np.abs(offers.overround - overround).max() <= 1e-12:
            return rule
        honest = offers.at_overround(np.maximum(offers.overround, 1.0))  # stale prices earn nothing
        real = _problem(honest, values, evidence.lower, evidence.upper)
        worst = worst_case(real, table(rule.stakes(offers, values), "y x"), tol=1e-7)
        return replace(rule, guarantee=worst.growth)

    def law(self, offers: Offers, values: Array) -> Array:
        """Give each event's worst-case law."""
        restated = offers.at_overround(self.overround)
        values = self.evidence.within_span(offers, self.features.evaluate(restated, values))
        log_p_odds, tilt = -np.log(restated.odds).T, (values @ self.theta).T
        return OddsWithCash(log_p_odds).backup(tilt, 0.0)[1].law.T

    def stakes(self, offers: Offers, values: Array) -> Array:
        """Give each event's stakes: none at all unless the guarantee is positive."""
        if self.guarantee <= 0:
            return np.zeros(offers.odds.shape)
        return _kelly(self.law(offers, values), offers, self.overround)


@dataclass(frozen=True, eq=False)
class PlugIn:
    """Kelly's bets, taking the observed means for the truth."""

    evidence: Evidence
    theta: Array

    @classmethod
    def fitted(cls, offers: Offers, values: Array, evidence: Evidence) -> "PlugIn":
        """Match the means, with one imaginary event at the book's own probabilities added.

        Without it, a feature that has not yet failed would stake everything.
        """
        target = evidence.observed + (evidence.implied - evidence.observed) / (len(values) + 1)
        solution = solve(_problem(offers.at_overround(1.0), values, target, target))
        return cls(evidence, np.nan_to_num(solution.multipliers[0], posinf=0.0, neginf=0.0))

    def stakes(self, offers: Offers, values: Array) -> Array:
        """Give each event's stakes."""
        tilt = self.evidence.within_span(offers, values) @ self.theta
        law = softmax((log(offers.implied) + tilt).T)[1].T
        return _kelly(law, offers, 1 + 1e-9)
