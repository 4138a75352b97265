"""The values V and Q of Theorem 5, round by round and in the user's units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kelly_cvx.flow.flow import Mass
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.process import rounds_weight
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array, check_entries


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """A backward pass at given multipliers, kept so that V and Q can be read off it."""

    instance: Instance
    theta: Array
    sweep: Sweep
    doomed: Field | None = None
    """The nodes from which a reward of minus infinity cannot be avoided."""
    mass: Mass | None = None
    recurse: "Callable[[Array], ValueFunction] | None" = None
    """Gives the values round by round at θ, if this pass left out what follows each round."""

    @cached_property
    def by_round(self) -> "ValueFunction":
        """The values to read V and Q from."""
        return self if self.recurse is None else self.recurse(self.theta)

    @cached_property
    def _reward(self) -> Field:
        return self.instance.features.reward(self.instance.flow, self.theta)

    @cached_property
    def _centring(self) -> Array:
        """What centring the features took out of each layer's reward."""
        return self.instance.features.centring(self.instance.flow, self.theta)

    @cached_property
    def _centring_ahead(self) -> list[float]:
        """What that adds up to from the start of each layer, and zero after the last."""
        flow = self.instance.flow
        totals = [0.0] * (len(flow) + 1)
        for layer in reversed(range(len(flow))):
            totals[layer] = self._centring_from(layer, flow.round_of(layer), totals[layer + 1])
        return totals

    def _centring_from(self, layer: int, t: int, after_layer: float) -> float:
        flow = self.instance.flow
        if flow.process.endless:  # an episode has no centring, and a long-run V is only relative
            return 0.0
        end = flow.round_of(layer + 1) if layer + 1 < len(flow) else flow.process.horizon
        within = self._centring[layer] * rounds_weight(flow.discount, end - t)
        return float(within + flow.discount ** (end - t) * after_layer)

    def V(self, t: int) -> Array:
        """Give V for each node."""
        return self._unless_doomed(self.instance.flow.layer_of(t), self._finite_V(t))

    def _finite_V(self, t: int) -> Array:
        layer = self.instance.flow.layer_of(t)
        return self.sweep.V(layer, t) + self._centring_from(
            layer, t, self._centring_ahead[layer + 1]
        )

    def Q(self, t: int) -> Array:
        """Give Q for each cell."""
        flow = self.instance.flow
        layer = flow.layer_of(t)
        V_next = self._finite_V(t + 1) if t + 1 < flow.process.horizon else np.zeros(())
        Q = flow.Q(layer, self._reward, V_next) + self._centring[layer]
        return self._unless_doomed(
            layer, np.where(self.instance.log_p_odds[layer] > -np.inf, Q, -np.inf)
        )

    def occupancy(self, t: int) -> Array:
        """Give the probability of each node or, at an infinite horizon, its weighted visits."""
        assert self.mass is not None
        flow = self.instance.flow
        nodes = self.mass.nodes[flow.layer_of(t)]
        return nodes * flow.weights[0] if math.isinf(flow.process.horizon) else nodes

    def _unless_doomed(self, layer: int, values: Array) -> Array:
        return values if self.doomed is None else np.where(self.doomed[layer], -np.inf, values)


@dataclass(frozen=True, eq=False, repr=False)
class Rounds:
    """One array a round: index it by ``t``, or stack it with ``numpy.asarray``.

    A round's axes are ``y``, with ``x_prev`` in front if anything reads it. Over histories they
    are ``y0 x0 ... yt``, with NaN for a history that cannot occur. Q has ``x`` last.
    """

    compiled: ValueFunction
    """For the package's own use."""
    name: Literal["V", "Q", "occupancy"]

    def __len__(self) -> int:
        horizon = self.compiled.instance.flow.process.horizon
        return 1 if math.isinf(horizon) else int(horizon)

    def __getitem__(self, index: Any) -> Any:
        t, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(t, slice):
            return np.asarray(self)[index]
        flow = self.compiled.by_round.instance.flow
        t = whole_number(t, "t", -len(self), flow.process.horizon - 1) % len(self)
        numbers = getattr(self.compiled.by_round, self.name)(t).T
        shape, places = flow.node_axes(flow.layer_of(t))
        table = np.full((math.prod(shape), *numbers.shape[1:]), np.nan)
        table[places] = numbers
        return table.reshape(shape + numbers.shape[1:])[tuple(rest)]

    def __iter__(self) -> Iterator[Array]:
        return (self[t] for t in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        check_entries(len(self) * self[0].size, "the values of all rounds", "Index them by t")
        return np.array(list(self), dtype=dtype)

    def __repr__(self) -> str:
        return f"<{self.name} for {len(self):,} round(s); index it by t>"
