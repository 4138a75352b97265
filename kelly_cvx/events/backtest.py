"""Walk forward through past events, staking each from what came before it alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.events.events import Events
from kelly_cvx.events.frames import VOID
from kelly_cvx.events.policy import read_limits
from kelly_cvx.events.rule import GROWTH_BETWEEN_FITS, Record
from kelly_cvx.events.staking import net_returns, together
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.numerics.arrays import Array, log, read_only
from kelly_cvx.progress import Progress

if TYPE_CHECKING:
    import pandas as pd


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
        The events after the warm-up whose prices promise a sure profit.
    arbitrage_log_wealth : float
        What that profit would have added, had the prices been real. Zero if they were staked.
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
            notes * bool(self.arbitrage_log_wealth),
        )


def backtest(
    events: Events,
    features: Mapping[Any, Callable[..., Any]] | None = None,
    confidence: float = 0.95,
    *,
    model: Any = None,
    arbitrages: str = "skip",
    max_stake: Any = None,
    leverage: float = 1.0,
    warmup: int | None = None,
    refit_every: int | None = None,
) -> Backtest:
    """Compare robust, plug-in and half Kelly with not betting, on events that each had not seen.

    The robust stakes of a group are those that :meth:`Policy.stakes` gives after a :func:`fit` to
    the earlier groups. Plug-in is plain Kelly: on the model as it is or, with features, on the
    fitted law. Half Kelly halves its stakes.

    Parameters
    ----------
    events, features, confidence, model, arbitrages
        As for :func:`fit`. The events need groups that are dates, periods or numbers.
    max_stake, leverage : optional
        Limits on each group's stakes, as for :meth:`Policy.stakes`.
    warmup : int, optional
        The events to watch before betting: by default 100, or a fifth of them if that is fewer.
    refit_every : int, optional
        The events between fits. By default, the rules are refitted when the past has grown by 10%.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"home": 1.9, "away": 1.9, "won": list("HA") * 100})
    >>> frame["day"], odds = frame.index // 5, {"H": "home", "A": "away"}
    >>> events = kc.Events.from_frame(frame, odds=odds, result="won", group="day")
    >>> kc.backtest(events, {"home": lambda x: x == "H"})["robust"].bets
    0
    """
    record = Record(events, features, model, confidence, arbitrages)
    limits, count = read_limits(events.outcomes, max_stake, leverage), len(events)
    edges, order = _edges(events, warmup), np.argsort(record.groups, kind="stable")
    every = None if refit_every is None else whole_number(refit_every, "refit_every")

    robust, plug_in = np.zeros((2, *events.odds.shape))
    done = int(edges[0])
    with Progress("backtest", "event", count - done) as progress:
        while done < count:
            due = done + every if every else done * GROWTH_BETWEEN_FITS
            until = int(edges[np.searchsorted(edges, min(due, count))])
            rule, coming = record.rule(done), order[done:until]
            offers, groups = record.offers[coming], record.groups[coming]
            robust[coming] = together(rule.stakes(offers, groups, groups), offers, groups, limits)
            plug_in[coming] = together(rule.plain_stakes(offers), offers, groups, limits)
            progress.advance(until - done)
            done = until

    stakes = {"robust": robust, "plug-in": plug_in, "half Kelly": plug_in / 2, "no bet": 0 * robust}
    played, log_wealth = order[edges[0] :], {}
    winners = events.results[played]
    for name, staked in stakes.items():
        returns = net_returns(read_only(staked), events.odds, events.compiled.layout.commission)
        gains = np.add.reduceat(returns[played, winners] * (winners != VOID), edges[:-1] - edges[0])
        log_wealth[name] = read_only(log(np.maximum(1 + gains, 0)).cumsum())
    margins = events.margins[played[record.offers.arbitrages[played]]]
    sure_profit = 0.0 - float(np.log1p(margins).sum()) if arbitrages == "skip" else 0.0
    return Backtest(stakes, log_wealth, edges[1:], len(margins), sure_profit)


def _edges(events: Events, warmup: int | None) -> Array:
    """Count the events before each group that follows the warm-up, and then all of them."""
    count, groups = len(events), events.compiled.groups
    if not (groups and groups.timed):
        raise ModelError(
            "backtest needs the order of time, and never takes it from the order of the rows. Give "
            "the events group=, a column of dates, periods or numbers that rise with time. Convert "
            "text such as 31/01/2024 with pandas.to_datetime. If the rows really are in order of "
            "time, number them: frame['n'] = range(len(frame))"
        )
    edges = np.cumsum(np.bincount(groups.numbers))
    warmup = max(min(100, count // 5), 1) if warmup is None else whole_number(warmup, "warmup")
    if (edges >= warmup).sum() < 2:
        raise ModelError(
            f"no group of events starts after the warmup of {warmup}: there are {count} events"
        )
    return edges[edges >= warmup]
