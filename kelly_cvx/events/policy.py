"""From a table of results to a stake."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kelly_cvx.books.limits import Limits
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.events import artefacts, cells, upcoming
from kelly_cvx.events.events import Events
from kelly_cvx.events.features import Features
from kelly_cvx.events.frames import VOID
from kelly_cvx.events.rule import Record, Rule
from kelly_cvx.events.source import Source
from kelly_cvx.events.staking import net_returns, together
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import TINY
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.solution import Solution

_OF_A_MODEL = "the model never saw these results. One that was fitted to them proves anything"
_OF_FEATURES = "the features were known before each bet, and chosen without seeing these results"
_ONE_GROUP = np.zeros(1, dtype=int)


class Policy(Immutable, Printable):
    """A staking rule for new events, made by :func:`fit`.

    Attributes
    ----------
    edge : float
        What the record proves: the least expected return an event of the candidate, which staked
        each past group from earlier ones only. The policy bets only if this is positive.
    growth : float
        The least expected log growth an event, in nats, of following the candidate as the policy
        does, through the past events one at a time.
    confidence : float
        The probability that both hold, however often the policy is fitted again.
    shrinkage : float
        The policy's stakes as a share of plain Kelly's, summed over the past events.
    design_effect : float
        How many times more a group's return has varied than if its events were independent. Every
        stake is divided by it.
    trust : float
        The model's share of the candidate's law. The book's own probabilities have the rest.
    observed, implied, weights : dict
        For each feature: its mean at the results, its mean under the odds, and what one unit of it
        adds to the candidate's log probability.
    solution : Solution or None
        The certified answer of the one-round problem whose signals are the events that the
        candidate backed. A policy that never bets has none.
    """

    edge: float
    growth: float
    confidence: float
    shrinkage: float
    design_effect: float
    trust: float
    observed: dict[str, float]
    implied: dict[str, float]
    weights: dict[str, float]
    solution: Solution | None
    _rule: Rule
    _features: Features
    _groups: int

    def __init__(self, record: Record) -> None:
        def named(numbers: Any) -> dict[str, float]:
            return dict(zip(record.features.names, numbers.tolist()))

        past, events = record.offers, len(record.results)
        rule = record.rule(events)
        staked = rule.stakes(past, record.groups, record.groups).sum()
        settled = np.flatnonzero(record.results != VOID)
        by_odds = np.tensordot(past.implied[settled], past.values[settled], 2)
        self._set(
            _rule=rule,
            _features=record.features,
            edge=rule.proved / events,
            growth=rule.guarantee / events,
            confidence=record.confidence,
            shrinkage=float(staked / max(rule.plain_stakes(past).sum(), TINY)),
            design_effect=rule.candidate.design_effect,
            _groups=int(record.groups.max()) + 1,
            trust=rule.candidate.trust,
            observed=named(past.values[settled, record.results[settled]].mean(axis=0)),
            implied=named(by_odds / len(settled)),
            weights=named(rule.candidate.weights),
            solution=rule.solution,
        )

    def bet(self, odds: Any, /, **columns: Any) -> Bet:
        """Stake one new event, as one of a usual group. For several at once, use :meth:`stakes`.

        Parameters
        ----------
        odds : sequence or mapping
            A price for every outcome, in the format that the events were given in. Their
            commission applies too.
        **columns
            What the features and the model read. For runners, one value a runner (by position, or
            by label as the odds are), or one for all.
        """
        offers, labels = upcoming.read(self._features, odds, columns)
        stakes = self._rule.stakes(offers, _ONE_GROUP, _ONE_GROUP)
        gains = net_returns(stakes, offers.odds, self._features.layout.commission)
        return Bet(stakes[0], 1 - float(stakes.sum()), 1 + gains[0], labels)

    def stakes(self, frame: Any, *, max_stake: Any = None, leverage: float = 1.0) -> Any:
        """Stake upcoming events at once, from one bankroll, by :func:`slate`.

        Each event's stakes are divided by the design effect, and held to 90% of the bankroll in
        all. They are then the slate of the laws under which each would be Kelly's alone.

        Parameters
        ----------
        frame : pandas.DataFrame
            Laid out as the past events were. It needs no result. If it lacks their column of
            groups, it is all one group. A row that repeats another in every column is refused.
        max_stake : number or mapping, optional
            A cap on each stake, or one for each outcome.
        leverage : float, default 1
            The most that all the stakes sum to.

        Returns
        -------
        pandas.DataFrame or pandas.Series
            Fractions of the bankroll, with the frame's index: a column for each outcome, or one
            stake for each runner. An event with a missing price has none, so leave out a
            non-runner's row, or mark it in the result's column.
        """
        import pandas as pd

        source, layout = Source(frame), self._features.layout
        limits = read_limits(layout.outcomes, max_stake, leverage)
        found = layout.read(source, upcoming=True)
        stakes = np.zeros((len(source.frame), len(layout.outcomes) or 1))
        if len(found.rows):
            offers = self._features.read(source, found.rows, found.odds, {})
            offered = found.rows >= 0
            if layout.outcomes:
                artefacts.refuse_listed_twice(source, found.rows[:, 0])
            at_once = np.zeros(len(found.rows), dtype=int)
            groups = np.arange(len(at_once)) if layout.group is None else at_once
            if source.has(layout.group) and (read := layout.groups(source, found.rows)):
                groups = read.numbers
            staked = together(self._rule.stakes(offers, groups, at_once), offers, at_once, limits)
            stakes[found.rows[offered], np.nonzero(offered)[1] % stakes.shape[1]] = staked[offered]
        if not layout.outcomes:
            return pd.Series(stakes[:, 0], source.frame.index, name="stake")
        return pd.DataFrame(
            stakes, source.frame.index, pd.Index(layout.outcomes, tupleize_cols=False)
        )

    @property
    def reason(self) -> str:
        """Why the policy bets, or never does."""
        level = f"at {100 * self.confidence:g}% confidence"
        if self.growth > 0:
            return (
                f"The record proves an edge {level}, and the policy stakes {self.shrinkage:.0%} of "
                "what plain Kelly would."
            )
        if self.edge > 0:
            return f"No bet: the record proves an edge {level}, but too small to prove any growth."
        if self._rule.earned > 0:
            return f"No bet: the candidate has made money, but {level} that could be luck."
        return "No bet: on events that it had not seen, the candidate has made no money."

    def why(self, odds: Any, /, **columns: Any) -> str:
        """Say why an event gets a stake, or none. The arguments are those of :meth:`bet`."""
        offers, _ = upcoming.read(self._features, odds, columns)
        if self.growth <= 0 or self._rule.stakes(offers, _ONE_GROUP, _ONE_GROUP).any():
            return self.reason
        if offers.skipped[0]:
            return (
                "No bet: these prices are an apparent arbitrage, which is usually a mistake in "
                "them. Fit with arbitrages='stake' to take such events."
            )
        if np.allclose(self._rule.candidate.law(offers), offers.implied):
            return "No bet: in this event the features and the model favour no outcome."
        margin = 100 * (offers.overround.item() - 1)
        return f"No bet: the edge here does not cover this book's margin of {margin:.1f}%."

    def _summary(self) -> Summary:
        features, events = self._features, len(self._features.past.odds)
        returned = (
            f"{self._rule.earned / events:.3g} an event, and at least {self.edge:.3g} expected"
        )
        facts = [("assumes", _OF_A_MODEL if features.model_columns else _OF_FEATURES)]
        facts.append(("events", f"{events:,} in {self._groups:,} groups"))
        facts.append(("design effect", f"{self.design_effect:.2f}"))
        facts.append(("candidate's return", returned))
        facts += [("trust in the model", f"{self.trust:.0%}")] * bool(features.model_columns)
        facts.append(("guarantee", f"{self.growth:.3g} nats an event"))
        columns = (self.observed, self.implied, self.weights)
        rows = ((name, *(f"{own[name]:.4g}" for own in columns)) for name in features.names)
        notes = [self.reason]
        varied = features.past.excesses.any(axis=(0, 1))
        if flat := [features.names[k] for k in np.flatnonzero(~varied)]:
            notes.append(
                f"{listing(flat)} never differed between an event's outcomes: check the feature."
            )
        notes += [
            f"{name} is blank in {count:,} events, where it counts for nothing."
            for name, count in features.blanks.items()
            if count
        ]
        if self.growth > 0:
            notes.append(
                "The guarantee is an expectation, so any run of events can lose. It needs future "
                "events and prices to resemble these."
            )
        return Summary("Policy", facts, ("feature", "observed", "implied", "weight"), rows, notes)


def read_limits(outcomes: tuple[Any, ...], max_stake: Any, leverage: float) -> dict[str, Any]:
    """Check the limits on a slate, and give them as its arguments."""
    if isinstance(max_stake, Mapping):
        labels, given = cells.by_key(outcomes, "odds"), cells.by_key(max_stake, "max_stake")
        max_stake = {labels.get(key, label): max_stake[label] for key, label in given.items()}
    limits = Limits.read(Labels(outcomes or 1, "outcomes"), None, max_stake, leverage, cash=True)
    return {"max_stake": limits.max_stake.squeeze(), "leverage": limits.leverage}


def fit(
    events: Events,
    features: Mapping[Any, Callable[..., Any]] | None = None,
    confidence: float = 0.95,
    *,
    model: Any = None,
    arbitrages: str = "skip",
) -> Policy:
    """Find the stakes that grow fastest under the worst law that the record leaves plausible.

    The features and the model must be known before each bet, and made without seeing these
    results: a model that was fitted to them proves anything. Events in different groups must be
    independent. The rule protects against error in estimation, and promises no profit.

    Parameters
    ----------
    events : Events
    features : mapping, optional
        Named functions that give a number for each outcome of an event. Their parameters may be
        ``x`` (the outcome's label), ``odds`` (its decimal price), ``implied`` (its probability
        without the margin), and any column but the result.
    confidence : float, default 0.95
        With no edge, the policy ever bets with at most the remaining chance.
    model : mapping or column name, optional
        The columns of your own probabilities: one for each outcome, or for all but one. With one
        row a runner, a single column. They are trusted as far as the record shows.
    arbitrages : {"skip", "stake"}
        Prices that promise a sure profit are usually stale. If staked, they are sized as if fair.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"home": 1.9, "away": 1.9, "won": list("HHA") * 200})
    >>> events = kc.Events.from_frame(frame, odds={"H": "home", "A": "away"}, result="won")
    >>> kc.fit(events, {"home": lambda x: x == "H"}).bet([1.9, 1.9]).stakes.round(2)
    array([0.23, 0.  ])
    """
    return Policy(Record(events, features, model, confidence, arbitrages))
