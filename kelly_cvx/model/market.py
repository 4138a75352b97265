"""The market: what is known for sure. The odds, the signals' law and the horizon."""

import math
import uuid
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model import layouts, mdp, process, statistics
from kelly_cvx.model.axes import Axes, Labels
from kelly_cvx.model.base import Array, Immutable, Quantity, fraction, whole_number
from kelly_cvx.model.display import Printable, Sheet, listing
from kelly_cvx.model.flow import Flow, rounds_weight
from kelly_cvx.model.quantity import INITIAL, Reader, Role, reads_history
from kelly_cvx.model.rows import Rows
from kelly_cvx.model.statistics import Conditional, Statistic
from kelly_cvx.model.table import Table
from kelly_cvx.model.values import Needs, Values


class Market(Immutable, Printable):
    """A sequence of bets whose odds are known and whose outcomes' law is not.

    In round ``t`` the signal ``y`` is shown, the bet is placed, the outcome ``x`` happens, and
    the next signal is drawn. A *quantity* below is a number, a 1-D array, a mapping from labels,
    a :func:`table`, or a function whose parameter names say what it depends on.

    Parameters
    ----------
    outcomes : sequence or int
        Labels, or a count for the labels ``0 .. n-1``.
    signals : sequence or int, optional
        Likewise. Omit them when there is no side information.
    horizon : int or math.inf, default 1
        The number of rounds.
    odds : quantity
        Decimal odds, at least 1. ``inf`` marks an outcome that cannot happen.
    dynamics : quantity, optional
        The law of ``y_next``. Along ``t`` it has ``horizon - 1`` entries. Rows that cannot be
        reached need not sum to one.
    initial : quantity, optional
        The law of the first signal.
    previous : label, optional
        The outcome before the first round. Needed if anything reads ``x_prev``.
    discount : float, default 1
        Round ``t`` weighs ``discount**t``.
    cash : bool, default True
        Whether wealth may be held back. ``False`` stakes everything, as the paper does.
    payoffs : quantity, optional
        In place of ``odds``: what one unit staked on each ``asset`` returns under each outcome.
    assets : sequence or int, optional
        Labels for the columns of ``payoffs``. A table's columns are numbered by default.

    Examples
    --------
    >>> kc.Market(["heads", "tails"], horizon=10, odds=[1.9, 2.0])
    Market
      outcomes  heads, tails
      horizon   10
      odds      1.9 to 2, margin 2.63%
      cash      allowed
    """

    outcomes: tuple[Any, ...]
    signals: tuple[Any, ...]
    assets: tuple[Any, ...]
    horizon: float
    previous: Any
    discount: float
    cash: bool
    _axes: Axes
    _identity: uuid.UUID
    _initial: Array
    _prices: Values
    """1/odds. With a payoff matrix, the uniform law."""
    _payoffs: Values | None
    _dynamics: Values
    _needs: Needs
    _estimated: bool
    _flows: dict[Needs, Flow]

    def __init__(
        self,
        outcomes: Any,
        signals: Any = None,
        horizon: float = 1,
        odds: Quantity = None,
        dynamics: Quantity = None,
        initial: Quantity = None,
        previous: Any = None,
        *,
        discount: float = 1.0,
        cash: bool = True,
        payoffs: Quantity = None,
        assets: Any = None,
    ) -> None:
        if (odds is None) == (payoffs is None):
            raise ModelError("give a market either odds= or payoffs=")
        if payoffs is None and assets is not None:
            raise ModelError("assets= labels the columns of payoffs=, which is not given")
        if not isinstance(cash, bool | np.bool_):
            raise ModelError(f"cash must be True or False, not {cash!r}")
        if assets is None and isinstance(payoffs, Table) and "asset" in payoffs.axes:
            assets = payoffs._names("asset")
        labels = Labels(outcomes, "outcomes")
        axes = Axes(
            labels,
            Labels(1 if signals is None else signals, "signals"),
            None if assets is None else Labels(assets, "assets"),
            math.inf if horizon == math.inf else whole_number(horizon, "horizon", most=10**15),
            None if previous is None else labels.index(previous, "previous"),
        )
        if len(axes.signals) > 1 and initial is None:
            raise ModelError("a market with signals needs initial=, the law of the first signal")
        if len(axes.signals) > 1 and dynamics is None and axes.horizon > 1:
            raise ModelError("a market with signals needs dynamics=, the law of the next signal")
        self._set(
            outcomes=labels.names,
            signals=axes.signals.names,
            assets=(labels if payoffs is None else axes.labels("asset")).names,
            horizon=axes.horizon,
            previous=previous,
            discount=fraction(discount, "discount", one=True),
            cash=bool(cash),
            _axes=axes,
            _identity=uuid.uuid4(),
            _estimated=getattr(dynamics, "_estimated", False),
            _flows={},
        )
        first = Reader(axes, "initial", INITIAL).markov(1.0 if initial is None else initial)
        rows = Rows.read(first, axes, "initial", "y")
        rows.refuse(np.zeros(1, dtype=int))
        self._set(_initial=rows.clean.matrix[0])
        process.read(self, odds, payoffs, 1 / len(axes.signals) if dynamics is None else dynamics)

    @classmethod
    def from_mdp(
        cls,
        transitions: Any,
        initial: Quantity,
        horizon: float,
        *,
        discount: float = 1.0,
        prior: Any = None,
        allowed: Any = None,
        terminal: Any = None,
    ) -> "Market":
        """Build the market whose best bets are the maximum causal entropy policy.

        States are signals, actions are outcomes, and there is no cash. Without a prior every
        allowed action has the odds A, the number of actions, so growth is T log A - H(X‖Y).

        Parameters
        ----------
        transitions : array_like, sparse matrix or Table
            ``transitions[s, a, s']``. A sparse matrix has the row ``s * A + a``.
        initial : array_like, shape (S,)
            The law of the first state.
        horizon : int or math.inf
            The number of actions taken.
        discount : float, default 1
            Round ``t`` weighs ``discount**t``.
        prior : array_like, shape (S, A) or (A,), optional
            A policy to stay close to. Its rows sum to one, and the odds are ``1 / prior``.
        allowed : array_like of bool, shape (S, A) or (A,), optional
            The actions that may be taken. The prior is not renormalised over them.
        terminal : sequence of int, or array of bool with shape (S,), optional
            States that absorb. Each keeps only its first allowed action, and still earns rewards.

        Examples
        --------
        >>> transitions = [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.0, 1.0]]]
        >>> market = kc.Market.from_mdp(transitions, [1, 0], horizon=3)
        >>> market.signals, market.outcomes, market.cash
        ((0, 1), (0, 1), False)
        """
        parts = mdp.translate(transitions, prior, allowed, terminal)
        return cls(horizon=horizon, initial=initial, discount=discount, cash=False, **parts)

    def total(self, feature: Quantity, *, name: str | None = None) -> Statistic:
        """Give the expected sum of a feature over the rounds (Definition 1 of the paper).

        A feature may be a vector. ``name`` stands for the statistic in tables and errors.

        Examples
        --------
        >>> die = kc.Market(range(1, 7), horizon=2, odds=6)
        >>> die.total(lambda x: x, name="pips") >= 9
        Constraint: pips >= 9
        """
        return statistics.pooled(self, "total", feature, name)

    def mean(self, feature: Quantity, *, name: str | None = None) -> Statistic:
        """Give :meth:`total` per round: divided by the sum of the rounds' weights."""
        return statistics.pooled(self, "mean", feature, name)

    def expect(self, feature: Quantity, at: int = -1, *, name: str | None = None) -> Statistic:
        """Give the expectation of a feature in round ``at``, undiscounted.

        In the last round, a function of ``xs`` and ``ys`` sees the whole path.
        """
        return statistics.single(self, feature, at, name)

    def linear(self, coefficients: Any, *, name: str | None = None) -> Statistic:
        """Give a raw linear function of the table P(x^T‖y^T) (Equation 13 of the paper).

        ``coefficients`` has the axes ``y0 x0 y1 x1 ...``, and optionally a last one for
        components. It must be zero on paths that cannot occur.
        """
        return statistics.linear(self, coefficients, name)

    def prob(
        self,
        event: Quantity,
        given: Quantity = None,
        at: int | None = None,
        *,
        name: str | None = None,
    ) -> Statistic | Conditional:
        """Give the probability of an event, pooled over the rounds unless ``at`` names one.

        ``event`` and ``given`` are true or false in each case. A constraint on a conditional
        probability is multiplied through by the probability of ``given``, which keeps it linear.

        Examples
        --------
        >>> market = kc.Market(2, signals=2, odds=2, initial=[0.5, 0.5])
        >>> market.prob(lambda x: x == 1, given=lambda y: y == 1, name="hit").between(0.6, 0.8)
        Constraint: 0.6 <= hit <= 0.8
        """
        return statistics.probability(self, event, given, at, name)

    @cached_property
    def _weight(self) -> float:
        """What "per round" divides by. A long-run average is per round already."""
        return 1.0 if self._average else rounds_weight(self.discount, self.horizon)

    @property
    def _average(self) -> bool:
        return math.isinf(self.horizon) and self.discount == 1

    def _read(self, quantity: Quantity, argument: str, role: Role, at: int | None = None) -> Values:
        """Evaluate a quantity: on the histories if it reads them, and then only in round ``at``."""
        reader = Reader(self._axes, argument, role)
        if not reads_history(quantity, argument):
            return reader.markov(quantity)
        levels = layouts.tree(self).levels
        return reader.history(quantity, levels if at is None else [levels[at]])

    def _layouts(self, needs: Needs) -> Iterator[Flow]:
        """Yield the flows that may serve these needs, smallest first. See ``Flow.settled``."""
        return layouts.candidates(self, needs | self._needs)

    def _sheet(self) -> Sheet:
        facts: list[tuple[str, Any]] = [("outcomes", listing(self.outcomes))]
        if len(self.signals) > 1:
            facts.append(("signals", listing(self.signals)))
        discounted = f", discount {self.discount:.12g}" if self.discount < 1 else ""
        facts.append(("horizon", f"{self.horizon:,}{discounted}"))
        if self._payoffs is not None:
            facts.append(("assets", listing(self.assets)))
        else:
            prices = self._prices.matrix.reshape(self._prices.shape)
            margin = prices.mean(axis=1).max() * len(self.outcomes) - 1
            varies = "up to " * (prices.size > prices.shape[1])
            span = f"{1 / prices.max():.6g} to {1 / prices[prices > 0].min():.6g}"
            book = f"margin {varies}{100 * margin:.3g}%" if margin > 1e-12 else "no margin"
            facts.append(("odds", f"{span}, {book}"))
        return Sheet("Market", [*facts, ("cash", "allowed" if self.cash else "not allowed")])
