"""From a record to a staking rule.

1. A candidate stakes each past group of events from earlier groups only. Let r be an event's net
   return, and R the sum of r over a group.
2. The groups' results bound Σ E[R] = Σ E[r] from below, by M. That holds at every count at once,
   and under any dependence within a group.
3. The paper's problem, with the events as signals and the one constraint Σ E[r] >= M, gives θ.

The candidate divides the stakes that an event would get alone by some D >= 1, for the overlap in
its group. So that event counts as 1 / D of a signal, with the return D r. Its best payout is then
proportional to e^(θ D r), in a new event as in a past one, and those stakes too are divided by D.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.events.candidate import Candidate
from kelly_cvx.events.events import Events
from kelly_cvx.events.features import Features
from kelly_cvx.events.frames import VOID
from kelly_cvx.events.offers import Offers
from kelly_cvx.events.staking import kellys_stakes, net_returns, sizing_odds
from kelly_cvx.inputs.scalars import choice, fraction
from kelly_cvx.inputs.table import table
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.confidence import least_expected_total
from kelly_cvx.results.solution import Solution

GROWTH_BETWEEN_FITS = 1.1
_FIRST_FIT = 20  # events
_LEAST_STEP = 10  # events between fits of the candidate
_GREATEST_EXPONENT = 500.0
_SIZES_A_DOUBLING = 100


@dataclass(frozen=True, eq=False)
class Rule:
    """The candidate that all the past gives, and how far that past lets it be followed."""

    candidate: Candidate
    earned: float
    """The candidate's Σ r over the past."""
    proved: float
    """M."""
    theta: float = 0.0
    guarantee: float = 0.0
    """The least expected log growth, in all, of staking the past events by this θ."""
    solution: Solution | None = None

    def stakes(self, offers: Offers, groups: Array, slates: Array) -> Array:
        """Give each event's stakes, in some numbered groups and slates of events."""
        alone, divisors = self.candidate.stakes(offers, groups, slates)
        return np.asarray(_following(alone, offers, self.theta) / divisors)

    def plain_stakes(self, offers: Offers) -> Array:
        """Give Kelly's stakes on the model as it is or, with features, on the fitted law."""
        law = self.candidate.law(offers) if offers.values.shape[2] else offers.model
        return kellys_stakes(law, offers)


def _following(candidate: Array, offers: Offers, theta: float) -> Array:
    """Give the stakes that pay in proportion to e^(θ return), held to the candidate's."""
    odds = np.where(candidate > 0, sizing_odds(offers), 1.0)
    per_cash = np.expm1(np.minimum(theta * candidate * odds, _GREATEST_EXPONENT)) / odds
    stakes = per_cash / (1 + per_cash.sum(axis=1, keepdims=True))
    return np.asarray(np.minimum(stakes, candidate))


