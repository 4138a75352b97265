"""Seeded random problems that are small, feasible and awkward."""

from typing import Any

import numpy as np

from kelly_cvx.inputs.bounded import Bounded, interval
from kelly_cvx.inputs.scalars import choices, fraction, whole_number
from kelly_cvx.inputs.table import Table, table
from kelly_cvx.methods.measures import expected
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array

KINDS = ("divergence", "transport", "given", "signals", "limits")


def random(seed: int, *, margin: float = 0.0, kinds: Any = ()) -> Problem:
    """Generate a Markov problem that every method can solve.

    Alphabets are unequal, and the horizon is 1 to 4. Some problems have nearly deterministic
    dynamics, exact zeros, odds up to 1e6, features scaled by 1e-6 to 1e6, a discount, redundant
    constraints, slack and active inequalities, balls, or targets on the boundary.

    Parameters
    ----------
    seed : int
    margin : float, default 0
        The bookmaker's margin. About a quarter of the states stay fair.
    kinds : str or sequence of str, optional
        What to add: a ``"divergence"`` or a ``"transport"`` from a model, a mean ``"given"`` an
        event, uncertain ``"signals"``, and ``"limits"`` on the stakes. Some radii are 0, 1e-8 or
        slack, and some models have zeros.

    Examples
    --------
    >>> problem = kc.catalog.random(7)
    >>> abs(kc.solve(problem, "primal").growth - kc.solve(problem, "dual").growth) < 1e-9
    True
    """
    rng = np.random.default_rng(whole_number(seed, "seed", 0))
    added = choices(kinds, "kinds", KINDS)
    market, possible = _market(rng, fraction(margin, "margin", zero=True, one=True), added)
    # Every target is a statistic of this law, so the problem is feasible.
    law = rng.dirichlet(np.full(possible.shape[-1], 2.0), possible.shape[:-1]) * possible
    constraints: list[Constraint] = []
    near_a_model = [kind for kind in ("divergence", "transport") if kind in added]
    if near_a_model and rng.random() < 0.2:
        law[_some_lesser(rng, law)] = 0
    if rng.random() < 0.25:
        avoided = _some_lesser(rng, law)
        law[avoided] = 0
        constraints += _boundary(
            rng, market, avoided, table(law / law.sum(-1, keepdims=True), _AXES)
        )
    law /= law.sum(axis=-1, keepdims=True)
    truth = table(law, _AXES)
    for _ in range(rng.integers(0 if near_a_model else 1, 4)):
        constraints += _constraints(rng, market, truth)
    constraints += [_near_a_model(rng, market, law, kind) for kind in near_a_model]
    if "given" in added:
        constraints.append(_conditional_mean(rng, market, truth))
    return Problem(market, constraints)


_AXES = "t x_prev y x"


def _draw(rng: np.random.Generator, market_shape: dict[str, int], chance: float) -> list[str]:
    return [axis for axis in market_shape if rng.random() < chance]


def _some_lesser(rng: np.random.Generator, law: Array) -> Array:
    """Mark some outcomes, but never the likeliest."""
    return np.asarray((rng.random(law.shape) < 0.3) & (law < law.max(axis=-1, keepdims=True)))


def _market(rng: np.random.Generator, margin: float, added: set[str]) -> tuple[Market, Array]:
    outcomes, signals = [(2, 1), (3, 1), (2, 3), (3, 2), (2, 2), (4, 2)][rng.integers(6)]
    horizon = int(rng.integers(1, 5 if outcomes * signals <= 4 else 4))
    sizes = {"t": horizon, "x_prev": outcomes, "y": signals}

    axes = _draw(rng, sizes, 0.4)
    prices = rng.dirichlet(np.full(outcomes, 2.0), [sizes[axis] for axis in axes])
    lesser = prices < prices.max(axis=-1, keepdims=True)
    if rng.random() < 0.25:
        prices[lesser & (rng.random(prices.shape) < 0.3)] = 1e-6
    if rng.random() < 0.25:
        prices[lesser & (rng.random(prices.shape) < 0.3)] = 0
    prices /= prices.sum(axis=-1, keepdims=True)
    prices = np.minimum(prices * (1 + margin * (rng.random((*prices.shape[:-1], 1)) < 0.75)), 1)
    with np.errstate(divide="ignore"):
        odds = table(1 / prices, [*axes, "x"])
    shape = [size if axis in axes else 1 for axis, size in sizes.items()]
    possible = np.broadcast_to(prices.reshape(*shape, -1) > 0, (*sizes.values(), outcomes))

    sizes |= {"t": max(horizon - 1, 1), "x": outcomes}
    axes = _draw(rng, sizes, 0.55)
    moves = rng.dirichlet(np.ones(signals), [sizes[axis] for axis in axes])
    if (kind := rng.random()) < 0.5:
        rare = (moves < moves.max(axis=-1, keepdims=True)) & (rng.random(moves.shape) < 0.6)
        moves[rare] = 0 if kind < 0.2 else 10.0 ** -rng.integers(3, 8)
    moves /= moves.sum(axis=-1, keepdims=True)
    dynamics: Table | Bounded = table(moves, [*axes, "y_next"])
    if "signals" in added:
        below, above = rng.uniform(0, 0.2, (2, *moves.shape))
        bounds = np.array([moves - below, moves + above])
        dynamics = interval(*(table(side, [*axes, "y_next"]) for side in bounds.clip(0, 1)))
    initial = rng.dirichlet(np.ones(signals)) if rng.random() < 0.75 else np.eye(signals)[0]
    discount = 1.0 if rng.random() < 0.75 else rng.uniform(0.5, 0.99)
    limits = _limits(rng, np.asarray(possible.all(axis=(0, 1, 2)))) if "limits" in added else {}
    market = Market(
        outcomes, signals, horizon, odds, dynamics, initial, 0, discount=discount, **limits
    )
    return market, possible


