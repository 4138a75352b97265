"""Pictures of a small problem: its tree of bets, and its simplex of laws."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.display import text
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.scalars import instance_of
from kelly_cvx.methods.solve import solve
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import TINY
from kelly_cvx.plot.style import BESIDE, BLUE, GREEN, GREY, LITERAL, ORANGE, canvas, finish
from kelly_cvx.results.solution import Solution
from kelly_cvx.results.strategy import Strategy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_LEAVES = 64
_GRID, _COARSE_GRID = 240, 80
_LEAST_ODDS = 1e-12  # keeps the contours finite beside an outcome that cannot happen
_CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])


def tree(strategy: Strategy | Solution, *, ax: "Axes | None" = None) -> "Axes":
    """Draw every history of a small problem, with the stake on each outcome. Up to 64 leaves."""
    bets = strategy.strategy if isinstance(strategy, Solution) else strategy
    instance_of(bets, "strategy", Strategy)
    market = bets.market
    if market.compiled.offer.kind.stakes_role.natural != "x":
        raise ModelError("the tree shows stakes on outcomes, so it needs odds: use kc.plot.bets")
    market.compiled.layouts.require_small_tree(
        10 * MAX_LEAVES, "Shorten the horizon, or use kc.plot.bets"
    )
    flow = market.compiled.layouts.tree
    placed = bets.compiled.on(flow)
    stakes, cash = [layer.stakes for layer in placed], [layer.cash for layer in placed]
    leaves = int(np.isfinite(flow.log_p_odds[-1]).sum())
    if leaves > MAX_LEAVES:
        raise TooLargeError(f"the tree has {leaves} leaves, and {MAX_LEAVES} fit: use kc.plot.bets")
    axes, rows = canvas(ax, (2.4 + 2.8 * len(flow), 1.4 + 0.27 * leaves)), iter(range(leaves))
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": GREY, "linewidth": 0.6}
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, **LITERAL}

    def draw(t: int, node: int) -> float:
        """Draw a history and all that follows it, and give its height."""
        heights = []
        for x in np.flatnonzero(flow.log_p_odds[t][:, node] > -np.inf):
            later = []
            if t + 1 < len(flow):
                level = flow.levels[t + 1]
                later = [
                    draw(t + 1, int(i))
                    for i in np.flatnonzero((level.parent == node) & (level.previous == x))
                ]
            heights.append((x, float(np.mean(later)) if later else -next(rows), later))
        here = float(np.mean([height for _, height, _ in heights]))
        for x, height, later in heights:
            stake = stakes[t][x, node]
            axes.plot([t, t + 0.5], [here, height], color=BLUE, linewidth=0.3 + 5 * stake)
            label = f"{text(market.outcomes[x]):.14}: {stake:.0%}"
            axes.text(t + 0.5, height, label, bbox=box | {"edgecolor": BLUE}, **style)
            for following in later:
                axes.plot([t + 0.5, t + 1], [height, following], ":", color=GREY, linewidth=1)
        shown = [f"y = {text(market.signals[flow.levels[t].signal[node]]):.14}"] * (
            len(market.signals) > 1
        )
        shown += [f"cash {cash[t][node]:.0%}"] * bool(cash[t][node])
        axes.text(t, here, "\n".join(shown) or "bet", bbox=box, **style)
        return here

    for first in range(flow.sizes[0]):
        draw(0, first)
    axes.set(
        xticks=range(len(flow)), yticks=[], xlim=(-0.2, len(flow) - 0.3), ylim=(0.2 - leaves, 0.8)
    )
    axes.spines["left"].set_visible(False)
    legend = {axes.plot([], [], color=BLUE, linewidth=3)[0]: "stake (share of wealth)"}
    if len(flow) > 1:
        legend[axes.plot([], [], ":", color=GREY)[0]] = "next signal"
    return finish(axes, "round", "", legend, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def simplex(problem: Problem, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the laws of one three-way event: the odds, the allowed set and the worst case in it."""
    instance_of(problem, "problem", Problem)
    market, knowledge = problem.market, problem.compiled.knowledge
    if (len(market.outcomes), len(market.signals), market.horizon) != (3, 1, 1):
        raise ModelError("the simplex needs one round, three outcomes and no signals")
    solution, flow = solve(problem), market.compiled.layouts.smallest(problem.compiled.depends)
    # A transport with a cost takes a linear program at each point.
    points = _COARSE_GRID if problem.compiled.on(flow).adversary_kinked else _GRID
    first, second = np.meshgrid(*[np.linspace(0, 1, points)] * 2)
    laws = np.stack([first * (1 - second), (1 - first) * (1 - second), second], axis=-1)
    x, y = np.moveaxis(laws @ _CORNERS, -1, 0)
    node, rows = int(np.argmax(flow.initial)), problem.compiled.features.size
    moments = laws @ problem.compiled.features.reward(flow, np.eye(rows))[0][:, node]
    for row, yardstick in problem.compiled.features.yardsticks.items():
        model = yardstick.on(flow)[0].model[:, [node]]
        at_grid = yardstick.kind(np.tile(model, len(first) ** 2)).of(laws.reshape(-1, 3).T)
        moments[..., row] = at_grid.reshape(first.shape)
    odds, axes = flow.implied[0][:, node], canvas(ax, (6.4, 4.4))

    divergence = (laws * np.log(np.maximum(laws, TINY) / np.maximum(odds, _LEAST_ODDS))).sum(
        axis=-1
    )
    worst = solution.adversary.probabilities()
    reached = worst @ np.log(np.maximum(worst, TINY) / np.maximum(odds, _LEAST_ODDS))
    axes.contour(
        x,
        y,
        divergence,
        max(reached, 0.02) * np.array([0.25, 1, 2.25, 4]),
        colors=GREY,
        linewidths=0.6,
        linestyles=":",
    )
    equal = knowledge.lower == knowledge.upper
    inside = np.minimum(knowledge.depth(moments), 1)
    if not equal.any():
        axes.contourf(x, y, inside, [0, 2], colors=BLUE, alpha=0.25)
    for row in np.flatnonzero(equal).tolist():
        miss = np.ma.masked_where(inside < 0, moments[..., row] - knowledge.lower[row])
        axes.contour(x, y, miss, [0], colors=BLUE, linewidths=3, alpha=0.5)

    axes.fill(*_CORNERS.T, fill=False, edgecolor="black", linewidth=1)
    for corner, outcome, side in zip(
        _CORNERS, market.outcomes, ("top", "top", "bottom"), strict=True
    ):
        height = corner[1] + (0.02 if side == "bottom" else -0.02)
        axes.text(corner[0], height, f"P({text(outcome):.20}) = 1", ha="center", va=side, **LITERAL)
    legend = {
        axes.plot(*odds @ _CORNERS, "s", color=GREEN)[0]: "the odds",
        axes.plot([], [], color=BLUE, linewidth=6, alpha=0.3)[0]: "allowed laws",
        axes.plot(*worst @ _CORNERS, "o", color=ORANGE)[0]: "worst case",
        axes.plot([], [], ":", color=GREY)[0]: "equal divergence",
    }
    axes.set(aspect="equal", xlim=(-0.15, 1.0), ylim=(-0.1, 0.97))
    axes.set_axis_off()
    return finish(axes, "", "", legend, **BESIDE)
