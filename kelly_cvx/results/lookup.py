"""What strategies and laws share: a vector for every node of a flow, found by its labels."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.tree import Tree
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.inputs.values import at
from kelly_cvx.model.market import Market
from kelly_cvx.numerics.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

MAX_FRAME_ROWS = 20_000_000
_SAME_BET = 1e-8  # histories whose vectors are this close need not be told apart
_SHOWN_COLUMNS = 6


class NodeTable(Immutable, Printable):
    """A vector for everything that can be known before a bet."""

    market: Market
    """The market that it was made for."""
    _flow: Flow

    def _columns(self) -> Sequence[Any]:
        raise NotImplementedError

    def _numbers(self, layer: int) -> Array:
        """Give what is shown of a layer, as (columns, nodes)."""
        raise NotImplementedError

    def _find(self, t: Any, y: Any, x_prev: Any, ys: Any, xs_prev: Any) -> tuple[int, int]:
        """Find the layer and the node that a user's arguments name."""
        flow, axes = self._flow, self._flow.process.axes
        path = None
        if ys is not None or xs_prev is not None:
            if not (t is None and y is None and x_prev is None):
                raise ModelError(
                    "give either the history (ys, xs_prev) or the state (t, y, x_prev)"
                )
            path = _path(axes, ys, xs_prev)
            t, signal = len(path) // 2, path[-1]
            previous = path[-2] if t else axes.previous
        else:
            if y is None and len(axes.signals) > 1:
                raise ModelError("y is needed: give this round's signal")
            signal = 0 if y is None else axes.signals.index(y, "y")
            previous = None if x_prev is None else axes.outcomes.index(x_prev, "x_prev")
        if t is None and 1 < axes.horizon < math.inf:
            raise ModelError(f"t is needed: give the round, from 0 to {axes.horizon - 1}")
        least = -axes.horizon if axes.horizon < math.inf else 0
        t = whole_number(0 if t is None else t, "t", least, axes.horizon - 1)
        t += int(axes.horizon) if t < 0 else 0
        layer = flow.layer_of(t)
        if isinstance(flow, Tree):
            return layer, self._find_history(flow, t, signal, previous, path)
        if flow.depends.previous and previous is None and (t or axes.horizon == math.inf):
            raise ModelError("x_prev is needed: this market's bets depend on the previous outcome")
        node = signal
        if flow.depends.previous:
            node += len(axes.signals) * ((axes.previous or 0) if previous is None else previous)
        if flow.void[layer][node]:
            raise ModelError(f"no outcome can happen{at(flow.describe(layer, node))}")
        return layer, node

    def _find_history(
        self, flow: Tree, t: int, signal: int, previous: int | None, path: Array | None
    ) -> int:
        level = flow.levels[t]
        matches = level.signal == signal
        if path is not None:
            matches = (level.paths == path[:, None]).all(axis=0)
        elif previous is not None and (t or self.market.previous is not None):
            matches &= level.previous == previous
        if not matches.any():
            raise ModelError(f"that history cannot occur in round {t}, so it has no entry")
        reached = matches & self._relevant(t)
        nodes = np.flatnonzero(reached if reached.any() else matches)
        if np.ptp(self._numbers(t)[:, nodes], axis=1).max() > _SAME_BET:
            raise ModelError(
                f"in round {t} the answer depends on more of the past than was given: "
                "add x_prev, or give the history as ys and xs_prev"
            )
        return int(nodes[0])

    def _relevant(self, layer: int) -> Array | bool:
        """Mark the nodes at which the vectors mean something."""
        return True

    def _layer_of_each_round(self, rounds: int) -> Array:
        flow, t = self._flow, np.arange(rounds)
        starts = np.array([flow.round_of(layer) for layer in range(len(flow))])
        latest = np.searchsorted(starts, t, side="right") - 1
        return np.asarray(latest - (starts[latest] - t) % flow.depends.period)

    def to_frame(self) -> "pd.DataFrame":
        """Give a DataFrame with a row for each state, or history, that can occur.

        The index holds ``t``, ``x_prev`` and ``y`` as far as they matter, or ``ys`` and
        ``xs_prev``. It needs pandas, and is limited to 20,000,000 rows.
        """
        import pandas as pd

        flow, axes = self._flow, self._flow.process.axes
        rounds = 1 if math.isinf(axes.horizon) else int(axes.horizon)
        if flow.uniform and rounds * flow.sizes[0] > MAX_FRAME_ROWS:
            raise TooLargeError(
                f"the frame would have up to {rounds * flow.sizes[0]:,} rows, and the limit is "
                f"{MAX_FRAME_ROWS:,}. Look up the rounds that you need one at a time"
            )
        index: dict[str, Any] = {}
        if isinstance(flow, Tree):
            numbers = np.hstack([self._numbers(i) for i in range(len(flow))]).T
            index["t"] = np.repeat(np.arange(rounds), flow.sizes)
            for name in ("ys", "xs_prev"):
                index[name] = [past for level in flow.levels for past in level.tuples(name)]
        else:
            layers = self._layer_of_each_round(rounds)
            t, node = np.nonzero(np.array(flow.reachable)[layers])
            numbers = np.array([self._numbers(i) for i in range(len(flow))])[layers[t], :, node]
            previous, signal = np.divmod(node, len(axes.signals))
            if axes.horizon < math.inf:
                index["t"] = t
            if flow.depends.previous:
                index["x_prev"] = axes.outcomes.take(previous)
            if len(axes.signals) > 1 or not index:
                index["y"] = axes.signals.take(signal)
        columns = pd.Index(self._columns(), tupleize_cols=False)
        keys = pd.DataFrame(index).set_index(list(index)).index
        return pd.DataFrame(numbers, index=keys, columns=columns)

    def _summary(self) -> Summary:
        flow = self._flow

        def rows() -> Iterator[list[Any]]:
            for layer in range(len(flow)):
                numbers = self._numbers(layer)
                for node in np.flatnonzero(flow.reachable[layer]).tolist():
                    yield [
                        *flow.describe(layer, node).values(),
                        *numbers[:_SHOWN_COLUMNS, node].tolist(),
                    ]

        columns = self._columns()
        hidden = len(columns) - _SHOWN_COLUMNS
        more = [f"and {hidden:,} more columns"] if hidden > 0 else []
        header = [*flow.describe(0, 0), *columns[:_SHOWN_COLUMNS]]
        return Summary(type(self).__name__, header=header, rows=rows(), notes=more)


def _path(axes: Axes, ys: Any, xs_prev: Any) -> Array:
    """Interleave a history's positions as y0 x0 y1 ... yt."""
    for name, given in (("ys", ys), ("xs_prev", xs_prev)):
        if given is not None and (isinstance(given, str) or not hasattr(given, "__len__")):
            raise ModelError(f"{name} must be a sequence of labels, not {given!r}")
    outcomes = axes.outcomes.indices([] if xs_prev is None else xs_prev, "xs_prev")
    if ys is None and len(axes.signals) > 1:
        raise ModelError("ys is needed: give the signals up to and including this round's")
    signals = np.zeros(len(outcomes) + 1, int) if ys is None else axes.signals.indices(ys, "ys")
    if len(signals) != len(outcomes) + 1:
        raise ModelError(
            f"ys has {len(signals)} signals and xs_prev {len(outcomes)} outcomes, but ys includes "
            "this round's signal and so has one more"
        )
    return np.insert(signals, np.arange(1, len(signals)), outcomes)