def _limits(rng: np.random.Generator, can_be_laid: Array) -> dict[str, Any]:
    count = len(can_be_laid)
    return {
        "max_stake": rng.uniform(0.02, 0.6, count),
        "min_stake": -rng.uniform(0, 0.3, count) * can_be_laid * (rng.random() < 0.4),
        "leverage": rng.choice([0.3, 1, 2]),
    }


def _near_a_model(rng: np.random.Generator, market: Market, law: Array, kind: str) -> Constraint:
    """Give a ball that holds a law."""
    ordinary, model = rng.random() < 0.7, law
    if ordinary:
        model = law * rng.lognormal(0, 0.4, law.shape)
        model /= model.sum(axis=-1, keepdims=True)
    statistic = market.divergence(table(model, _AXES))
    if kind == "transport":
        cost = None if rng.random() < 0.5 else lambda source, sink: abs(source - sink)
        statistic = market.transport(table(model, _AXES), cost)
    if ordinary:
        return statistic <= float(expected(statistic, table(law, _AXES)) * rng.uniform(1.05, 2))
    return statistic <= float(rng.choice([0, 1e-8, 100]))


def _conditional_mean(rng: np.random.Generator, market: Market, law: Table) -> Constraint:
    events, axes = _feature(rng, market)
    given = table(events >= np.quantile(events, 0.3), axes)
    statistic = market.mean(table(*_feature(rng, market)), given)
    value, room = np.nan_to_num(expected(statistic, law)), rng.uniform(0.01, 0.1)
    return statistic.between(value - room, value + room)


def _feature(
    rng: np.random.Generator, market: Market, components: int = 0
) -> tuple[Array, list[str]]:
    sizes = {"t": int(market.horizon), "x_prev": len(market.outcomes), "y": len(market.signals)}
    axes = _draw(rng, sizes, 0.4)
    shape = (
        [sizes[axis] for axis in axes] + [len(market.outcomes)] + [components] * bool(components)
    )
    return rng.normal(size=shape), [*axes, "x", *["k"] * bool(components)]


def _boundary(
    rng: np.random.Generator, market: Market, avoided: Array, law: Table
) -> list[Constraint]:
    """Rule some cells out: directly, or only through the sum of two constraints."""
    if rng.random() < 0.5:
        return [market.prob(table(~avoided, _AXES)) >= 1]
    noise = rng.normal(size=avoided.shape)
    pair = [market.total(table(part, _AXES)) for part in (noise, avoided - noise)]
    return [statistic <= expected(statistic, law) for statistic in pair]


def _constraints(rng: np.random.Generator, market: Market, law: Table) -> list[Constraint]:
    kind = rng.choice(["total", "mean", "expect", "prob", "vector", "ball", "redundant"])
    scale = 10.0 ** rng.integers(-6, 7) if rng.random() < 0.4 else 1.0
    values, axes = _feature(rng, market, 2 if kind in ("vector", "ball") else 0)
    feature = table(scale * values, axes)
    statistic: Any = market.total(feature) if kind == "total" else market.mean(feature)
    if kind == "expect":
        statistic = market.expect(feature, at=int(rng.integers(int(market.horizon))))
    if kind == "prob":
        given = table(np.arange(len(market.signals)) == rng.integers(len(market.signals)), "y")
        statistic, scale = market.prob(table(values > 0, axes), given=given), 1.0
    value, room = np.nan_to_num(expected(statistic, law)), scale * rng.uniform(0.01, 0.1)
    if kind == "ball":
        return [statistic.within(value, room)]
    if kind == "redundant":
        other = market.mean(table(*_feature(rng, market)))
        return [s == expected(s, law) for s in (statistic, other, statistic / scale - 2 * other)]
    forms = [statistic == value, statistic >= value - room, statistic <= value + room]
    return [[*forms, statistic.between(value - room, value + room)][rng.integers(4)]]
