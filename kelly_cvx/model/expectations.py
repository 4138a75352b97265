"""Build the statistics that a market's methods name."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import VOCABULARY, Quantity
from kelly_cvx.inputs.functions import parameters
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.inputs.roles import FEATURE
from kelly_cvx.inputs.scalars import require, whole_number
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values, align
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.rewards import before_the_end, read_feature
from kelly_cvx.model.statistics import Conditional, Statistic
from kelly_cvx.model.terms import Term, component_order, reordered
from kelly_cvx.numerics.matrices import dense, multiply

_LEAST_WEIGHT = 1e-100  # of a round: its statistic is divided by this, and then squared


def total(market: CompiledMarket, feature: Quantity, name: str | None) -> Statistic:
    """Build ``total``."""
    if market.process.long_run:
        raise ModelError(
            "an undiscounted total over an infinite horizon has no value: use mean, or a discount"
        )
    term = _term(market, read_feature(market, feature, "feature"), None, per_round=False)
    return Statistic(market, _name(name, f"total({name_of(feature)})"), (term,))


def mean(market: CompiledMarket, feature: Quantity, name: str | None) -> Statistic:
    """Build ``mean``."""
    if market.process.episodic:
        raise ModelError(
            "episodes have no fixed number of rounds to take a mean over: use total, as in "
            "market.total(f) >= c * market.total(1)"
        )
    term = _term(market, read_feature(market, feature, "feature"), None)
    return Statistic(market, _name(name, f"mean({name_of(feature)})"), (term,))


def single(market: CompiledMarket, feature: Quantity, at: int, name: str | None) -> Statistic:
    """Build ``expect``."""
    at = _round(market, at)
    term = _term(market, read_feature(market, feature, "feature", at), at)
    return Statistic(market, _name(name, f"expect({name_of(feature)}, at={at})"), (term,))


def probability(
    market: CompiledMarket, event: Quantity, given: Quantity, at: int | None, name: str | None
) -> Statistic | Conditional:
    """Build ``prob``."""
    at = None if at is None else _round(market, at)
    condition = "" if given is None else f" | {name_of(given)}"
    name = _name(name, f"prob({name_of(event)}{condition}{'' if at is None else f', at={at}'})")
    happens = _event(market, event, "event", at)
    if given is None and not market.process.episodic:
        return Statistic(market, name, (_term(market, happens, at),))
    # The number of rounds in an episode is uncertain, so any share of them is a ratio.
    return _conditional(market, name, happens, True if given is None else given, at)


def conditional_mean(
    market: CompiledMarket, feature: Quantity, given: Quantity, name: str | None
) -> Conditional:
    """Build ``mean`` with a condition."""
    name = _name(name, f"mean({name_of(feature)} | {name_of(given)})")
    return _conditional(market, name, read_feature(market, feature, "feature"), given, None)


def _conditional(
    market: CompiledMarket, name: str, feature: Values, given: Quantity, at: int | None
) -> Conditional:
    holds = _event(market, given, "given", at)
    if not holds.matrix.sum():
        raise ModelError(
            f"given is false in every case, so {name} has no meaning: check its labels"
        )
    feature, holds = align(feature, holds)
    if 1 != feature.width != holds.width != 1:
        raise ModelError(f"{name} has {feature.width} components, but given has {holds.width}")
    if holds.width == feature.width:
        order = component_order(holds.components, feature.components, "given")
        holds = reordered(holds, order, feature.components)
    if holds.width < feature.width:
        holds = feature.having(np.repeat(dense(holds.matrix), feature.width, axis=1))
    joint = multiply(holds.matrix, feature.matrix)
    return ratio(
        market, name, replace(holds, matrix=joint, on_arrival=feature.on_arrival), holds, at
    )


def ratio(
    market: CompiledMarket, name: str, joint: Values, given: Values, at: int | None = None
) -> Conditional:
    """Build the ratio of the means of two quantities on the same points."""
    return Conditional(market, name, (_term(market, joint, at), _term(market, given, at)))


def linear(market: CompiledMarket, coefficients: Any, name: str | None) -> Statistic:
    """Build ``linear``, as the expectation of coefficient / P(y^T‖x^{T-1}) in the last round."""
    if market.process.bounds:
        raise ModelError(
            "linear needs known dynamics, and these are uncertain: use expect with a function of "
            "xs and ys"
        )
    tree = market.layouts.tree
    level, array = tree.levels[-1], floats(coefficients, "coefficients")
    if array.shape[: len(level.shape)] != level.shape or array.ndim > len(level.shape) + 1:
        raise ModelError(
            f"coefficients has shape {array.shape}, where the axes y0 x0 y1 x1 ... need "
            f"{level.shape}"
        )
    require(np.isfinite(array), array, "coefficients", "it must be finite")
    occurs = np.zeros(array.shape, dtype=bool)
    possible = np.isfinite(tree.log_p_odds[-1]).T
    occurs[tuple(level.paths)] = possible if array.ndim == len(level.shape) else possible[..., None]
    require(occurs | (array == 0), array, "coefficients", "that path cannot occur, so it must be 0")
    cells = array[tuple(level.paths)].reshape(len(level), level.shape[1], -1).transpose(1, 0, 2)
    last = "k" if array.ndim > len(level.shape) else None
    values = Values.on_levels([cells / level.p_signals[:, None]], [level], last)
    term = _term(market, values, level.t)._replace(
        of_paths=Values.on_levels([cells], [level], last)
    )
    return Statistic(market, _name(name, "linear(...)"), (term,))


def _term(market: CompiledMarket, values: Values, at: int | None, per_round: bool = True) -> Term:
    weight = market.process.weight_of(at)
    if weight < _LEAST_WEIGHT:
        raise ModelError(f"at={at} is so heavily discounted that it has no weight ({weight:.3g})")
    return Term(values, at, np.ones(values.width), weight if per_round else None)


def _event(market: CompiledMarket, quantity: Quantity, argument: str, at: int | None) -> Values:
    if isinstance(quantity, str):
        raise ModelError(
            f"{argument} is a bare label: write lambda x: x == {quantity!r}, or y for x"
        )
    if isinstance(quantity, int) and not isinstance(quantity, bool):
        raise ModelError(f"{argument} is the number {quantity}: write lambda x: x == {quantity}")
    values = market.read(quantity, argument, FEATURE, at)
    rule = "an event is true or false; use mean for other values"
    values.require(lambda v: (v == 0) | (v == 1), market.axes, argument, rule)
    return before_the_end(market, values)


def _round(market: CompiledMarket, at: Any) -> int:
    if math.isinf(market.axes.horizon):
        raise ModelError(
            "a statistic of one round needs a finite horizon: use mean or a pooled prob"
        )
    return whole_number(at, "at", -market.axes.horizon, market.axes.horizon - 1) % int(
        market.axes.horizon
    )


def _name(given: str | None, default: str) -> str:
    return default if given is None else str(given)


def name_of(quantity: Quantity) -> str:
    """Name a quantity: a function by its own name, and the rest by what they depend on."""
    if isinstance(quantity, Table):
        return f"table[{' '.join(quantity.axes)}]"
    if not callable(quantity):
        return "values"
    name = getattr(quantity, "__name__", "")
    return (
        name
        if name.isidentifier()
        else f"f({', '.join(parameters(quantity, 'a function', VOCABULARY))})"
    )
