"""What is known of events before their results: prices, features, and the user's model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.books.odds import FAIR
from kelly_cvx.events.odds import in_proportion
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Offers:
    """Events, in arrays of shape (events, places). ``values`` has a last axis of features."""

    odds: Array
    values: Array
    model: Array
    takes_arbitrages: bool

    def __getitem__(self, events: Array | slice) -> "Offers":
        return Offers(
            self.odds[events], self.values[events], self.model[events], self.takes_arbitrages
        )

    @cached_property
    def overround(self) -> Array:
        """Each event's sum of 1/odds, as a column."""
        return np.asarray((1 / self.odds).sum(axis=1, keepdims=True))

    @cached_property
    def implied(self) -> Array:
        """The probabilities that the odds imply, with the margin removed in proportion."""
        return in_proportion(self.odds)

    @cached_property
    def excesses(self) -> Array:
        """Each feature less its least value in the event. Nothing else about it can matter."""
        offered = np.isfinite(self.odds)[..., None]
        least = self.values.min(axis=1, keepdims=True, where=offered, initial=np.inf)
        return np.where(offered, self.values - least, 0.0)

    @property
    def arbitrages(self) -> Array:
        """Mark the events whose prices promise a sure profit."""
        return np.asarray(self.overround[:, 0] < 1 - FAIR)

    @property
    def skipped(self) -> Array:
        """Mark the events that get no stake, whatever their law."""
        return self.arbitrages & (not self.takes_arbitrages)
