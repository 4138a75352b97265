"""What every kind of book supplies: the convex set W of payouts that one unit of wealth can buy.

*Prices* r >= 0 on the outcomes are *affordable* if r·w <= 1 for every w in W. The best growth
under a law p is the least KL(p‖r) over affordable prices, so the backup of Theorem 5 becomes

    V = log max Σ r e^Q   over affordable r.

Where everything is staked at odds, r is P_odds, and this is the paper's relative softmax.

A book holds the nodes of one layer. Arrays are (outcomes, nodes), or (assets, nodes) for stakes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.distributions import Distributions
from kelly_cvx.inputs.roles import Role
from kelly_cvx.inputs.values import Values
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.numerics.hessians import GramSum

_UNSTAKED = 1e-15  # for each asset: what stakes that sum to one can leave over by rounding


class Bets(NamedTuple):
    """How wealth is split in each node."""

    log_stakes: Array
    """Logarithms, because a worst case can lean on a stake far too small to store directly."""
    cash: Array
    signed: Array | None = None
    """The stakes themselves, where they may be negative or must meet a limit exactly."""

    @classmethod
    def of(cls, stakes: Array, cash: Array | None = None) -> "Bets":
        """Take stakes of either sign. By default the cash is what they leave."""
        return cls(log(np.abs(stakes)), 1 - stakes.sum(axis=0) if cash is None else cash, stakes)

    @property
    def stakes(self) -> Array:
        """The stakes."""
        return np.exp(self.log_stakes) if self.signed is None else self.signed

    @classmethod
    def joined(cls, layers: "Sequence[Bets]") -> "Bets":
        """Put the bets of some layers side by side."""
        if len(layers) == 1:
            return layers[0]
        log_stakes, cash, signed = zip(*layers, strict=True)
        exact = (
            None
            if all(own is None for own in signed)
            else np.hstack([bets.stakes for bets in layers])
        )
        return cls(np.hstack(log_stakes), np.concatenate(cash), exact)

    def at(self, nodes: Array | slice) -> "Bets":
        """Give the bets of some of the nodes."""
        signed = None if self.signed is None else self.signed[:, nodes]
        return Bets(self.log_stakes[:, nodes], self.cash[nodes], signed)


@dataclass(slots=True, eq=False)
class Reply:
    """The adversary's best reply to some Q: a law, and the prices behind it."""

    law: Array
    log_prices: Array
    temperature: Array | float

    def add_curvature(self, hessian: GramSum, mass: Array, advantage: Array) -> None:
        """Add the layer's share of the Hessian of E[V], from Q - V along each direction."""
        hessian.add(self.law * (mass / self.temperature), advantage)


class Growth(NamedTuple):
    """The bettor's growth under a law p, as E_p[log_payouts] + divergence * KL(p‖prices)."""

    log_payouts: Array | float
    divergence: float
    free_prices: Array
    matrices: Array
    """Where the prices are free, the payoffs that limit them, as (nodes, outcomes, assets)."""


class Backup(Protocol):
    """One round of a backward pass. The methods are those of :class:`Book`."""

    def backup(self, Q: Array, smoothing: float) -> tuple[Array, Reply]: ...  # noqa: D102


class Opponent(Protocol):
    """What the adversary plays against in one round: a book, or bets that are placed already."""

    log_p_odds: Array

    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]: ...  # noqa: D102
    def growth(self) -> Growth: ...  # noqa: D102
    def prices(self, law: Array) -> Array: ...  # noqa: D102


class Bettor(Protocol):
    """A backup that also gives the bets."""

    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets: ...  # noqa: D102


