"""Simultaneous bets on independent events."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kelly_cvx.books.card import Card, Returns
from kelly_cvx.books.limits import Limits
from kelly_cvx.books.simultaneous import simultaneous
from kelly_cvx.display import listing
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.labelled import Labelled, as_pandas, floats, refuse_nested_labels
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import require
from kelly_cvx.inputs.table import Table
from kelly_cvx.methods.known import outcomes_of
from kelly_cvx.model.laws import read_law
from kelly_cvx.model.market import Market
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.slate import Slate, laid_out

MAX_STAKES = 3000


def slate(
    probabilities: Any,
    odds: Any = None,
    *,
    payoffs: Any = None,
    max_stake: Any = None,
    min_stake: Any = None,
    leverage: float = 1.0,
) -> Slate:
    """Give the growth-optimal stakes on independent events that are all bet on at once.

    The answer is exact: nothing is sampled, and the joint outcomes are never listed.

    Parameters
    ----------
    probabilities : array_like or DataFrame
        A row for each event, which sums to one over its outcomes. Rows may differ in length. With
        odds they may be padded with NaN, and a single column is the chance of each event's bet.
    odds : array_like or DataFrame, optional
        Decimal odds in the same shape, or one row or number for all. Give 1 for an outcome that
        cannot be backed. Up to 3,000 can.
    payoffs : sequence of Table, optional
        In place of odds: for each event, ``kc.table(R, "x asset")`` as for :func:`kelly`, or one
        table for all. A mapping is matched to the labels of ``probabilities``. Use it for pushes,
        quarter lines and several markets on one match. Up to 3,000 outcomes, and as many assets.
    max_stake, min_stake, leverage : optional
        Limits on the stakes, as for :class:`Market`. The first two are given as the odds are.

    Examples
    --------
    >>> kc.slate([[0.6, 0.4], [0.6, 0.4]], 2).stakes.round(6)
    array([[0.192308, 0.      ],
           [0.192308, 0.      ]])
    >>> win_push_lose = kc.table([[2], [1], [0]], "x asset")
    >>> kc.slate([[0.45, 0.25, 0.3]] * 2, payoffs=[win_push_lose] * 2).stakes.round(6)
    array([[0.194004],
           [0.194004]])
    """
    if (odds is None) == (payoffs is None):
        raise ModelError("give a slate either odds= or payoffs=")
    card, labels, offered = (
        _at_odds(probabilities, odds)
        if payoffs is None
        else _at_payoffs(probabilities, payoffs, leverage)
    )
    lower = _alongside(0.0 if min_stake is None else min_stake, "min_stake", labels, 0.0)
    upper = _alongside(np.inf if max_stake is None else max_stake, "max_stake", labels, np.inf)
    least, most = (
        _by_event(np.where(offered, side, 0.0), 0.0)[: card.assets].ravel()
        for side in (lower, upper)
    )
    axes = [own.names for own in labels]
    columns = (*(axes[1] if len(axes) == 2 else (0,)), ())[: card.assets]
    names = Labels([pair[::-1] for pair in itertools.product(columns, axes[0])], "stakes")
    limits = Limits.read(names, least, most, leverage, cash=True)
    return laid_out(simultaneous(card, limits), card, limits, axes)


def _at_odds(probabilities: Any, odds: Any) -> tuple[Card, list[Labels], Array]:
    """Give the events, the labels of the stakes, and a mark on each that can be placed."""
    given = Labelled.read(_padded(probabilities, "probabilities"), "probabilities")
    shape = given.array.shape
    if len(shape) not in (1, 2) or not given.array.size:
        raise ModelError(f"probabilities has shape {shape}: give a row for each event")
    labels = [Labels(keys, "probabilities") for keys in given.keys or shape]
    chances, prices = given.array, _alongside(odds, "odds", labels)
    absent = np.isnan(chances) & (np.isnan(prices) | np.isscalar(odds))
    absent |= (chances == 0) & ~np.isfinite(prices)
    rule = "it must lie in [0, 1]"
    require(absent | ((chances >= 0) & (chances <= 1)), chances, "probabilities", rule)
    rule = "every outcome needs decimal odds, finite and at least 1"
    require(absent | ((prices >= 1) & (prices < np.inf)), prices, "odds", rule)
    offered = ~absent & (prices > 1)
    _check_size(offered.sum(), "outcomes can be backed")
    chances = np.where(absent, 0.0, chances)
    law = _law(_by_event(chances, 1 - chances.ravel()), len(shape))
    return Card.of_odds(law, _by_event(np.where(absent, np.inf, prices), 1.0)), labels, offered


def _at_payoffs(
    probabilities: Any, payoffs: Any, leverage: Any
) -> tuple[Card, list[Labels], Array]:
    """Give the same for payoff tables. Each event is read as :func:`kelly` would read it."""
    laws, returns = [], []
    columns: dict[Any, int] = {}
    events = _paired(as_pandas(probabilities, "probabilities"), payoffs)
    _check_size(len(events), "events are given")
    for event, (label, (chances, table)) in enumerate(events.items()):
        try:
            market = Market(outcomes_of(chances, None, table), payoffs=table, leverage=leverage)
            known = read_law(market.compiled, chances, "probabilities")
        except ModelError as error:
            raise ModelError(f"event {label!r}: {error}") from None
        laws.append(known.chances[0][:, 0])
        matrix = market.compiled.book(known.flow)[0].returns[:, 0]
        own = np.array([columns.setdefault(name, len(columns)) for name in market.assets])
        outcome, asset = np.indices(matrix.shape).reshape(2, -1)
        returns.append((outcome, own[asset], np.full(matrix.size, event), matrix.ravel()))
    listed = Returns(*map(np.concatenate, zip(*returns, strict=True)))
    law = np.array(list(itertools.zip_longest(*laws, fillvalue=np.nan)))
    offered = np.zeros((len(events), len(columns)), dtype=bool)
    offered[listed.event, listed.asset] = True
    _check_size(offered.sum(), "assets are offered")
    _check_size(sum(map(len, laws)), "outcomes are given")
    card = Card(np.nan_to_num(law), ~np.isnan(law), listed, len(columns))
    return card, [Labels(list(events), "events"), Labels(list(columns), "assets")], offered


def _paired(probabilities: Any, payoffs: Any) -> dict[Any, tuple[Any, Any]]:
    """Give each event's probabilities and payoff table, by the event's label."""
    if hasattr(probabilities, "iterrows"):
        labels = Labels(probabilities.index, "probabilities").names
        rows = dict(zip(labels, (row.dropna() for _, row in probabilities.iterrows())))
    elif isinstance(probabilities, Sequence | np.ndarray):
        rows = dict(enumerate(probabilities))
    else:
        rows = dict(probabilities) if isinstance(probabilities, Mapping) else {}
    if not rows or any(map(np.isscalar, rows.values())):
        raise ModelError("probabilities must have a row for each event: for one, write [[p, q]]")
    if isinstance(payoffs, Sequence) and len(payoffs) == len(rows):
        payoffs = dict(zip(rows, payoffs))
    elif not isinstance(payoffs, Sequence | Mapping):
        payoffs = dict.fromkeys(rows, payoffs)
    if not isinstance(payoffs, Mapping) or payoffs.keys() != rows.keys():
        raise ModelError(f"payoffs must have one table for each event: {listing(list(rows))}")
    if not all(isinstance(own, Table) and "asset" in own.axes for own in payoffs.values()):
        raise ModelError(
            'payoffs must be a list with kc.table(R, "x asset") for each event, where R has a row '
            "for each outcome and a column for each bet"
        )
    return {label: (row, payoffs[label]) for label, row in rows.items()}


def _check_size(count: int, what: str) -> None:
    if count > MAX_STAKES:
        raise TooLargeError(
            f"{count:,} {what}, and the limit is {MAX_STAKES:,}. Leave out the events without an "
            "edge"
        )


def _alongside(
    value: Any, argument: str, labels: list[Labels], missing: float | None = None
) -> Array:
    """Read one number for each stake."""
    read, shape = Labelled.read(_padded(value, argument), argument), tuple(map(len, labels))
    array = read.along(labels[-read.array.ndim :], argument, missing)
    if array.shape not in ((), shape[-1:], shape):
        raise ModelError(f"{argument} has shape {array.shape}, but the stakes have {shape}")
    return np.broadcast_to(array, shape)


def _by_event(array: Array, rest: Array | float) -> Array:
    """Give each event a column. An event with a single outcome gets another, with the rest."""
    rows = array.reshape(len(array), -1).T
    return rows if len(rows) > 1 else np.vstack([rows, np.broadcast_to(rest, rows.shape)])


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
