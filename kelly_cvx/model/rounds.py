"""The values V and Q of Theorem 5, round by round and in the user's units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.model.base import Array, whole_number
from kelly_cvx.model.flow import Field, Sweep, rounds_weight
from kelly_cvx.model.problem import Instance
from kelly_cvx.model.values import check_entries


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """A backward pass at given multipliers, kept so that V and Q can be read off it."""

    instance: Instance
    theta: Array
    values: Field
    levels: list[float]

    @classmethod
    def of(cls, instance: Instance, theta: Array, sweep: Sweep) -> "ValueFunction":
        """Keep what is needed of a sweep."""
        return cls(instance, theta, sweep.values, sweep.levels)

    @cached_property
    def _offsets(self) -> Array:
        return self.instance.features.offsets(self.instance.flow, self.theta)

    @cached_property
    def _reward(self) -> Field:
        return self.instance.features.reward(self.instance.flow, self.theta)

    @cached_property
    def _levels(self) -> list[float]:
        """Add back what centring the features took out of each layer's values."""
        flow = self.instance.flow
        discount, horizon = flow.market.discount, flow.market.horizon
        if flow.market._average:
            return self.levels
        starts = [*map(flow.round_of, range(len(flow))), horizon]
        levels, ahead = list(self.levels), 0.0
        for i in reversed(range(len(flow))):
            rounds = starts[i + 1] - starts[i]
            ahead = self._offsets[i] * rounds_weight(discount, rounds) + discount**rounds * ahead
            levels[i] += ahead
        return levels

    def v(self, t: int) -> Array:
        """Give V for each node."""
        flow = self.instance.flow
        i = flow.layer_of(t)
        level = self._levels[i]
        if i == flow.middle:
            # Each round inside a fold adds the same constant, discounted.
            end, discount = flow.round_of(i + 1), flow.market.discount
            gap = (self.values[i] - self.values[i + 1])[flow.reachable[i]].max()
            share = rounds_weight(discount, end - t) / rounds_weight(discount, end - i)
            after = self._levels[i + 1] - gap
            level = after + share * (level - after)
        return np.asarray(self.values[i] + level)

    def q(self, t: int) -> Array:
        """Give Q for each cell."""
        flow = self.instance.flow
        i = flow.layer_of(t)
        q = self._reward[i] + self._offsets[i]
        if t + 1 < flow.market.horizon:
            q = q + flow.steps[i].pull(flow.market.discount * self.v(t + 1))
        return np.where(np.isneginf(self.instance.log_q[i]), -np.inf, q)


@dataclass(frozen=True, eq=False, repr=False)
class Rounds:
    """One array a round: index it by ``t``, or stack it with ``numpy.asarray``.

    A round's axes are ``y``, with ``x_prev`` in front if anything reads it. Over histories they
    are ``y0 x0 ... yt``, with NaN for a history that cannot occur. Q has ``x`` last.
    """

    _function: ValueFunction
    _by_outcome: bool

    def __len__(self) -> int:
        horizon = self._function.instance.flow.market.horizon
        return 1 if math.isinf(horizon) else int(horizon)

    def __getitem__(self, index: Any) -> Any:
        t, *rest = index if isinstance(index, tuple) else (index,)
        if isinstance(t, slice):
            return np.asarray(self)[index]
        flow = self._function.instance.flow
        t = whole_number(t, "t", -len(self), flow.market.horizon - 1) % len(self)
        numbers = self._function.q(t).T if self._by_outcome else self._function.v(t)
        shape, places = flow.node_axes(flow.layer_of(t))
        table = np.full((math.prod(shape), *numbers.shape[1:]), np.nan)
        table[places] = numbers
        return table.reshape(shape + numbers.shape[1:])[tuple(rest)]

    def __iter__(self) -> Iterator[Array]:
        return (self[t] for t in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        check_entries(len(self) * self[0].size, "the values of all rounds")
        return np.array(list(self), dtype=dtype)

    def __repr__(self) -> str:
        return f"<{'Q' if self._by_outcome else 'V'} for {len(self):,} round(s); index it by t>"
