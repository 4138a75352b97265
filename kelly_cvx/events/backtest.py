"""Walk forward through past events, staking each from what came before it alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kelly_cvx.books.odds import FAIR
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.events.events import Events
from kelly_cvx.events.features import EventFeatures
from kelly_cvx.events.rules import PlugIn, Robust
from kelly_cvx.inputs.scalars import fraction, whole_number
from kelly_cvx.numerics.arrays import Array, log, read_only
from kelly_cvx.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

_GROWTH_BETWEEN_FITS = 1.1


class Performance(NamedTuple):
    """How one rule did.

    Attributes
    ----------
    log_wealth : float
        At the end, in nats, from a start of zero.
    standard_error : float
        Of that, treating the groups' log returns as independent.
    drawdown : float
        The largest fall from a peak, as a fraction of the peak.
    bets : int
        The number of events with a stake.
    """

    log_wealth: float
    standard_error: float
    drawdown: float
    bets: int


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Printable):
    """The record of four rules: ``"robust"``, ``"plug-in"``, ``"half Kelly"`` and ``"no bet"``.

    Index it by a rule's name for its :class:`Performance`.

    Attributes
    ----------
    stakes : dict of numpy.ndarray
        For each rule, the shares of the group's bankroll staked, shaped like ``events.odds``.
    log_wealth : dict of numpy.ndarray
        For each rule, log wealth after each group that follows the warm-up.
    settled : numpy.ndarray
        The number of events settled by then.
    arbitrages : int
        The events after the warm-up whose prices promise a sure profit. No rule stakes them.
    arbitrage_log_wealth : float
        What they would have added, had the prices been real.
    """

    stakes: dict[str, Array]
    log_wealth: dict[str, Array]
    settled: Array
    arbitrages: int
    arbitrage_log_wealth: float

    def __getitem__(self, rule: str) -> Performance:
        path = np.concatenate([[0.0], self.log_wealth[rule]])
        error = np.nan
        if len(path) > 2 and np.isfinite(path[-1]):
            error = np.diff(path).std(ddof=1) * np.sqrt(len(path) - 1)
        drawdown = 0.0 - np.expm1((path - np.maximum.accumulate(path)).min())
        return Performance(
            float(path[-1]), float(error), float(drawdown), int(self.stakes[rule].any(axis=1).sum())
        )

    def to_frame(self) -> "pd.DataFrame":
        """Give each rule's performance as a row."""
        import pandas as pd

        return pd.DataFrame([self[rule] for rule in self.stakes], index=list(self.stakes))

    def _summary(self) -> Summary:
        rows = [
            (
                rule,
                f"{p.log_wealth:+.3f}",
                f"{p.standard_error:.3f}",
                f"{p.drawdown:.1%}",
                f"{p.bets:,}",
            )
            for rule, p in ((rule, self[rule]) for rule in self.stakes)
        ]
        notes = [
            "Apparent arbitrages, left unstaked because they are usually stale prices: "
            f"{self.arbitrages:,}. They would have added {self.arbitrage_log_wealth:.3f} nats."
        ]
        header = ("rule", "log wealth", "standard error", "drawdown", "bets")
        return Summary(
            "Backtest",
            [("events", f"{len(self.stakes['robust']):,}")],
            header,
            rows,
            notes * bool(self.arbitrages),
        )


def backtest(
    events: Events,
    features: Mapping[Any, Callable[..., Any]],
    confidence: float = 0.95,
    *,
    warmup: int | None = None,
    refit_every: int | None = None,
) -> Backtest:
    """Compare robust, plug-in and half Kelly with not betting, on events that each had not seen.

    The events of a group are staked at once. Their stakes are scaled down together until the cash
    left is what staking them one after another would leave if all lost, so the bankroll is never
    exceeded.

    Parameters
    ----------
    events, features, confidence
        As for :func:`fit`. Rows are taken in order, unless the groups are dates.
    warmup : int, optional
        The events to watch before betting: by default 100, or a fifth of them if that is fewer.
    refit_every : int, optional
        The events between fits. By default, the rules are refitted when the past has grown by 10%.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"home": 1.9, "away": 1.9, "won": list("HA") * 100})
    >>> events = kc.Events.from_frame(frame, odds={"H": "home", "A": "away"}, result="won")
    >>> kc.backtest(events, {"home": lambda x: x == "H"})["robust"].bets
    0
    """
    read, confidence = EventFeatures(events, features), fraction(confidence, "confidence")
    count, (order, starts) = len(events), events.compiled.groups()
    warmup = max(min(100, count // 5), 1) if warmup is None else whole_number(warmup, "warmup")
    every = None if refit_every is None else whole_number(refit_every, "refit_every")
    edges = np.append(starts[starts >= warmup], count)
    if len(edges) < 2:
        raise ModelError(
            f"no group of events starts after the warmup of {warmup}: there are {count} events"
        )

    robust, plug_in = np.zeros((2, *events.odds.shape))
    done = int(edges[0])
    with Progress("backtest", "event", count - done) as progress:
        while done < count:
            due = done + every if every else done * _GROWTH_BETWEEN_FITS
            until = int(edges[np.searchsorted(edges, min(due, count))])
            past, coming = order[:done], order[done:until]
            rule = Robust.fitted(read, past, events.results[past], confidence)
            naive = PlugIn.fitted(read.offers[past], read.values[past], rule.evidence)
            robust[coming] = rule.stakes(read.offers[coming], read.values[coming])
            plug_in[coming] = naive.stakes(read.offers[coming], read.values[coming])
            progress.advance(until - done)
            done = until

    played, offsets = order[edges[0] :], edges[:-1] - edges[0]
    stale = played[events.margins[played] < -FAIR]
    robust[stale] = plug_in[stale] = 0
    stakes = {"robust": robust, "plug-in": plug_in, "half Kelly": plug_in / 2, "no bet": 0 * robust}
    winners, log_wealth = events.results[played], {}
    for name, staked in stakes.items():
        staked[played] = _from_one_bankroll(staked[played], offsets)
        gains = staked[played, winners] * events.odds[played, winners] - staked[played].sum(axis=1)
        log_wealth[name] = read_only(
            log(np.maximum(1 + np.add.reduceat(gains, offsets), 0)).cumsum()
        )
        read_only(staked)
    return Backtest(
        stakes,
        log_wealth,
        edges[1:],
        len(stale),
        0.0 - float(np.log1p(events.margins[stale]).sum()),
    )


def _from_one_bankroll(stakes: Array, starts: Array) -> Array:
    at_risk = stakes.sum(axis=1)
    wanted, allowed = (
        np.add.reduceat(at_risk, starts),
        1 - np.multiply.reduceat(np.maximum(1 - at_risk, 0), starts),
    )
    share = np.minimum(np.minimum(allowed, 1 - 1e-12) / np.maximum(wanted, 1e-300), 1.0)
    return np.asarray(stakes * np.repeat(share, np.diff(starts, append=len(stakes)))[:, None])
