"""A candidate's stakes, which unlike a strategy's may be malformed."""

from typing import Any

import numpy as np

from kelly_cvx.books.book import Bets
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each
from kelly_cvx.inputs.distributions import as_columns
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.strategy import CompiledStrategy, Strategy, strategy_in

ALL_STAKED = 1e-6
"""Stakes that sum to one within this are taken to hold no cash."""


class Candidate:
    """Stakes exactly as they were given."""

    def __init__(self, problem: Problem, candidate: Any) -> None:
        self._problem = problem
        market, self._strategy = problem.compiled.market, strategy_in(candidate)
        self._kind = market.offer.kind
        if self._strategy is not None:
            depends = self._strategy.compiled.flow.depends
            market.require_fit(self._strategy.compiled.market, depends, "candidate")
        else:
            role = self._kind.stakes_role
            values = market.read(candidate, "candidate", role)
            self._values, depends = as_columns(values, market.axes, role.natural), values.depends
        self.depends = depends | problem.compiled.depends

    def on(self, flow: Flow) -> Field:
        """Lay the stakes out on a flow. In a terminal state, whatever was given is no choice."""
        if (terminal := flow.process.terminal) is None:
            return self._given(flow)
        return [
            np.where(terminal[flow.states(layer)[1]], flow.implied[layer], stakes)
            for layer, stakes in enumerate(self._given(flow))
        ]

    def _given(self, flow: Flow) -> Field:
        if self._strategy is None:
            return flow.columns(self._values)
        return each(lambda bets: bets.stakes, self._strategy.compiled.on(flow))

    def sound(self) -> Strategy:
        """Give the nearest strategy: without rounding, and with an even spread for nonsense."""
        kind = self._kind
        if self._strategy is not None and self._strategy.market is self._problem.market:
            return self._strategy
        compiled = self._problem.compiled.market
        ends = compiled.process.terminal is not None
        if self._strategy and not ends and not self._strategy.compiled.breach(compiled):
            return self._strategy

        def mended(stakes: Array) -> Bets:
            if not compiled.offer.limits.are_usual:
                return kind.from_stakes(np.where(np.isfinite(stakes), stakes, 0.0))
            stakes = np.where(np.isfinite(stakes), np.maximum(stakes, 0), 0.0)
            stakes = np.where(kind.spent(stakes) > 0, stakes, 1.0)
            return kind.from_stakes(stakes / kind.spent(stakes, ALL_STAKED))

        market = self._problem.market
        flow = compiled.layouts.smallest(self.depends)
        return Strategy(market, CompiledStrategy(compiled, flow, each(mended, self.on(flow))))
