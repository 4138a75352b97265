"""Simultaneous bets on independent events."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.audit.certificate import Certificate
from kelly_cvx.books.limits import Limits, described
from kelly_cvx.books.simultaneous import simultaneous
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.labelled import Labelled, floats, refuse_nested_labels
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import require
from kelly_cvx.numerics.arrays import Array, read_only

MAX_STAKES = 3000


@dataclass(frozen=True, eq=False, repr=False)
class Slate(Printable):
    """Stakes on several events at once, made by :func:`slate`.

    Attributes
    ----------
    stakes : numpy.ndarray
        Fractions of wealth, in the shape and the order of ``probabilities``.
    cash : float
        The fraction held back.
    growth : float
        The expected log growth, in nats.
    certificate : Certificate
        Bounds on the best growth of any allowed stakes, of which these earn the lower.
    events, outcomes : tuple
        The labels of the rows and the columns.
    binding : dict
        The limits that the stakes reach, as for a :class:`Bet`. A stake is (event, outcome).
    """

    stakes: Array
    cash: float
    growth: float
    certificate: Certificate
    events: tuple[Any, ...]
    outcomes: tuple[Any, ...]
    binding: dict[str, tuple[Any, ...]]

    def _summary(self) -> Summary:
        facts = [("growth", f"{self.growth + 0.0:.6g} nats"), ("cash", self.cash)]
        facts += [("binds", described(self.binding))] * bool(self.binding)
        stakes = self.stakes.reshape(len(self.events), -1)
        rows = ((self.events[i], self.outcomes[x], stakes[i, x]) for i, x in np.argwhere(stakes))
        return Summary("Slate", facts, ("event", "on", "stake"), rows)


def slate(
    probabilities: Any,
    odds: Any,
    *,
    max_stake: Any = None,
    min_stake: Any = None,
    leverage: float = 1.0,
) -> Slate:
    """Give the growth-optimal stakes on independent events that are all bet on at once.

    The answer is exact: nothing is sampled, and the joint outcomes are never listed.

    Parameters
    ----------
    probabilities : array_like or DataFrame
        A row for each event, which sums to one over its outcomes. Rows may differ in length, or be
        padded with NaN. A single column is the chance of one bet on each event.
    odds : array_like or DataFrame
        Decimal odds in the same shape, or one row or number for all. Give 1 for an outcome that
        cannot be backed. Up to 3,000 can.
    max_stake, min_stake, leverage : optional
        Limits on the stakes, as for :class:`Market`. The first two are given as the odds are.

    Examples
    --------
    >>> kc.slate([[0.6, 0.4], [0.6, 0.4]], 2).stakes.round(6)
    array([[0.192308, 0.      ],
           [0.192308, 0.      ]])
    """
    given = Labelled.read(_padded(probabilities, "probabilities"), "probabilities")
    shape = given.array.shape
    if len(shape) not in (1, 2) or not given.array.size:
        raise ModelError(f"probabilities has shape {shape}: give a row for each event")
    labels = [Labels(keys, "probabilities") for keys in given.keys or shape]

    def alongside(value: Any, argument: str, missing: float | None = None) -> Array:
        read = Labelled.read(_padded(value, argument), argument)
        array = read.along(labels[-read.array.ndim :], argument, missing)
        if array.shape not in ((), shape[-1:], shape):
            raise ModelError(f"{argument} has shape {array.shape}, but probabilities has {shape}")
        return np.broadcast_to(array, shape)

    chances, prices = given.array, alongside(odds, "odds")
    absent = np.isnan(chances) & (np.isnan(prices) | np.isscalar(odds))
    absent |= (chances == 0) & ~np.isfinite(prices)
    rule = "it must lie in [0, 1]"
    require(absent | ((chances >= 0) & (chances <= 1)), chances, "probabilities", rule)
    rule = "every outcome needs decimal odds, finite and at least 1"
    require(absent | ((prices >= 1) & (prices < np.inf)), prices, "odds", rule)
    offered = ~absent & (prices > 1)
    if offered.sum() > MAX_STAKES:
        raise TooLargeError(
            f"{offered.sum():,} outcomes can be backed, and the limit is {MAX_STAKES:,}. Leave out "
            "the events without an edge"
        )
    lower = alongside(0.0 if min_stake is None else min_stake, "min_stake", 0.0)
    upper = alongside(np.inf if max_stake is None else max_stake, "max_stake", np.inf)

    def by_outcome(array: Array, kept: Array, otherwise: float, rest: Array | float) -> Array:
        """Transpose, and give a single column its other outcome."""
        rows = np.where(kept, array, otherwise).reshape(shape[0], -1).T
        return rows if len(rows) > 1 else np.vstack([rows, np.broadcast_to(rest, rows.shape)])

    law = _law(by_outcome(chances, ~absent, 0.0, 1 - np.nan_to_num(chances.ravel())), len(shape))
    events, outcomes = labels[0].names, labels[1].names if len(shape) == 2 else (0,)
    columns = outcomes if len(outcomes) > 1 else (outcomes[0], ())
    names = Labels([pair[::-1] for pair in itertools.product(columns, events)], "stakes")
    least, most = (by_outcome(side, offered, 0.0, 0.0).ravel() for side in (lower, upper))
    limits = Limits.read(names, least, most, leverage, cash=True)
    found = simultaneous(law, by_outcome(prices, ~absent, np.inf, 1.0), limits)
    return Slate(
        read_only(found.stakes[: len(outcomes)].T.reshape(shape)),
        float(1 - found.stakes.sum()),
        found.growth,
        Certificate(found.lower, found.upper, found.upper - found.lower, 0.0),
        events,
        outcomes,
        limits.binding(found.stakes.reshape(-1, 1)),
    )


def _padded(value: Any, argument: str) -> Any:
    """Fill rows of different lengths with NaN."""
    rows = value if isinstance(value, list | tuple) else []
    refuse_nested_labels(rows, 2, argument)
    if not all(hasattr(row, "__len__") for row in rows) or len(set(map(len, rows))) < 2:
        return value
    columns = itertools.zip_longest(*(floats(row, argument) for row in rows), fillvalue=np.nan)
    return np.transpose(list(columns))


def _law(chances: Array, axes: int) -> Array:
    if axes == 1 and chances.shape[1] > 1 and abs(chances[0].sum() - 1) <= SUM_TOLERANCE:
        raise ModelError(
            "probabilities is one list that sums to one, so it could be one event or several. "
            "Write [[p, q]] for one event's outcomes, or [[p], [q]] for a bet on each of two"
        )
    sums = chances.sum(axis=0)
    rule = "each event's must be one, so include every outcome"
    require(np.abs(sums - 1) <= SUM_TOLERANCE, sums, "the sum of probabilities", rule)
    return np.asarray(chances / sums)
