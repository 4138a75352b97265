"""A candidate's stakes, which unlike a strategy's may be malformed."""

from typing import Any

import numpy as np

from kelly_cvx.model.base import Array
from kelly_cvx.model.flow import Field, Flow, each
from kelly_cvx.model.problem import Problem
from kelly_cvx.model.quantity import HOLDINGS, LAW
from kelly_cvx.model.strategy import Strategy, from_stakes
from kelly_cvx.model.values import Needs

ROUNDING = 1e-6
"""Stakes that sum to one within this are taken to hold no cash."""


class Candidate:
    """Stakes exactly as they were given."""

    def __init__(self, problem: Problem, candidate: Any) -> None:
        self.market = market = problem.market
        self.strategy = getattr(candidate, "strategy", candidate)
        if isinstance(self.strategy, Strategy):
            self.strategy._check_fits(market, "candidate")
            self.needs: Needs = self.strategy._flow.needs | problem._needs
        else:
            self.values = market._read(
                candidate, "candidate", LAW if market._payoffs is None else HOLDINGS
            )
            self.needs = self.values.needs | problem._needs

    def on(self, flow: Flow) -> Field:
        """Lay the stakes out on a flow."""
        if isinstance(self.strategy, Strategy):
            return each(np.exp, self.strategy._on(flow, self.strategy._log_stakes))
        if self.market._payoffs is None:
            return flow.field(self.values)
        field, assets = flow.spread(self.values, self.values.matrix), len(self.market.assets)
        return each(lambda a, nodes: np.broadcast_to(a[0].T, (assets, nodes)), field, flow.sizes)

    def sound(self) -> Strategy:
        """Give the nearest strategy: without rounding, and with a neutral bet for nonsense."""
        if isinstance(self.strategy, Strategy) and self.strategy.market.cash <= self.market.cash:
            return self.strategy

        def mended(stakes: Array) -> Array:
            stakes = np.where(np.isfinite(stakes), np.maximum(stakes, 0), 0.0)
            stakes = np.where(stakes.any(axis=0) | self.market.cash, stakes, 1.0)
            sums = stakes.sum(axis=0)
            return np.asarray(stakes / np.where((sums < 1 - ROUNDING) & self.market.cash, 1, sums))

        flow = next(self.market._layouts(self.needs))
        return from_stakes(flow, each(mended, self.on(flow)))
