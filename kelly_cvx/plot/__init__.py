"""Figures. Each takes ``ax=`` and returns it. They need Matplotlib: install the ``plot`` extra."""

from kelly_cvx.plot.duality import convergence, dual_function, sensitivity
from kelly_cvx.plot.geometry import simplex, tree
from kelly_cvx.plot.rounds import backtest, bets, wealth

__all__ = [
    "backtest",
    "bets",
    "convergence",
    "dual_function",
    "sensitivity",
    "simplex",
    "tree",
    "wealth",
]