class Book(ABC):
    """What the bettor may do in the nodes of one layer."""

    argument: ClassVar[str]
    """The argument of ``Market`` that states the book."""
    role: ClassVar[Role]
    """What that argument may depend on."""
    stakes_role: ClassVar[Role]
    """What a strategy may depend on, and the axis that its stakes run along."""
    closed_form: ClassVar[bool]
    """Whether the backup is a formula."""
    holds_cash: ClassVar[bool] = False

    def __init__(self, log_p_odds: Array) -> None:
        self.log_p_odds = log_p_odds

    # What each kind supplies.

    @classmethod
    @abstractmethod
    def read(cls, values: Values, axes: Axes) -> tuple[Values, tuple[Values, ...]]:
        """Check what the user gave. Give P_odds, and the tables that the constructor takes next."""

    @classmethod
    @abstractmethod
    def _terms(cls, process: Process) -> tuple[str, str]:
        """Describe what is on offer, in one line."""

    @property
    @abstractmethod
    def free_prices(self) -> Array:
        """Mark the nodes in which the adversary picks the prices. There the bet is no law."""

    @abstractmethod
    def at(self, nodes: Array) -> "Book":
        """Give the book of some of the nodes."""

    @abstractmethod
    def log_payouts(self, bets: Bets) -> Array:
        """Give the log of the multiple of wealth held after each outcome."""

    @abstractmethod
    def affordable(self, log_prices: Array) -> Array:
        """Lower some prices until no payout is worth more than it costs."""

    @abstractmethod
    def backup(self, Q: Array, smoothing: float, penalty: float = 0.0) -> tuple[Array, Reply]:
        """Give V and the reply that attains it. Q may be overwritten.

        The adversary is charged ``penalty`` times KL(p‖P_odds) in every node. Free prices put a
        kink in V at every tie, and a further charge of ``smoothing`` in those nodes removes it.
        """

    @abstractmethod
    def bets(self, Q: Callable[[], Array], reply: Reply) -> Bets:
        """Give the bets that pay law / prices, from an unsmoothed reply to Q."""

    @abstractmethod
    def kelly(self, law: Array) -> Bets:
        """Give the bets that grow fastest under a known law."""

    @abstractmethod
    def neutral(self) -> Bets:
        """Give the bets that pay the same whatever happens."""

    @abstractmethod
    def as_payoffs(self) -> "Book":
        """Restate the book by payoff matrices, which the primal solves without any formula."""

    @property
    @abstractmethod
    def returns(self) -> Array:
        """What one unit on each asset returns, as (outcomes, nodes, assets)."""

    # What follows from those.

    def prices(self, law: Array) -> Array:
        """Give the log prices that bound the growth under p most tightly: p / Kelly's payout."""
        return log(law) - np.where(law > 0, self.log_payouts(self.kelly(law)), 0.0)

    @property
    def not_offered(self) -> Array:
        """Mark, as (assets, nodes), what can be neither backed nor laid."""
        return np.zeros(self.returns.shape[:0:-1], dtype=bool)

    def safest(self) -> Bets:
        """Give the bets that keep all wealth whatever happens, if any simple ones do."""
        return self.neutral()

    def growth(self) -> Growth:
        """Describe the best growth under any law."""
        return Growth(
            0.0, 1.0, self.free_prices, self.at(np.flatnonzero(self.free_prices)).matrices
        )

    @cached_property
    def matrices(self) -> Array:
        """The returns as (nodes, outcomes, assets), with any cash as the last asset."""
        returns = self.returns.transpose(1, 0, 2)
        return np.concatenate(
            [returns, np.ones((*returns.shape[:2], int(self.holds_cash)))], axis=2
        )

    def unhedged(self, stakes: Array, least: Array) -> Array:
        """Give stakes, no less than ``least``, that pay the same with more held as cash."""
        return stakes

    @cached_property
    def kinked(self) -> bool:
        """Whether the backup has kinks."""
        return bool(self.free_prices.any())

    @classmethod
    def facts(cls, process: Process) -> list[tuple[str, str]]:
        """List the book's lines of a printed market."""
        return [cls._terms(process), ("cash", "allowed" if cls.holds_cash else "not allowed")]

    def as_law(self, bets: Bets) -> Array:
        """Read bets as a law where prices are not free. Cash is then a stake of P_odds on each."""
        return np.asarray(bets.stakes + bets.cash * np.exp(self.log_p_odds))

    def scaled(self, bets: Bets, share: float) -> Bets:
        """Keep a share of the wealth in some bets, and put the rest in the neutral one."""
        neutral = self.neutral()
        cash = share * bets.cash + (1 - share) * neutral.cash
        if bets.signed is not None:
            return Bets.of(share * bets.stakes + (1 - share) * neutral.stakes, cash)
        log_kept, log_rest = log(np.array([share, 1 - share]))
        return Bets(np.logaddexp(log_kept + bets.log_stakes, log_rest + neutral.log_stakes), cash)

    # Stakes as users write them, with the cash left unsaid.

    @classmethod
    def read_stakes(cls, values: Values, axes: Axes) -> Distributions:
        """Check a strategy that was given as a quantity."""
        over = cls.stakes_role.natural
        return Distributions.read(values, axes, "strategy", over, partial=cls.holds_cash)

    @classmethod
    def from_stakes(cls, stakes: Array) -> Bets:
        """Hold as cash what the stakes leave over, beyond their rounding."""
        left = 1 - stakes.sum(axis=0)
        held = (np.abs(left) > _UNSTAKED * len(stakes)) & cls.holds_cash
        return Bets.of(stakes, np.where(held, left, 0.0))

    @classmethod
    def spent(cls, stakes: Array, rounding: float = 0.0) -> Array:
        """Give the wealth that some stakes account for, which should be one."""
        staked = stakes.sum(axis=0)
        return np.where((staked < 1 - rounding) & cls.holds_cash, 1.0, staked)

    @classmethod
    def columns(cls, assets: Sequence[Any]) -> Sequence[Any]:
        """Give the headings of a table of bets."""
        return (*assets, "cash") if cls.holds_cash else assets

    @classmethod
    def shares(cls, bets: Bets) -> Array:
        """Give the numbers under those headings."""
        return np.vstack([bets.stakes, bets.cash]) if cls.holds_cash else bets.stakes


def within_budget(log_prices: Array, greatest_worth: Array) -> Array:
    """Scale prices down wherever some payout is worth more than the one unit that it costs."""
    return np.asarray(log_prices - np.log(np.maximum(greatest_worth, 1.0)))


def log_payouts(book: Sequence[Book], bets: Sequence[Bets]) -> Iterator[Array]:
    """Yield the log payouts of each layer."""
    return (layer.log_payouts(placed) for layer, placed in zip(book, bets, strict=True))
