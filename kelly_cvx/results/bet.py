"""The bet of one round."""

from dataclasses import dataclass, field
from typing import Any

from kelly_cvx.books.limits import described
from kelly_cvx.display import Printable, Summary
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import Array, read_only


@dataclass(frozen=True, eq=False, repr=False)
class Bet(Printable):
    """How wealth is split in one round. ``bet[label]`` is the stake on that label.

    The bet of a :class:`Proof` holds exact fractions in place of floats.

    Attributes
    ----------
    stakes : numpy.ndarray
        The fraction of wealth on each outcome, or on each asset of a payoff matrix.
    cash : float
        The fraction held back.
    payouts : numpy.ndarray
        The multiple of wealth held after each outcome.
    labels : tuple
        What the stakes are placed on.
    binding : dict
        The limits that the stakes reach: ``"max_stake"`` and ``"min_stake"``, each with its
        labels, ``"leverage"`` and ``"drawdown"``. A bound of zero is not listed.
    """

    stakes: Array
    cash: float
    payouts: Array
    labels: tuple[Any, ...]
    binding: dict[str, tuple[Any, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        read_only(self.stakes)
        read_only(self.payouts)

    def __getitem__(self, label: Any) -> float:
        stake: float = self.stakes.item(Labels(self.labels, "labels").index(label, "the bet"))
        return stake

    # Indexing is by label, so Python's fallback of iterating over 0, 1, 2, ... would mislead.
    __iter__ = None

    def _summary(self) -> Summary:
        rows = zip(self.labels, map(float, self.stakes), strict=True)
        binds = [("binds", described(self.binding))] if self.binding else []
        return Summary("Bet", [("cash", float(self.cash)), *binds], ("on", "stake"), rows)
