"""The market: what is known for sure. The odds, the signals' law and the horizon."""

import math
from dataclasses import replace
from typing import Any, overload

from kelly_cvx.books.limits import Limits
from kelly_cvx.books.offer import Offer, choose
from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs import mdp
from kelly_cvx.inputs.axes import Axes, Quantity
from kelly_cvx.inputs.bounded import EstimatedTable
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import fraction, instance_of, whole_number
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.toy_text import ToyText
from kelly_cvx.model import expectations, nearness
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.model.nearness import Nearness
from kelly_cvx.model.reading import read_market
from kelly_cvx.model.statistics import Conditional, Statistic

MAX_HORIZON = 10**15  # every round's number is then exact as a float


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
        reached need not sum to one. If it is uncertain, give an :func:`interval`.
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
    max_stake, min_stake : number, sequence or mapping, optional
        Bounds on each stake, as a fraction of wealth. By default there is no cap, and no stake is
        negative. A negative one is a short sale, or a lay at the same odds.
    leverage : float, default 1
        The most that the stakes' sizes sum to. Over 1, the cash may be negative, at no interest.
        Whatever the limits, no outcome may lose more than everything.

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
    reward: Table | None = None
    """The expected reward of the environment that :meth:`from_gymnasium` read."""
    compiled: CompiledMarket
    """For the package's own use."""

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
        max_stake: Any = None,
        min_stake: Any = None,
        leverage: float = 1.0,
    ) -> None:
        kind, book, asset_labels = choose(odds, payoffs, assets, cash)
        labels = Labels(outcomes, "outcomes")
        axes = Axes(
            labels,
            Labels(1 if signals is None else signals, "signals"),
            asset_labels,
            math.inf if horizon == math.inf else whole_number(horizon, "horizon", most=MAX_HORIZON),
            None if previous is None else labels.index(previous, "previous"),
        )
        if len(axes.signals) > 1 and initial is None:
            raise ModelError("a market with signals needs initial=, the law of the first signal")
        if len(axes.signals) > 1 and dynamics is None and axes.horizon > 1:
            raise ModelError("a market with signals needs dynamics=, the law of the next signal")
        process, tables, stated = read_market(
            axes,
            fraction(discount, "discount", one=True),
            kind,
            book,
            1 / len(axes.signals) if dynamics is None else dynamics,
            1.0 if initial is None else initial,
        )
        if isinstance(dynamics, mdp.TerminalTable):
            process = replace(process, terminal=dynamics.terminal)
        has_dynamics = dynamics is not None or len(axes.signals) == 1
        staked_on = axes.labels(kind.stakes_role.natural)
        limits = Limits.read(staked_on, min_stake, max_stake, leverage, bool(cash))
        confidence = dynamics.confidence if isinstance(dynamics, EstimatedTable) else None
        offer = Offer(kind, tables, limits)
        compiled = CompiledMarket(process, offer, stated, has_dynamics, confidence)
        compiled.require_sound_limits()
        self._set(
            outcomes=labels.names,
            signals=axes.signals.names,
            assets=compiled.assets.names,
            horizon=axes.horizon,
            previous=previous,
            discount=process.discount,
            cash=bool(cash),
            compiled=compiled,
        )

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
            The number of actions taken. With ``terminal`` and no discount, ``math.inf`` gives
            episodes, which end on entering a terminal state and earn nothing there.
        discount : float, default 1
            Round ``t`` weighs ``discount**t``.
        prior : array_like, shape (S, A) or (A,), optional
            A policy to stay close to. Its rows sum to one, and the odds are ``1 / prior``.
        allowed : array_like of bool, shape (S, A) or (A,), optional
            The actions that may be taken. The prior is not renormalised over them.
        terminal : sequence of int, or array of bool with shape (S,), optional
            States that absorb. Each one's allowed actions merge into the first. Except in episodes,
            they still earn rewards. With them, no prior is not the same as a uniform one.

        Examples
        --------
        >>> transitions = [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.0, 1.0]]]
        >>> market = kc.Market.from_mdp(transitions, [1, 0], horizon=3)
        >>> market.signals, market.outcomes, market.cash
        ((0, 1), (0, 1), False)
        """
        endless = horizon == math.inf and discount == 1
        parts = mdp.translate(transitions, prior, allowed, terminal, endless=endless)
        return cls(horizon=horizon, initial=initial, discount=discount, cash=False, **parts)

    @classmethod
    def from_gymnasium(
        cls,
        env: Any,
        horizon: float,
        *,
        discount: float = 1.0,
        prior: Any = None,
        allowed: Any = None,
        initial: Any = None,
    ) -> "Market":
        """Build the market of a Gymnasium toy-text environment, from ``env.unwrapped.P``.

        The states that end an episode are terminal, and the market's ``reward`` is the
        environment's own. A time limit that wraps the environment is not read: give it as the
        horizon. ``initial`` replaces the environment's own. The rest is as for :meth:`from_mdp`.
        """
        read = ToyText.read(env, initial)
        options = {"prior": prior, "allowed": allowed, "terminal": read.terminal}
        market = cls.from_mdp(read.transitions, read.initial, horizon, discount=discount, **options)
        vars(market).update(reward=Table(read.reward, "y x"))
        return market

    def total(self, feature: Quantity, *, name: str | None = None) -> Statistic:
        """Give the expected sum of a feature over the rounds (Definition 1 of the paper).

        A feature may be a vector, or a number that reads ``y_next``. ``name`` stands for the
        statistic in tables and errors.

        Examples
        --------
        >>> die = kc.Market(range(1, 7), horizon=2, odds=6)
        >>> die.total(lambda x: x, name="pips") >= 9
        Constraint: pips >= 9
        """
        return expectations.total(self.compiled, feature, name)

    @overload
    def mean(self, feature: Quantity, *, name: str | None = None) -> Statistic: ...
    @overload
    def mean(
        self, feature: Quantity, given: Quantity, *, name: str | None = None
    ) -> Statistic | Conditional: ...

    def mean(
        self, feature: Quantity, given: Quantity = None, *, name: str | None = None
    ) -> Statistic | Conditional:
        """Give :meth:`total` per round, or a feature's mean over the rounds where an event holds.

        A conditional mean is constrained as a conditional :meth:`prob` is. Episodes have no fixed
        number of rounds, so they need ``given``.

        Examples
        --------
        >>> die = kc.Market(range(1, 7), odds=6)
        >>> round(kc.expected(die.mean(lambda x: x, given=lambda x: x > 3), 1 / 6), 9)
        5.0
        """
        if given is None:
            return expectations.mean(self.compiled, feature, name)
        return expectations.conditional_mean(self.compiled, feature, given, name)

    def expect(self, feature: Quantity, at: int = -1, *, name: str | None = None) -> Statistic:
        """Give the expectation of a feature in round ``at``, undiscounted.

        In the last round, a function of ``xs`` and ``ys`` sees the whole path.
        """
        return expectations.single(self.compiled, feature, at, name)

    def linear(self, coefficients: Any, *, name: str | None = None) -> Statistic:
        """Give a raw linear function of the table P(x^T‖y^T) (Equation 13 of the paper).

        ``coefficients`` has the axes ``y0 x0 y1 x1 ...``, and optionally a last one for
        components. It must be zero on paths that cannot occur.
        """
        return expectations.linear(self.compiled, coefficients, name)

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
        return expectations.probability(self.compiled, event, given, at, name)

    def divergence(self, model: Quantity, *, name: str | None = None) -> Nearness:
        """Give the causal relative entropy of the law from a model, in nats per round.

        Bound it by ``<= radius``. The model is a law, and what it rules out cannot happen.

        Examples
        --------
        >>> coin = kc.Market(["heads", "tails"], odds=2)
        >>> near = coin.divergence([0.6, 0.4]) <= 0.005
        >>> kc.solve(kc.Problem(coin, near)).adversary.probabilities().round(7)
        array([0.5507185, 0.4492815])
        """
        return nearness.divergence(self.compiled, model, name)

    def transport(self, model: Quantity, cost: Any = None, *, name: str | None = None) -> Nearness:
        """Give the least cost of moving a model's probability onto the law, per round.

        Bound it by ``<= radius``. Each round's law is compared with the model's in the same state.

        Parameters
        ----------
        model : Law or quantity
        cost : callable or array_like, optional
            Of moving one unit from one outcome to another: a function of their two labels, or a
            square array or DataFrame, for up to 100 outcomes. That gives Wasserstein's distance.
            By default every move costs 1, which gives total variation.

        Examples
        --------
        >>> coin = kc.Market(["heads", "tails"], odds=2)
        >>> kc.solve(kc.Problem(coin, coin.transport([0.6, 0.4]) <= 0.03)).bet().stakes.round(7)
        array([0.57, 0.43])
        """
        return nearness.transport(self.compiled, model, cost, name)

    def _summary(self) -> Summary:
        return Summary("Market", self.compiled.facts())


def compiled_market(market: Market) -> CompiledMarket:
    """Check a public call's ``market`` argument, and give what it was compiled to."""
    instance_of(market, "market", Market)
    return market.compiled
