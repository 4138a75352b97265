"""From a table of results to a stake."""

from collections.abc import Callable, Mapping
from typing import Any

from kelly_cvx.books.odds import FAIR
from kelly_cvx.display import Printable, Summary, listing
from kelly_cvx.events import upcoming
from kelly_cvx.events.events import Events
from kelly_cvx.events.features import EventFeatures
from kelly_cvx.events.rules import Robust
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.solution import Solution


class Policy(Immutable, Printable):
    """A staking rule for new events, made by :func:`fit`.

    Attributes
    ----------
    growth : float
        The least expected log growth an event, in nats, of the rule that :meth:`bet` applies. It
        holds if the intervals do, and if future events and prices resemble the fitted ones.
    confidence : float
        The probability that the intervals all hold.
    observed, implied, intervals, multipliers : dict
        For each feature: its mean at the results, its mean under the odds, the interval for its
        expected mean, and d growth / d bound.
    solution : Solution
        The certified answer of the one-round problem whose signals are the past events.
    """

    growth: float
    confidence: float
    observed: dict[str, float]
    implied: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    multipliers: dict[str, float]
    solution: Solution
    _rule: Robust

    def __init__(self, rule: Robust, confidence: float) -> None:
        def named(numbers: Any) -> dict[str, Any]:
            return dict(zip(rule.features.functions, numbers))

        observed, implied, lower, upper, _ = (array.tolist() for array in rule.evidence)
        self._set(
            growth=max(rule.guarantee, 0.0),
            confidence=confidence,
            observed=named(observed),
            implied=named(implied),
            intervals=named(zip(lower, upper)),
            multipliers=named(rule.theta.tolist()),
            solution=rule.solution,
            _rule=rule,
        )

    def bet(self, odds: Any, /, **columns: Any) -> Bet:
        """Stake one new event. Lowering all its odds by one factor never raises a stake.

        Parameters
        ----------
        odds : sequence or mapping
            A price for every outcome, in the format that the events were given in. Their
            commission applies too.
        **columns
            What the features read. For runners, one value a runner (by position, or by label
            as the odds are), or one for all. A feature counts for no more than it ever did in the
            fitted events.
        """
        offers, labels = upcoming.read(self._rule.features, odds, columns)
        stakes = self._rule.stakes(offers, self._rule.features.evaluate(offers))[0]
        cash = max(1 - float(stakes.sum()), 0.0)
        return Bet(stakes, cash, cash + stakes * offers.odds[0], labels)

    @property
    def reason(self) -> str:
        """Why the policy bets, or never does."""
        rule, level = self._rule, f"{100 * self.confidence:g}%"
        if self.growth > 0:
            used = listing([name for name, multiplier in self.multipliers.items() if multiplier])
            return (
                f"It bets on the evidence of {used}, which outweighs the margin at {level} "
                "confidence."
            )
        if rule.theta.any():
            return (
                "No bet: there is an edge at a typical margin, but over the margins really offered "
                f"the rule could lose {-rule.guarantee:.2g} nats an event."
            )
        outside = [
            n for n, (low, high) in self.intervals.items() if not low <= self.implied[n] <= high
        ]
        if outside:
            return (
                f"No bet: the odds misprice {listing(outside)}, but at {level} confidence not by "
                f"more than the margin of {100 * (rule.overround - 1):.1f}%."
            )
        return (
            f"No bet: what the odds imply lies inside every {level} interval, so no edge is proven."
        )

    def why(self, odds: Any, /, **columns: Any) -> str:
        """Say why an event gets a stake, or none. The arguments are those of :meth:`bet`."""
        offers, _ = upcoming.read(self._rule.features, odds, columns)
        if self.bet(odds, **columns).cash < 1 or self.growth <= 0:
            stale = " These prices are an apparent arbitrage, which is usually a mistake in them."
            return self.reason + stale * bool(offers.overround.item() < 1 - FAIR)
        law = self._rule.law(offers, self._rule.features.evaluate(offers))
        if (law * offers.at_overround(self._rule.overround).odds).max() > 1 + 1e-9:
            return (
                "No bet: the edge here does not cover this book's margin of "
                f"{100 * (offers.overround.item() - 1):.1f}%; the rule was fitted at "
                f"{100 * (self._rule.overround - 1):.1f}%."
            )
        return "No bet: in this event the features with a proven edge favour no outcome by enough."

    def _summary(self) -> Summary:
        rows = (
            (
                name,
                f"{self.observed[name]:.4g}",
                f"{self.implied[name]:.4g}",
                f"[{low:.4g}, {high:.4g}]",
                f"{self.multipliers[name]:.4g}",
            )
            for name, (low, high) in self.intervals.items()
        )
        events = len(self.solution.problem.market.signals)
        facts = [("events", f"{events:,}"), ("guarantee", f"{self.growth:.3g} nats an event")]
        notes = [self.reason]
        if flat := [
            name for name, span in zip(self.intervals, self._rule.evidence.span) if not span
        ]:
            notes.append(
                f"{listing(flat)} never differed between an event's outcomes: check the feature."
            )
        notes += [
            f"{name} is blank in {count:,} events, where the features that read it count as 0."
            for name, count in self._rule.features.blanks().items()
        ]
        if self.growth > 0:
            notes.append(
                "The guarantee is an expectation, so any run of events can lose. It needs the "
                "intervals to hold, and future events and prices to resemble these."
            )
        return Summary(
            "Policy",
            facts,
            ("feature", "observed", "implied", "interval", "multiplier"),
            rows,
            notes,
        )


def fit(
    events: Events, features: Mapping[Any, Callable[..., Any]], confidence: float = 0.95
) -> Policy:
    """Find the stakes that grow fastest under the worst law that the results leave plausible.

    It protects against error in estimation, and promises no profit. The intervals assume that the
    results are independent given what the features read, and that the features were chosen
    before seeing those results.

    Parameters
    ----------
    events : Events
    features : mapping
        Named functions that give a number for each outcome of an event. Their parameters may be
        ``x`` (the outcome's label), ``odds`` (its decimal price), ``implied`` (its probability
        without the margin), and any column but the result. Read only what is known before the bet.
    confidence : float, default 0.95
        The probability that all the intervals hold together.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"home": 1.9, "away": 1.9, "won": list("HHA") * 200})
    >>> events = kc.Events.from_frame(frame, odds={"H": "home", "A": "away"}, result="won")
    >>> kc.fit(events, {"home": lambda x: x == "H"}).bet([1.9, 1.9]).stakes.round(3)
    array([0.183, 0.   ])
    """
    confidence = fraction(confidence, "confidence")
    return Policy(
        Robust.fitted(EventFeatures(events, features), slice(None), events.results, confidence),
        confidence,
    )
