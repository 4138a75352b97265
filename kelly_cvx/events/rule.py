"""From a record to a staking rule.

1. A candidate stakes each past event from earlier ones only. Let r(x) be its net return.
2. The results bound Σ E[r] from below, by M. That holds at every count at once.
3. The paper's problem, with the events as signals and the one constraint Σ E[r] >= M, gives θ.

The best payout is then proportional to e^(θ r), in a new event as in a past one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.events import artefacts
from kelly_cvx.events.candidate import Candidate
from kelly_cvx.events.events import Events
from kelly_cvx.events.features import Features, Offers
from kelly_cvx.events.frames import VOID
from kelly_cvx.events.staking import kellys_stakes, net_returns, sizing_odds
from kelly_cvx.inputs.scalars import choice, fraction
from kelly_cvx.inputs.table import table
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.confidence import least_expected_total
from kelly_cvx.results.solution import Solution

GROWTH_BETWEEN_FITS = 1.1
_FIRST_FIT = 20  # events
_LEAST_STEP = 10  # events between fits of the candidate
_GREATEST_EXPONENT = 500.0


@dataclass(frozen=True, eq=False)
class Rule:
    """The candidate that all the past gives, and how far that past lets it be followed."""

    candidate: Candidate
    takes_arbitrages: bool
    earned: float
    """The candidate's Σ r over the past."""
    proved: float
    """M."""
    theta: float = 0.0
    guarantee: float = 0.0
    """The least expected log growth, in all, of staking the past events by this θ."""
    solution: Solution | None = None

    def stakes(self, offers: Offers) -> Array:
        """Give each event's stakes, were it the only one."""
        stakes = _allowed(self.candidate.stakes(offers), offers, self.takes_arbitrages)
        return _following(stakes, offers, self.theta)

    def plain_stakes(self, offers: Offers) -> Array:
        """Give Kelly's stakes on the model as it is or, with features, on the fitted law."""
        law = self.candidate.law(offers) if offers.values.shape[2] else offers.model
        return _allowed(kellys_stakes(law, offers), offers, self.takes_arbitrages)


def _allowed(stakes: Array, offers: Offers, takes_arbitrages: bool) -> Array:
    return np.asarray(stakes * (takes_arbitrages | ~offers.arbitrages)[:, None])


def _following(candidate: Array, offers: Offers, theta: float) -> Array:
    """Give the stakes that pay in proportion to e^(θ r), but never more than the candidate's."""
    odds = np.where(candidate > 0, sizing_odds(offers), 1.0)
    per_cash = np.expm1(np.minimum(theta * candidate * odds, _GREATEST_EXPONENT)) / odds
    return np.asarray(np.minimum(per_cash / (1 + per_cash.sum(axis=1, keepdims=True)), candidate))


class Record:
    """Past events, to any part of which a rule can be fitted."""

    def __init__(
        self, events: Events, features: Any, model: Any, confidence: float, arbitrages: str
    ) -> None:
        self.features, self.results = Features(events, features, model), events.results
        self.offers, self.confidence = self.features.past, fraction(confidence, "confidence")
        choice(arbitrages, "arbitrages", ("skip", "stake"))
        self._takes_arbitrages, settled = arbitrages == "stake", self.results != VOID
        artefacts.refuse_winners_column(
            events.outcomes, self.offers.implied[settled], self.results[settled]
        )

        # The order must owe nothing to the results, and rows may be sorted by them.
        groups, lots = events.compiled.groups, _lots(self.offers, self.results)
        self._times = groups.index if groups and (groups.dated or groups.numbered) else lots
        self._order = np.lexsort((lots, self._times))
        self._order = self._order[settled[self._order]]
        self._candidates: dict[int, Candidate] = {}

    def rule(self, known: Array | slice = slice(None)) -> Rule:
        """Fit a rule to some of the events."""
        order = self._order[np.isin(self._order, np.arange(len(self.results))[known])]
        offers, results = self.offers[order], self.results[order]
        stakes = _allowed(self._walk_forward(order), offers, self._takes_arbitrages)
        returns = net_returns(stakes, offers.odds)
        earned = returns[np.arange(len(order)), results]
        proved = least_expected_total(earned, 1 - self.confidence)
        evidence = self._candidate(order), self._takes_arbitrages, float(earned.sum()), proved
        if proved <= 0:  # which is what the candidate earns if it has no edge
            return Rule(*evidence)

        backed = np.flatnonzero(stakes.any(axis=1))
        offers, stakes, returns = offers[backed], stakes[backed], returns[backed]
        # Only what the candidate backs can be backed, so no arbitrage counts as a sure profit.
        odds = np.where((stakes > 0) | np.isinf(offers.odds), offers.odds, 1.0)
        market = Market(odds.shape[1], len(odds), odds=table(odds, "y x"), initial=1 / len(odds))
        mean_return = market.mean(table(returns, "y x"), name="the candidate's return")
        solution = solve(Problem(market, mean_return >= proved / len(odds)))
        theta = solution.multipliers[0]
        log_payouts = np.log1p(net_returns(_following(stakes, offers, theta), odds))
        guarantee = _guaranteed(
            np.where(odds < np.inf, log_payouts, np.inf), returns, proved, theta
        )
        return Rule(*evidence, theta, guarantee, solution) if guarantee > 0 else Rule(*evidence)

    def _walk_forward(self, order: Array) -> Array:
        """Give the candidate's stakes. When it is refitted depends on nothing that comes later."""
        stakes, times = np.zeros(self.offers.odds[order].shape), self._times[order]
        done = 0
        while done < len(order):
            due = max(int(done * GROWTH_BETWEEN_FITS), done + _LEAST_STEP, _FIRST_FIT)
            until = int(np.searchsorted(times, times[min(due, len(order)) - 1], side="right"))
            if done:
                coming = self.offers[order[done:until]]
                stakes[done:until] = self._candidate(order[:done]).stakes(coming)
            done = until
        return stakes

    def _candidate(self, events: Array) -> Candidate:
        if (key := hash(events.tobytes())) not in self._candidates:
            self._candidates[key] = Candidate.fitted(self.offers[events], self.results[events])
        return self._candidates[key]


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
    places = np.dstack([offers.odds, offers.model.round(9), won, offers.values.round(9)])
    by_place = pd.util.hash_pandas_object(pd.DataFrame(places.reshape(won.size, -1)), index=False)
    hashes = pd.Series(
        (by_place.to_numpy().reshape(won.shape) * (offers.odds < np.inf)).sum(axis=1)
    )
    numbered = pd.DataFrame({"event": hashes, "repeat": hashes.groupby(hashes).cumcount()})
    return np.asarray(pd.util.hash_pandas_object(numbered, index=False))
