"""The candidate: Kelly's bets on a law that is fitted to earlier events.

    law ∝ (trust * model + (1 - trust) * implied) * e^(weights · features)

Events of one group may share their luck, as nine lines on one match do. The *design effect* is the
variance of a group's total return over the sum of its events' variances: one if they are
independent, and nine for nine copies of one bet. Dividing the stakes by it undoes the overlap.
In a group of k bets with the correlation ρ it is 1 + (k - 1) ρ (Kish, 1965).

Nothing here needs to be right for the guarantee to hold. A poor candidate just proves no edge.
"""

from dataclasses import dataclass, replace

import numpy as np

from kelly_cvx.events.offers import Offers
from kelly_cvx.events.staking import kellys_stakes, net_returns
from kelly_cvx.numerics.arrays import TINY, Array

_MOST_STAKED = 0.5  # on one event, so that no early blunder can end the record
_MOST_IN_A_GROUP = 0.9  # the bound needs a group to keep something even if every bet in it loses
_PRIOR_SPREAD = 0.3  # of the log odds that a typical value of a feature adds
_PRIOR_TRUST_SPREAD = 1.0
_PRIOR_PAIRS = 10  # of bets that are copies, so that independence has to be shown
_ODD = 10  # an event whose feature is over this many times the typical counts for less in the fit
_MOST_TRUST = 1 - 1e-6  # so that an outcome that the model rules out keeps a finite likelihood


@dataclass(frozen=True, eq=False)
class Candidate:
    """A law and how to stake it. Its ``groups`` are numbers, one for each event."""

    trust: float
    weights: Array
    most: float = _MOST_STAKED
    """The greatest total stake on one event."""
    design_effect: float = 1.0
    correlation: float = 1.0
    """Between two bets of one group."""

    @classmethod
    def fitted(cls, offers: Offers, results: Array, groups: Array) -> "Candidate":
        """Maximise the likelihood, shrunk towards the book's own probabilities."""
        from scipy.optimize import minimize  # slow to import, and most programs never need it

        values = offers.excesses - np.einsum("ep,epk->ek", offers.implied, offers.excesses)[:, None]
        spans = offers.excesses.max(axis=1)
        typical = np.array([np.median(own[own > 0]) if own.any() else np.inf for own in spans.T])
        counts = 1 / np.maximum((spans / typical).max(axis=1, initial=0) / _ODD, 1)
        # Places lead, since NumPy sums fastest over them so.
        values = np.ascontiguousarray((values / typical).transpose(1, 0, 2))
        implied, beyond = offers.implied.T.copy(), (offers.model - offers.implied).T.copy()
        won = results, np.arange(len(results))
        observed = counts @ values[won]
        spreads = np.append(_PRIOR_TRUST_SPREAD, np.full(len(typical), _PRIOR_SPREAD))

        def loss(parameters: Array) -> tuple[float, Array]:
            base, tilt = implied + parameters[0] * beyond, values @ parameters[1:]
            top = tilt.max(axis=0)
            tilted = np.exp(tilt - top)
            total = (base * tilted).sum(axis=0) + TINY
            likelihood = counts @ (np.log(base[won] / total) - top) + observed @ parameters[1:]
            tilted *= counts / total
            of_trust = counts @ (beyond[won] / base[won]) - np.vdot(beyond, tilted)
            slope = np.append(of_trust, observed - np.tensordot(base * tilted, values, 2))
            shrinkage = parameters / spreads**2
            return parameters @ shrinkage / 2 - likelihood, shrinkage - slope

        bounds = [(0, _MOST_TRUST), *[(None, None)] * len(typical)]
        best = minimize(loss, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(best[0]), best[1:] / typical).calibrated(offers, results, groups)

    def calibrated(self, offers: Offers, results: Array, groups: Array) -> "Candidate":
        """Measure the stakes that it would have placed in the past, and how they moved together."""
        stakes = self._alone(offers)
        returns, staked = net_returns(stakes, offers.odds), stakes.sum(axis=1)
        earned = returns[np.arange(len(results)), results]
        surprises = earned - (self.law(offers) * returns).sum(axis=1)
        squares, backed = surprises**2 + TINY, np.bincount(groups, staked > 0)[groups]
        products = np.square(np.bincount(groups, surprises)).sum() - squares.sum()
        prior = _PRIOR_PAIRS * squares.sum() / max(np.count_nonzero(staked), 1) + TINY
        if_copies = squares @ np.maximum(backed - 1, 0)
        return replace(
            self,
            most=float(staked.max(initial=0)),  # a typo might else give a stake beyond any seen
            design_effect=1 + max(float(products / (squares.sum() + TINY)), 0.0),
            correlation=float(np.clip((products + prior) / (if_copies + prior), 0, 1)),
        )

    def law(self, offers: Offers) -> Array:
        """Give each event's law."""
        base = offers.implied + self.trust * (offers.model - offers.implied)
        tilt = np.where(base > 0, offers.excesses @ self.weights, -np.inf)
        law = base * np.exp(tilt - tilt.max(axis=1, keepdims=True))
        return np.asarray(law / law.sum(axis=1, keepdims=True))

    def stakes(self, offers: Offers, groups: Array, slates: Array) -> tuple[Array, Array]:
        """Give each event's stakes were it alone and, as a column, what must divide them.

        The events of one *slate* are staked at once. In the past, each group was a slate.
        """
        alone = self._alone(offers)
        backed = np.bincount(groups, alone.any(axis=1))[groups]
        # A small group may be one match with all its lines, so it gets the record's effect too.
        design_effect = np.maximum(1 + (backed - 1) * self.correlation, self.design_effect)
        in_slate = np.bincount(slates, alone.sum(axis=1) / design_effect)[slates]
        return alone, (design_effect * np.maximum(in_slate / _MOST_IN_A_GROUP, 1))[:, None]

    def _alone(self, offers: Offers) -> Array:
        stakes = kellys_stakes(self.law(offers), offers)
        totals = np.maximum(stakes.sum(axis=1, keepdims=True), TINY)
        return np.asarray(stakes * np.minimum(self.most / totals, 1))
