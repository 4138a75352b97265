"""What the sequences say about each direction of the weights.

A direction that changes no policy in any state that was visited is *unidentified*: a constant, or
shaping. One whose information has vanished on the way to the top *diverges*: the likelihood only
approaches its supremum along it, as when a feature never occurs.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.learn.likelihood import Likelihood
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import Spectrum

_NO_INFORMATION = 1e-11  # a scaled eigenvalue below this is rounding
_VANISHED = 1e-7  # information that counts for less than this share of one typical choice
_INVOLVED = 1e-3  # the least entry, against the largest, with which a weight is in a direction


class Identification(NamedTuple):
    """Directions as columns, in the features' scaled units."""

    unidentified: Array
    diverging: Array
    informed: Array

    @classmethod
    def of(
        cls, start: Likelihood, top: Likelihood, choices: int, *, penalised: bool
    ) -> "Identification":
        """Compare the information at the top with that at the start."""
        ever = start.information + top.information
        scale, values, vectors = Spectrum.of(ever, np.full(len(ever), choices))
        some = values > _NO_INFORMATION
        # A unit along any of these changes a typical choice's log odds by about one.
        typical = vectors[:, some] * np.sqrt(choices / values[some]) / scale[:, None]
        counts, rotation = np.linalg.eigh(typical.T @ top.information @ typical)
        vanished = (counts < _VANISHED) & (not penalised)
        directions = typical @ rotation
        unidentified = vectors[:, ~some] / scale[:, None]
        return cls(unidentified, directions[:, vanished], directions[:, ~vanished])

    def diverged(self, theta: Array) -> Array:
        """Give the part of some weights that lies along the diverging directions."""
        basis = np.hstack([self.diverging, self.unidentified, self.informed])
        return np.asarray(self.diverging @ np.linalg.solve(basis, theta)[: self.diverging.shape[1]])


def involved(directions: Array) -> Array:
    """Mark the weights that some of the directions move."""
    lengths = np.linalg.norm(np.linalg.qr(directions)[0], axis=1)
    return np.asarray(lengths > _INVOLVED * lengths.max(initial=0))


def simplest(directions: Array) -> list[Array]:
    """Give a basis of the same directions, each moving one weight that the others leave alone."""
    from scipy.linalg import qr  # slow to import, and most fits never need it

    if not directions.size:
        return []
    basis = np.linalg.qr(directions)[0]
    pivots = np.sort(qr(basis.T, pivoting=True, mode="r")[1][: basis.shape[1]])
    reduced = np.linalg.solve(basis[pivots].T, basis.T)
    return list(np.where(np.abs(reduced) > _INVOLVED, reduced, 0.0))