class Record:
    """Past events, to the first groups of which a rule can be fitted."""

    def __init__(
        self, events: Events, features: Any, model: Any, confidence: float, arbitrages: str
    ) -> None:
        choice(arbitrages, "arbitrages", ("skip", "stake"))
        self.features = Features(events, features, model, takes_arbitrages=arbitrages == "stake")
        self.offers, self.results = self.features.past, events.results
        self.confidence = fraction(confidence, "confidence")

        # The order must owe nothing to the results, and rows may be sorted by them.
        groups, lots = events.compiled.groups, _lots(self.offers, self.results)
        self.groups = groups.numbers if groups else np.unique(lots, return_inverse=True)[1]
        """Each event's group, numbered in the order of the walk."""
        self.order = np.lexsort((lots, self.groups))
        self._candidates: dict[int, Candidate] = {}

    def rule(self, count: int) -> Rule:
        """Fit a rule to so many events, which must be the whole of the first groups."""
        order = self.order[:count]
        offers, results = self.offers[order], self.results[order]
        stakes, divisors = self.walk_forward(count)
        stakes[results == VOID] = 0  # refunded
        returns = net_returns(stakes, offers.odds)
        by_group = np.bincount(self.groups[order], (returns / divisors)[np.arange(count), results])
        proved = least_expected_total(by_group, 1 - self.confidence)
        evidence = self._candidate(count), float(by_group.sum()), proved
        if proved <= 0:  # which is what the candidate earns if it has no edge
            return Rule(*evidence)

        backed = np.flatnonzero(stakes.any(axis=1))
        offers, stakes, returns = offers[backed], stakes[backed], returns[backed]
        # Only what the candidate backs can be backed, so no arbitrage counts as a sure profit.
        odds = np.where((stakes > 0) | np.isinf(offers.odds), offers.odds, 1.0)
        shares = 1 / divisors[backed]
        initial = table(shares[:, 0] / shares.sum(), "y")
        market = Market(odds.shape[1], len(odds), odds=table(odds, "y x"), initial=initial)
        mean_return = market.mean(table(returns, "y x"), name="the candidate's return")
        solution = solve(Problem(market, mean_return >= proved / shares.sum()))
        theta = solution.multipliers[0]
        # A stake divided by D earns at least its log payout divided by D, since log is concave.
        log_payouts = np.log1p(net_returns(_following(stakes, offers, theta), odds))
        log_payouts = np.where(odds < np.inf, shares * log_payouts, np.inf)
        guarantee = _guaranteed(log_payouts, shares * returns, proved, theta)
        return Rule(*evidence, theta, guarantee, solution) if guarantee > 0 else Rule(*evidence)

    def walk_forward(self, count: int) -> tuple[Array, Array]:
        """Give the candidate's stakes alone, and their divisors. No refit sees what comes later."""
        order = self.order[:count]
        groups, settled = self.groups[order], np.cumsum(self.results[order] != VOID)
        stakes, divisors = np.zeros(self.offers.odds[order].shape), np.ones((count, 1))
        done, due = 0, _FIRST_FIT
        while done < count:
            last = min(int(np.searchsorted(settled, due)), count - 1)
            coming = slice(done, int(np.searchsorted(groups, groups[last], side="right")))
            if done:
                offers, own = self.offers[order[coming]], groups[coming] - groups[done]
                stakes[coming], divisors[coming] = self._candidate(done).stakes(offers, own, own)
            done, known = coming.stop, settled[coming.stop - 1]
            due = max(int(known * GROWTH_BETWEEN_FITS), known + _LEAST_STEP)
        return stakes, divisors

    def _candidate(self, count: int) -> Candidate:
        if count not in self._candidates:
            past = self.order[:count][self.results[self.order[:count]] != VOID]
            fitted = Candidate.fitted(self.offers[past], self.results[past], self.groups[past])
            self._candidates[count] = fitted
        return self._candidates[count]


def _guaranteed(log_payouts: Array, returns: Array, proved: float, theta: float) -> float:
    """Give the certificate's lower bound for the stakes as they are really placed.

    Where they are held to the candidate's, a multiplier below θ gives a better one.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and most programs never need it

    def loss(multiplier: float) -> float:
        return -multiplier * proved - float((log_payouts - multiplier * returns).min(axis=1).sum())

    return -min(loss(theta), float(minimize_scalar(loss, bounds=(0, theta)).fun))


def _lots(offers: Offers, results: Array) -> Array:
    """Draw a lot for each event from a hash of it, so that neither order nor later rows matter."""
    import pandas as pd

    won = np.arange(offers.odds.shape[1]) == results[:, None]
    # Features enter by their rough size, which the rounding in an added constant does not change.
    sizes = np.rint(_SIZES_A_DOUBLING * np.log2(offers.excesses + TINY))
    places = np.dstack([offers.odds, offers.model.round(9), won, sizes])
    by_place = pd.util.hash_pandas_object(pd.DataFrame(places.reshape(won.size, -1)), index=False)
    hashes = pd.Series(
        (by_place.to_numpy().reshape(won.shape) * (offers.odds < np.inf)).sum(axis=1)
    )
    # Events with one hash are numbered in the order of their exact features, and not of their rows.
    of_winner = (offers.excesses * won[..., None]).sum(axis=1)
    hashes = hashes.iloc[np.lexsort([*offers.excesses.sum(axis=1).T, *of_winner.T, hashes])]
    numbered = pd.DataFrame({"event": hashes, "repeat": hashes.groupby(hashes).cumcount()})
    return np.asarray(pd.util.hash_pandas_object(numbered.sort_index(), index=False))
