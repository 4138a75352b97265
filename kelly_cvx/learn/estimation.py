"""Turn observed sequences into constraints, and into dynamics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.bounded import EstimatedTable
from kelly_cvx.inputs.labelled import Labelled, as_keys, floats
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.quantity import listed
from kelly_cvx.inputs.scalars import fraction, instance_of
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values
from kelly_cvx.learn import sequences
from kelly_cvx.learn.persistence import refuse_persistence
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.expectations import ratio
from kelly_cvx.model.market import Market
from kelly_cvx.model.statistics import Comparable, Conditional, Statistic
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array, check_entries
from kelly_cvx.numerics.confidence import any_count, any_count_by_variance
from kelly_cvx.numerics.matrices import dense

MAX_INTERVALS = 2000


def estimate(
    market: Market,
    features: Any,
    *,
    xs: Any,
    ys: Any = None,
    confidence: float = 0.95,
    previous: Any = None,
    state: str | None = None,
) -> list[Constraint]:
    """Give intervals that the true law meets, all together, with the stated confidence.

    Rounds depend on each other, so a feature's average over one history says little about its
    average over the next. Each feature is therefore bounded *in each state*, where every visit
    is a fresh draw, by a martingale bound that holds however often the state was visited.

    The guarantee assumes that the outcome's law depends only on the state and stays the same
    from the observed rounds to the coming ones. If the market's dynamics come from
    :func:`estimate_dynamics`, the confidence covers their bounds too. It holds however often the
    intervals are computed again as the record grows.

    Parameters
    ----------
    market : Market
    features : quantity, statistic, or a list or ``{name: ...}`` mapping of them
        Functions or tables of ``x``, ``y`` and ``x_prev``, or pooled statistics such as
        ``market.prob(event, given=...)``.
    xs, ys : sequence, or sequence of sequences
        The observed outcomes and signals, as labels. Sequences may have any lengths.
    confidence : float, default 0.95
    previous : label, optional
        The outcome before each sequence. Without it, a state that holds ``x_prev`` leaves each
        sequence's first round unused.
    state : str, optional
        What the law may depend on. The default is ``"x_prev y"``, or ``"y"`` for a market
        without ``previous``. Fewer names give narrower intervals on a stronger assumption. Under
        the default ``"y"``, a record whose outcomes plainly persist is refused.

    Returns
    -------
    list of Constraint
        One for each feature and state in which it can vary, up to 2,000.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], odds=2)
    >>> tosses = (["heads", "heads", "tails"] * 3 + ["heads"]) * 10
    >>> kc.estimate(coin, {"heads": lambda x: x == "heads"}, xs=tosses)
    [Constraint: 0.543043 <= heads <= 0.831716]
    """
    instance_of(market, "market", Market)
    risk, axes = _risk_left(market, confidence), market.compiled.axes
    available = ("y",) if axes.previous is None else ("x_prev", "y")
    names = available if state is None else _axis_names(state, "state", available)
    outcomes = len(axes.outcomes)
    shape = (
        1,
        outcomes,
        outcomes if "x_prev" in names else 1,
        len(axes.signals) if "y" in names else 1,
    )
    rounds = sequences.rounds(axes.outcomes, axes.signals, xs, ys, previous)
    counts = sequences.count(rounds, ["x", *names]).reshape(outcomes, -1)
    if not counts.any():
        raise ModelError("xs has no round with a known x_prev: give previous=, or longer sequences")
    possible = _possible(market, shape, counts)

    named = list(_named(market, features, shape))
    found: list[tuple[str, int, Array, Array]] = []  # name, state, values, outcomes that count
    for name, values, given in named:
        counted = (given > 0) & possible[..., None]
        least = np.where(counted, values, np.inf).min(axis=0)
        varies = np.argwhere(np.where(counted, values, -np.inf).max(axis=0) > least)
        if not len(varies):
            raise ModelError(
                f"feature {name} does not depend on the outcome x, so there is nothing to learn"
            )
        if len(found) + len(varies) > MAX_INTERVALS:
            raise TooLargeError(
                f"there would be over {MAX_INTERVALS:,} intervals, one for each feature and state. "
                "Use fewer features or coarser signals"
            )
        for s, k in varies.tolist():
            label = name if values.shape[2] == 1 else f"{name}[{k}]"
            found.append((label, s, values[:, s, k], counted[:, s, k]))

    if state is None and axes.previous is None:
        refuse_persistence(named, counts, rounds)

    labels, states, by_outcome, masks = zip(*found, strict=True)
    value, mask = np.array(by_outcome), np.array(masks)
    least, most = (
        np.where(mask, value, np.inf).min(axis=1),
        np.where(mask, value, -np.inf).max(axis=1),
    )
    seen, span = counts[:, list(states)].T * mask, most - least
    unit = np.where(mask, (value - least[:, None]) / span[:, None], 0.0)
    low, high = any_count((seen * unit).sum(axis=1), seen.sum(axis=1), risk / len(found))
    # That bound takes a feature to vary as much as a coin, which only one with two values does.
    graded = ((unit > 0) & (unit < 1)).any(axis=1)
    if graded.any():
        low[graded], high[graded] = any_count_by_variance(
            unit[graded], seen[graded], risk / len(found)
        )
    constraints = []
    for i, s in enumerate(states):
        cells = (np.arange(outcomes) * counts.shape[1] + s, np.zeros(outcomes, dtype=int))
        joint, condition = (
            Values(sparse.csr_array((entries, cells), shape=(counts.size, 1)), shape)
            for entries in (value[i] * mask[i], 1.0 * mask[i])
        )
        where = (
            Values(np.zeros((0, 0)), (1, 1, *shape[2:])).position(axes, s).replace(" at ", " | ", 1)
        )
        statistic = ratio(market.compiled, labels[i] + where, joint, condition)
        constraints.append(
            statistic.between(least[i] + span[i] * low[i], most[i] - span[i] * (1 - high[i]))
        )
    return constraints


def estimate_dynamics(
    outcomes: Any,
    signals: Any,
    *,
    xs: Any,
    ys: Any,
    given: str = "y x",
    pseudocount: float = 0.5,
    confidence: float = 0.995,
) -> Table:
    """Estimate the law of the next signal from observed sequences, for ``Market(dynamics=...)``.

    The table is a point estimate, which calls that need one law use. It also has the tables
    ``lower`` and ``upper``, and a guarantee covers every law between them, as for :func:`interval`.

    Parameters
    ----------
    outcomes, signals : sequence or int
        As for :class:`Market`.
    xs, ys : sequence, or sequence of sequences
        The observed outcomes and signals, as labels.
    given : str, default "y x"
        What the next signal depends on, from ``x_prev``, ``y`` and ``x``.
    pseudocount : float, default 0.5
        Added to every count, so that a transition is not ruled out for being unseen. With 0 it is,
        by the bounds too. No record can prove that, so the table's ``confidence`` is then 0.
    confidence : float, default 0.995
        The chance that all the bounds hold. :func:`estimate` counts the rest against its own.

    Examples
    --------
    >>> kc.estimate_dynamics(2, 2, xs=[0, 0, 1, 0], ys=[0, 0, 0, 1], given="x").array
    array([[0.83333333, 0.16666667],
           [0.25      , 0.75      ]])
    """
    names = [*_axis_names(given, "given", ("x_prev", "y", "x")), "y_next"]
    extra = floats(pseudocount, "pseudocount")
    if extra.ndim or not 0 <= extra < np.inf:
        raise ModelError(f"pseudocount must be a number of at least 0, not {pseudocount!r}")
    labels = {"x": Labels(outcomes, "outcomes"), "y": Labels(signals, "signals")}
    counts = sequences.count(sequences.rounds(labels["x"], labels["y"], xs, ys, None), names)
    if not counts.any():
        raise ModelError("xs and ys hold no transition: each sequence needs more rounds")
    sums = (counts + extra).sum(axis=-1, keepdims=True)
    chances = (counts + extra) / np.where(sums > 0, sums, 1)

    # With two signals, the interval of one is that of the other.
    intervals = counts.size / (2 if counts.shape[-1] == 2 else 1)
    risk = (1 - fraction(confidence, "confidence")) / intervals
    visits = np.broadcast_to(counts.sum(axis=-1, keepdims=True), counts.shape)
    distinct, place = np.unique(np.c_[counts.ravel(), visits.ravel()], axis=0, return_inverse=True)
    sides = any_count(distinct[:, 0], distinct[:, 1], risk)
    lower, upper = (side[place].reshape(counts.shape) for side in sides)
    lower, upper = np.minimum(lower, chances), np.maximum(upper, chances) * (chances > 0)
    keys = tuple(as_keys(labels[name[0]].names) for name in names)
    held = confidence if chances.all() else 0.0
    return EstimatedTable(Labelled(chances, keys), names, lower, upper, held)


def _risk_left(market: Market, confidence: Any) -> float:
    """Give the chance of a miss that the intervals may have, after that of the dynamics."""
    wanted, of_dynamics = fraction(confidence, "confidence"), market.compiled.confidence or 1.0
    if wanted >= of_dynamics:
        raise ModelError(
            f"confidence is {wanted:g}, but the market's dynamics hold only with confidence "
            f"{of_dynamics:g}: give estimate_dynamics a higher one"
        )
    return of_dynamics - wanted


def _axis_names(text: Any, argument: str, available: tuple[str, ...]) -> list[str]:
    names = text.split() if isinstance(text, str) else [text]
    if not all(name in available for name in names) or len(set(names)) < len(names):
        raise ModelError(
            f"{argument} is {text!r}: give distinct names from {' '.join(available)!r}"
        )
    return sorted(names, key=available.index)


def _possible(market: Market, shape: tuple[int, ...], counts: Array) -> Array:
    """Mark the outcomes that can happen in each state, and refuse records of any other."""
    prices = market.compiled.process.p_odds
    if prices.levels:
        return np.ones(counts.shape, dtype=bool)
    ignored = tuple(axis for axis in range(4) if shape[axis] == 1)
    ever = prices.array.reshape(prices.shape).any(axis=ignored, keepdims=True)
    possible = np.broadcast_to(ever, shape).reshape(counts.shape)
    if len(wrong := np.flatnonzero(counts * ~possible)):
        where = Values(np.zeros((0, 0)), shape).position(market.compiled.axes, int(wrong[0]))
        raise ModelError(f"xs has a round{where}, whose odds are inf: that outcome cannot happen")
    return possible


def _pooled(market: Market, feature: Any) -> Statistic:
    return market.total(feature) if market.compiled.process.episodic else market.mean(feature)


def _named(
    market: Market, features: Any, shape: tuple[int, ...]
) -> Iterator[tuple[str, Array, Array]]:
    """Yield each feature's name, values and condition, as (outcomes, states, components)."""
    for key, feature in listed(features):
        statistic = feature if isinstance(feature, Comparable) else _pooled(market, feature)
        name = statistic.name if key is None else str(key)
        terms = statistic.terms
        if statistic.owner.identity != market.compiled.identity:
            raise ModelError(f"feature {name} was made from another market")
        fits = all(a in (1, b) for a, b in zip(terms[0].values.shape, shape, strict=True))
        simple = len(terms) == 1 + isinstance(statistic, Conditional) and terms[0].at is None
        if terms[0].values.levels or statistic.yardstick or not (fits and simple):
            raise ModelError(
                f"feature {name} must be one pooled quantity that reads only x and the state"
            )
        check_entries(math.prod(shape) * statistic.size, f"feature {name}")
        parts = [
            dense(t.values.broadcast(shape).matrix).reshape(shape[1], -1, statistic.size)
            for t in terms
        ]
        yield name, parts[0], parts[1] if len(parts) > 1 else np.ones(parts[0].shape)
