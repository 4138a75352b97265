"""The candidate: Kelly's bets on a law that is fitted to earlier events.

    law ∝ (trust * model + (1 - trust) * implied) * e^(weights · features)

Nothing here needs to be right for the guarantee to hold. A poor candidate just proves no edge.
"""

from dataclasses import dataclass, replace

import numpy as np

from kelly_cvx.events.features import Offers
from kelly_cvx.events.staking import kellys_stakes
from kelly_cvx.numerics.arrays import TINY, Array

_MOST_STAKED = 0.5  # on one event, so that no early blunder can end the record
_PRIOR_SPREAD = 0.3  # of the log odds that a typical value of a feature adds
_PRIOR_TRUST_SPREAD = 1.0
_ODD = 10  # an event whose feature is over this many times the typical counts for less in the fit
_MOST_TRUST = 1 - 1e-6  # so that an outcome that the model rules out keeps a finite likelihood


@dataclass(frozen=True, eq=False)
class Candidate:
    """``most`` is the greatest total stake on one event."""

    trust: float
    weights: Array
    most: float = _MOST_STAKED

    @classmethod
    def fitted(cls, offers: Offers, results: Array) -> "Candidate":
        """Maximise the likelihood, shrunk towards the book's own probabilities."""
        from scipy.optimize import minimize  # slow to import, and most programs never need it

        values = offers.values - np.einsum("ep,epk->ek", offers.implied, offers.values)[:, None]
        spans = spans_of(offers)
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
        candidate = cls(float(best[0]), best[1:] / typical)
        # The record says nothing of a stake beyond those that it holds, such as a typo would give.
        return replace(candidate, most=float(candidate.stakes(offers).sum(axis=1).max(initial=0)))

    def law(self, offers: Offers) -> Array:
        """Give each event's law."""
        base = offers.implied + self.trust * (offers.model - offers.implied)
        tilt = np.where(base > 0, offers.values @ self.weights, -np.inf)
        law = base * np.exp(tilt - tilt.max(axis=1, keepdims=True))
        return np.asarray(law / law.sum(axis=1, keepdims=True))

    def stakes(self, offers: Offers) -> Array:
        """Give each event's stakes, were it the only one."""
        stakes = kellys_stakes(self.law(offers), offers)
        staked = np.maximum(stakes.sum(axis=1, keepdims=True), TINY)
        return np.asarray(stakes * np.minimum(self.most / staked, 1))


def spans_of(offers: Offers) -> Array:
    """Give how much each feature differs between the outcomes of each event."""
    offered = np.isfinite(offers.odds)[..., None]
    most = np.where(offered, offers.values, -np.inf).max(axis=1)
    return np.asarray(most - np.where(offered, offers.values, np.inf).min(axis=1))
