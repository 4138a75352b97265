"""A law of the outcomes: P(x | all that is known before the bet)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.distributions import Distributions
from kelly_cvx.inputs.roles import LAW
from kelly_cvx.inputs.values import at
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.market import Market
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.lookup import NodeTable


@dataclass(frozen=True, eq=False)
class CompiledLaw:
    """A law as one array a layer."""

    market: CompiledMarket
    flow: Flow
    chances: Field

    def on(self, flow: Flow) -> Field:
        """Restate the law on a flow that remembers at least as much."""
        return self.flow.restate(self.chances, flow)


class Law(NodeTable):
    """The probability of each outcome in each state, or after each history.

    A solution's ``adversary`` is one. It can be given wherever a law is asked for.
    """

    compiled: CompiledLaw
    """For the package's own use."""

    def __init__(self, market: Market, flow: Flow, chances: Field) -> None:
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

    def _columns(self) -> Sequence[Any]:
        return self.market.outcomes

    def _numbers(self, layer: int) -> Array:
        return self.compiled.chances[layer]


def read_law(market: CompiledMarket, law: Law | Quantity) -> CompiledLaw:
    """Read a law, and check it at every node that it reaches."""
    given = None
    if isinstance(law, Law):
        market.require_fit(law.compiled.market, law.compiled.flow.depends, "law")
        flow = market.layouts.smallest(law.compiled.flow.depends)
        chances = law.compiled.on(flow)
    else:
        given = Distributions.read(market.read(law, "law", LAW), market.axes, "law", "x")
        flow = market.layouts.smallest(given.values.depends)
        chances = flow.columns(given.clean)
    possible = finite(flow.log_p_odds)
    impossible = each(lambda p, can: (p > 0) & ~can, chances, possible)
    if (given is None or not given.faulty.any()) and not any(each(np.any, impossible)):
        return CompiledLaw(market, flow, chances)

    reached = flow.reach(each(lambda p, can: (p > 0) & can, chances, possible))
    if given is not None:
        refuse_reached(given, flow, reached)
    for layer, here in enumerate(reached):
        for x, node in np.argwhere(impossible[layer] & here).tolist():
            where = at(flow.describe(layer, node) | {"x": market.axes.outcomes.names[x]})
            raise ModelError(
                f"law{where} is {chances[layer][x, node]:.12g}, but the odds there are inf: "
                "that outcome cannot happen"
            )

    def mended(p: Array, wrong: Array, implied: Array) -> Array:
        return np.where(wrong.any(axis=0) | ~p.any(axis=0), implied, p)

    return CompiledLaw(market, flow, each(mended, chances, impossible, flow.implied))


def refuse_reached(given: Distributions, flow: Flow, reached: Field) -> None:
    """Refuse the first faulty distribution at a node that is reached."""
    for points, here in zip(flow.spread(given.values, np.arange(len(given.sums))), reached):
        given.refuse(points, here)
