"""Pictures over time: stakes, simulated wealth and a backtest."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.events.backtest import Backtest
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.methods.simulation import simulate
from kelly_cvx.model.market import Market
from kelly_cvx.plot.style import BESIDE, MAX_LINES, canvas, finish, line, whole_ticks
from kelly_cvx.results.law import Law
from kelly_cvx.results.solution import Solution
from kelly_cvx.results.strategy import Strategy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 1000


def bets(
    strategy: Strategy | Solution, y: Any = None, x_prev: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the stakes in one state over the rounds: the largest eight, for the last 1,000."""
    plan = strategy.strategy if isinstance(strategy, Solution) else strategy
    instance_of(plan, "strategy", Strategy)
    horizon = plan.market.horizon
    if math.isinf(horizon):
        raise ModelError("an infinite horizon has one bet for all rounds: print the strategy")
    # The first round follows the market's own previous outcome, and no other.
    first = int(horizon > 1 and x_prev is not None and x_prev != plan.market.previous)
    rounds = np.arange(max(int(horizon) - _MAX_POINTS, first), int(horizon))
    placed = [plan.bet(int(t), y, x_prev) for t in rounds]
    shares = np.array([[*bet.stakes, bet.cash] for bet in placed]).T
    labels = [*plan.market.assets, "cash"][: len(shares) - (not shares[-1].any())]
    shown = np.sort(np.argsort(-shares[: len(labels)].max(axis=1))[:MAX_LINES])
    axes, marker = canvas(ax), "o" * (len(rounds) <= 30)
    legend = {
        axes.plot(rounds, shares[k], marker=marker, markersize=4, **line(i))[0]: labels[k]
        for i, k in enumerate(shown)
    }
    if axes.get_yscale() == "linear":
        axes.set_ylim(-0.02, 1.02)
    whole_ticks(axes)
    return finish(axes, "round", "stake (share of wealth)", legend, **BESIDE)


def wealth(
    market: Market,
    law: Law | Quantity,
    strategies: Mapping[Any, Strategy | Quantity],
    *,
    paths: int = 2000,
    rng: Any = None,
    rounds: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the median log wealth of named strategies, in a fan that holds 80% of the paths.

    All strategies meet the same paths. The options are those of :func:`kelly_cvx.simulate`.
    """
    if not isinstance(strategies, Mapping) or not 0 < len(strategies) <= MAX_LINES:
        raise ModelError(f"strategies must map 1 to {MAX_LINES} names to strategies")
    seed, fans = np.random.default_rng(rng).integers(2**63), []
    for strategy in strategies.values():
        sampled = simulate(market, law, strategy, paths=paths, rng=seed, rounds=rounds).log_wealth
        # Wealth moves on a lattice, so quantiles at every round would draw a saw.
        played = np.unique(np.linspace(0, sampled.shape[1], 26).round().astype(int))
        shown = np.pad(sampled[:, played[1:] - 1], [(0, 0), (1, 0)])
        fans.append(np.quantile(shown, [0.1, 0.5, 0.9], axis=0, method="inverted_cdf"))
    axes, legend = canvas(ax), {}
    for i, (name, (low, median, high)) in enumerate(zip(strategies, fans, strict=True)):
        axes.fill_between(played, low, high, color=line(i)["color"], alpha=0.1, linewidth=0)
        axes.plot(played, np.transpose([low, high]), linewidth=0.7, **line(i))
        legend[axes.plot(played, median, linewidth=2, **line(i))[0]] = name
    axes.axhline(0, color="black", linewidth=0.5)
    return finish(axes, "rounds played", "log wealth (nats): median, 10% to 90%", legend, **BESIDE)


def backtest(record: Backtest, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each rule's log wealth through a backtest."""
    instance_of(record, "record", Backtest)
    axes = canvas(ax)
    legend = {
        axes.plot(record.settled, path, **line(i))[0]: name
        for i, (name, path) in enumerate(record.log_wealth.items())
    }
    return finish(
        axes,
        "events settled",
        "log wealth (nats)",
        legend,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
    )
