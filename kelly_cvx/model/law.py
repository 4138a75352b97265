"""A law of the outcomes: P(x | all that is known before the bet)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model.base import Array, Quantity, instance_of
from kelly_cvx.model.flow import Field, Flow, each
from kelly_cvx.model.market import Market
from kelly_cvx.model.plan import Plan
from kelly_cvx.model.quantity import LAW
from kelly_cvx.model.rows import Rows
from kelly_cvx.model.values import at


class Law(Plan):
    """The probability of each outcome in each state, or after each history.

    A solution's ``adversary`` is one. It can be given wherever a law is asked for.
    """

    _law: Field

    def __init__(self, flow: Flow, law: Field) -> None:
        self._set(_flow=flow, _law=law)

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
        return self._law[layer][:, node].copy()

    def _columns(self) -> Sequence[Any]:
        return self.market.outcomes

    def _numbers(self, layer: int) -> Array:
        return self._law[layer]


def as_law(market: Market, law: Law | Quantity) -> Law:
    """Read a law, and check it at every node that it reaches."""
    instance_of(market, "market", Market)
    rows = None
    if isinstance(law, Law):
        law._check_fits(market, "law")
        flow = next(market._layouts(law._flow.needs))
        field = law._on(flow, law._law)
    else:
        rows = Rows.read(market._read(law, "law", LAW), market._axes, "law", "x")
        flow = next(market._layouts(rows.values.needs))
        field = columns_first(flow, rows)
    impossible = each(lambda p, log_q: (p > 0) & np.isneginf(log_q), field, flow.log_q)
    faulty = rows is not None and rows.faulty.any()
    if not faulty and not any(each(np.any, impossible)):
        return Law(flow, field)
    reached = flow.reach(each(lambda p, log_q: (p > 0) & np.isfinite(log_q), field, flow.log_q))
    if rows is not None:
        for index, here in zip(flow.spread(rows.values, np.arange(len(rows.sums))), reached):
            rows.refuse(index, here)
    for layer, here in enumerate(reached):
        for x, node in np.argwhere(impossible[layer] & here).tolist():
            where = at(flow.describe(layer, node) | {"x": market.outcomes[x]})
            raise ModelError(
                f"law{where} is {field[layer][x, node]:.12g}, but the odds there are inf: "
                "that outcome cannot happen"
            )

    def mended(p: Array, wrong: Array, implied: Array) -> Array:
        return np.where(wrong.any(axis=0) | ~p.any(axis=0), implied, p)

    return Law(flow, each(mended, field, impossible, flow.implied))


def columns_first(flow: Flow, rows: Rows) -> Field:
    """Lay rows out as one array of (columns, nodes) a layer."""
    field = flow.spread(rows.values, rows.clean.matrix)
    return each(lambda a, nodes: np.broadcast_to(a[0].T, (a.shape[2], nodes)), field, flow.sizes)
