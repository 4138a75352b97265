"""Read a law of the outcomes, as one array a layer."""

from dataclasses import dataclass

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.distributions import Distributions
from kelly_cvx.inputs.labelled import keys_of
from kelly_cvx.inputs.roles import LAW
from kelly_cvx.inputs.values import Dependence, at
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class CompiledLaw:
    """A law as one array a layer."""

    market: CompiledMarket
    flow: Flow
    chances: Field

    @property
    def depends(self) -> Dependence:
        """What the chances depend on."""
        return self.flow.dependence_of(self.chances)

    def on(self, flow: Flow) -> Field:
        """Restate it, with any choice of signals, on a flow that remembers at least as much."""
        return self.flow.restate_law(self.chances, flow)


def read_law(market: CompiledMarket, law: Quantity, argument: str = "law") -> CompiledLaw:
    """Read a quantity or a Law, and check it at every node that it reaches."""
    given, made = None, None if keys_of(law) else getattr(law, "compiled", None)
    if isinstance(made, CompiledLaw):
        market.require_fit(made.market, made.flow.depends, argument)
        flow = market.layouts.smallest(made.flow.depends)
        if _same_bounds(made.market, market):
            chances = made.on(flow)
        else:  # any choice of signals was made within other bounds
            chances = made.flow.restate(made.chances, flow)[:]
    else:
        given = Distributions.read(market.read(law, argument, LAW), market.axes, argument, "x")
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
                f"{argument}{where} is {chances[layer][x, node]:.12g}, but the odds there are inf: "
                "that outcome cannot happen"
            )

    def mended(p: Array, wrong: Array, implied: Array) -> Array:
        return np.where(wrong.any(axis=0) | ~p.any(axis=0), implied, p)

    return CompiledLaw(market, flow, each(mended, chances, impossible, flow.implied))


def _same_bounds(first: CompiledMarket, second: CompiledMarket) -> bool:
    own, other = first.process.bounds, second.process.bounds
    if own is None or other is None:
        return own is other
    return all(a.shape == b.shape and np.array_equal(a.array, b.array) for a, b in zip(own, other))


def refuse_reached(given: Distributions, flow: Flow, reached: Field) -> None:
    """Refuse the first faulty distribution at a node that is reached."""
    for points, here in zip(flow.spread(given.values, np.arange(len(given.sums))), reached):
        given.refuse(points, here)
