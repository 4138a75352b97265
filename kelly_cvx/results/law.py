"""A law of the outcomes: P(x | all that is known before the bet)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow, at_nodes
from kelly_cvx.flow.layers import Field
from kelly_cvx.model.laws import CompiledLaw
from kelly_cvx.model.market import Market
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import dense, picking
from kelly_cvx.results.lookup import NodeTable


class Law(NodeTable):
    """The probability of each outcome in each state, or after each history.

    A solution's ``adversary`` is one. It can be given wherever a law is asked for.
    """

    compiled: CompiledLaw
    """For the package's own use."""

    def __init__(self, market: Market, flow: Flow, chances: Field) -> None:
        flow, chances = flow.by_round, flow.to_rounds(chances, at_nodes)
        self._set(market=market, _flow=flow, compiled=CompiledLaw(market.compiled, flow, chances))

    def probabilities(
        self,
        t: int | None = None,
        y: Any = None,
        x_prev: Any = None,
        *,
        ys: Sequence[Any] | None = None,
        xs_prev: Sequence[Any] | None = None,
    ) -> Array:
        """Give the probabilities in the order of ``market.outcomes``. See :meth:`Strategy.bet`."""
        layer, node = self._find(t, y, x_prev, ys, xs_prev)
        return self._numbers(layer)[:, node].copy()

    def next_signals(
        self,
        t: int | None = None,
        y: Any = None,
        x_prev: Any = None,
        *,
        ys: Sequence[Any] | None = None,
        xs_prev: Sequence[Any] | None = None,
    ) -> Array:
        """Give the law of the next signal after each outcome, as ``[x, y_next]``.

        Where the market's dynamics are uncertain, an adversary has chosen its own.
        """
        layer, node = self._find(t, y, x_prev, ys, xs_prev)
        flow = self._flow
        moves = flow.sampled(self.compiled.chances)
        if layer == len(moves):
            raise ModelError("no signal follows the last round")
        cells = node + flow.sizes[layer] * np.arange(flow.outcomes)
        _, shown = flow.states((layer + 1) % len(flow))
        return dense(moves[layer].explicit[cells] @ picking(shown, len(self.market.signals)))

    def _columns(self) -> Sequence[Any]:
        return self.market.outcomes

    def _numbers(self, layer: int) -> Array:
        return self.compiled.chances[layer]
