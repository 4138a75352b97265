"""Odds as people write them, and the probabilities that they imply."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events import cells
from kelly_cvx.inputs.labelled import Labelled, as_pandas, refuse_nested_labels
from kelly_cvx.inputs.scalars import choice, fraction, require, whole_number
from kelly_cvx.numerics.arrays import Array

_EVENS = ("evens", "even", "evs", "ev")
_FAVOURITE = re.compile(r" ?([jc]?f(av)?|[jc])$")  # or joint favourite, or co-favourite
# 1/odds that are this far from the number of winners belong to another number, unless the field is
# so large that a margin of this much a runner explains them.
_ALL_BUT_ONE, _MARGIN_A_RUNNER = 0.9, 0.025


def _decimal(cell: Any) -> float:
    value = cells.number(cell)
    if value < 1:
        raise ValueError("decimal odds are at least 1. Is another odds_format meant?")
    return value


def _fractional(cell: Any) -> float:
    text = _FAVOURITE.sub("", cells.key(cell)) if isinstance(cell, str) else cell
    if text in _EVENS:
        return 2.0
    parts = re.split(r"(?<=\d) ?(?:[/⁄:-]|to) ?", text) if isinstance(text, str) else [text]
    if len(parts) > 2:
        raise ValueError("fractional odds are written like 5/2")
    won, staked = (cells.number(cells.plain(part)) for part in [*parts, 1][:2])
    if won <= 0 or staked <= 0:
        raise ValueError("both parts of fractional odds are positive")
    return 1 + won / staked


def _american(cell: Any) -> float:
    value = 100 if cells.key(cell) in _EVENS else cells.number(cell)
    if abs(value) < 100:
        raise ValueError("American odds are +100 or more, or -100 or less")
    return 1 + (value / 100 if value > 0 else 100 / -value)


def _price(cell: Any) -> float:
    value = cells.number(cell)
    if not 0 < value <= 1:
        raise ValueError("a price is the cost of a contract that pays 1, so divide cents by 100")
    return 1 / value


_FORMATS = {"decimal": _decimal, "fractional": _fractional, "american": _american, "price": _price}


def reader(odds_format: str, commission: float) -> Callable[[Any], float]:
    """Give the function that turns a plain value into decimal odds, or raises ValueError."""
    choice(odds_format, "odds_format", _FORMATS)
    kept = 1 - fraction(commission, "commission", zero=True)
    convert = _FORMATS[odds_format]
    return convert if kept == 1 else lambda cell: 1 + (convert(cell) - 1) * kept


def decimal_odds(values: Any, odds_format: str, commission: float = 0) -> Any:
    """Convert odds to decimal: what one unit staked returns if it wins, stake included.

    Parameters
    ----------
    values : number, text, array_like or mapping
        A mapping keeps its labels. A pandas object keeps its labels, and its blanks as NaN.
    odds_format : {"decimal", "fractional", "american", "price"}
        Never guessed, since 2.5 is valid in two of them and 150 in three.
    commission : float, default 0
        The share of the winnings that an exchange keeps.

    Examples
    --------
    >>> kc.decimal_odds(["5/2", "evens"], "fractional")
    array([3.5, 2. ])
    >>> kc.decimal_odds(-200, "american", commission=0.05)
    1.475
    """
    values = as_pandas(values, "values")
    if isinstance(values, Mapping):
        return dict(
            zip(
                values, converted(list(values.values()), "values", odds_format, commission).tolist()
            )
        )
    if hasattr(values, "iloc"):
        return type(values)(
            converted(values, "values", odds_format, commission, gaps=True), *values.axes
        )
    odds = converted(values, "values", odds_format, commission)
    return odds if odds.ndim else float(odds)


def converted(
    values: Any, argument: str, odds_format: str, commission: float, *, gaps: bool = False
) -> Array:
    """Convert an array of cells. With ``gaps``, a blank becomes NaN."""
    convert = reader(odds_format, commission)
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):
        raise ModelError(f"{argument} holds dates: a spreadsheet may have taken 5/2 for one")
    given = np.array(values, dtype=object)
    if getattr(values, "dtype", None) == np.float32:
        given = np.asarray(values)  # kept so, to tell the decimals that were typed
    refuse_nested_labels(values, given.ndim, argument)
    odds = np.empty(given.shape)
    for index, cell in np.ndenumerate(given):
        try:
            value = cells.plain(cell)
            odds[index] = np.nan if gaps and value is None else convert(value)
        except ValueError as error:
            raise ModelError(
                f"{argument}{list(index) if index else ''} is {cell!r}: {error}"
            ) from None
    return odds


def implied_probabilities(odds: Any, method: str = "proportional", *, winners: int = 1) -> Any:
    """Remove a book's margin.

    Parameters
    ----------
    odds : array_like or mapping
        Decimal odds, with each event's outcomes along the last axis. A DataFrame's rows that
        have a gap come back as NaN.
    method : {"proportional", "power", "shin"}
        Divide 1/odds by their sum; raise them to the power at which they sum to one; or use
        Shin's model of a book that guards against insiders. The last two take more from long shots.
    winners : int, default 1
        How many of the outcomes win, as in a book on who qualifies. The probabilities sum to this.

    Examples
    --------
    >>> kc.implied_probabilities([2.6, 2.4, 4.3], "shin").round(5)
    array([0.37299, 0.40478, 0.22223])
    """
    choice(method, "method", ("proportional", "power", "shin"))
    odds = as_pandas(odds, "odds")
    if isinstance(odds, Mapping):
        return dict(
            zip(odds, implied_probabilities(list(odds.values()), method, winners=winners).tolist())
        )
    if hasattr(odds, "columns") and (gaps := odds.isna().any(axis=1).to_numpy()).any():
        unknown = gaps[:, None] | odds.isna()
        fair = odds.astype(float).mask(unknown, odds.shape[1] / winners)  # until blanked out again
        return implied_probabilities(fair, method, winners=winners).mask(unknown)
    decimal = Labelled.read(odds, "odds").array
    if not decimal.ndim or decimal.shape[-1] < 2:
        raise ModelError(f"odds has shape {decimal.shape}: give the price of every outcome")
    require(decimal >= 1, decimal, "odds", "decimal odds are at least 1")
    q = 1 / decimal
    total = q.sum(axis=-1, keepdims=True)
    require(total[..., 0] > 0, total[..., 0], "the sum of 1/odds", "something must happen")
    whole_number(winners, "winners", 1, decimal.shape[-1] - 1)
    _require_winners(total[..., 0], decimal.shape[-1], winners)
    if method == "shin" and winners > 1:
        raise ModelError("Shin's model has one winner: use method='power' or 'proportional'")
    if method != "proportional":
        require(decimal > 1, decimal, "odds", f"method={method!r} needs odds above 1")
    if method == "power":
        q = _normalised(lambda u: q ** (u / (1 - u)) / winners, total)
    if method == "shin":
        rule = "Shin's model has no solution for an arbitrage"
        require(total[..., 0] >= 1 - 1e-12, total[..., 0], "the sum of 1/odds", rule)
        squares = q**2 / total
        q = _normalised(lambda z: 2 * squares / (z + np.sqrt(z**2 + 4 * (1 - z) * squares)), total)
    probabilities = winners * q / q.sum(axis=-1, keepdims=True)
    require(probabilities <= 1 + 1e-12, probabilities, "the probability", "use method='power'")
    return type(odds)(probabilities, *odds.axes) if hasattr(odds, "iloc") else probabilities


def in_proportion(odds: Array) -> Array:
    """Give the law that each row of checked odds implies: 1 / odds, scaled to sum to one."""
    return np.asarray(1 / (odds * (1 / odds).sum(axis=1, keepdims=True)))


def _require_winners(total: Array, outcomes: int, winners: int) -> None:
    """Refuse a book whose 1/odds plainly sum to another number of winners."""
    most = winners * (1 + _MARGIN_A_RUNNER * outcomes)
    rule = f"that is no book with {winners} winner(s), so give winners="
    fits = (total < max(most, winners + _ALL_BUT_ONE)) & (
        (total > winners - _ALL_BUT_ONE) | (winners == 1)
    )
    require(fits, total, "the sum of 1/odds", rule)


def _normalised(family: Callable[[Array], Array], like: Array) -> Array:
    """Bisect, for all events at once, for the parameter in (0, 1) at which a falling sum is one."""
    parameter = np.full(like.shape, 0.5)
    for halving in range(2, 53):
        parameter += (
            np.where(family(parameter).sum(axis=-1, keepdims=True) > 1, 1, -1) * 0.5**halving
        )
    return family(parameter)
