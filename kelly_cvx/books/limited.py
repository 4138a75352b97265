"""Any book under limits on the stakes: caps, short sales and borrowing.

The allowed stakes are the mixtures of a few *corners*, which stand in the place of a payoff
matrix's assets. Each further limit is one more row of that matrix: an outcome that never happens,
but under which the payout may not be negative. No true outcome's payout may be, either.
"""

from functools import cached_property

import numpy as np

from kelly_cvx.books.book import Bets, Book
from kelly_cvx.books.limits import Limits
from kelly_cvx.books.payoffs import Payoffs, PayoffsWithCash
from kelly_cvx.books.portfolio import DUST, Portfolios
from kelly_cvx.errors import ModelError
from kelly_cvx.numerics.arrays import Array, check_entries, log

_SAME_PAYOFF = 1e-6  # a riskless return that was computed from rounded prices varies this much
_SOLVENT = 1e-9  # the least payout that some allowed stakes must be sure of


class Limited(Payoffs):
    """The book ``unlimited``, under ``limits``."""

    def __init__(self, log_p_odds: Array, unlimited: Book, limits: Limits) -> None:
        self._unlimited, self.limits = unlimited, limits
        self.withdrawn = unlimited.not_offered & (limits.lower < 0)[:, None]
        """Marks, as (assets, nodes), the outcomes at odds of 1 that the limits would let be laid.

        That would be free money. So a stake on one just comes back, and none is ever placed.
        """
        returns = unlimited.returns
        if self.withdrawn.any():
            returns = np.where(self.withdrawn.T, 1.0, returns)
        super().__init__(log_p_odds, returns)
        self.possible = unlimited.log_p_odds > -np.inf
        """The outcomes that the market allows, even if the knowledge rules them out."""

    @cached_property
    def matrices(self) -> Array:
        """What each corner pays, as (nodes, outcomes and then limits, corners)."""
        corners, margins = self.limits.corners, self.limits.margins
        outcomes, nodes, _ = self.returns.shape
        check_entries(nodes * (outcomes + len(margins)) * corners.shape[1], "the limited book")
        paid = np.where(self.possible[..., None], 1 - corners.sum(0) + self.returns @ corners, 1.0)
        return np.hstack([paid.transpose(1, 0, 2), np.tile(margins, (nodes, 1, 1))])

    @property
    def may_abstain(self) -> bool:
        return self.limits.cash and not self.limits.forced.any()

    def placed(self, solved: Portfolios, usable: Array) -> Bets:
        limits = self.limits
        mixture = solved.stakes / solved.stakes.sum(axis=1, keepdims=True)
        stakes = self.unhedged(limits.corners @ mixture.T, limits.forced[:, None])
        return self.tidied(stakes, usable)

    def unhedged(self, stakes: Array, least: Array) -> Array:
        return self._unlimited.unhedged(stakes, least)

    def tidied(self, stakes: Array, usable: Array, dust: float = DUST) -> Bets:
        """Move a solver's stakes onto any limit from which they differ by a payout's dust."""
        limits, lower, upper = self.limits, self.limits.lower[:, None], self.limits.upper[:, None]
        stakes = np.where(self.withdrawn & limits.cash, 0.0, np.clip(stakes, lower, upper))
        paid = np.where(usable, self.payouts(Bets.of(stakes)), np.inf)
        effect = np.maximum(np.abs(self.returns - 1), DUST)  # of a stake on a payout
        negligible = dust * (paid[..., None] / effect).min(axis=0).T.clip(max=1)
        free = np.ones(stakes.shape, dtype=bool)
        for limit in (0.0, lower, upper):
            there = np.abs(stakes - limit) <= negligible
            stakes, free = np.where(there, limit, stakes), free & ~there
        stakes = limits.rebalanced(stakes, free, dust * paid.min(axis=0).clip(max=1))
        return (PayoffsWithCash if limits.cash else Payoffs).from_stakes(stakes)

    def worths(self, prices: Array) -> tuple[Array, Array]:
        """Give what each asset, and cash, is worth at some prices."""
        prices = prices * self.possible
        return np.einsum("xs,xsa->as", prices, self.returns), prices.sum(axis=0)

    def worth(self, prices: Array) -> Array:
        return self.limits.greatest_worth(*self.worths(prices))

    def neutral(self) -> Bets:
        if self.limits.cash:
            return Bets.of(np.zeros(self.returns.shape[:0:-1]))
        return self._unlimited.neutral()

    def safest(self) -> Bets:
        return self.neutral() if self.limits.cash else self._unlimited.safest()

    def log_payouts(self, bets: Bets) -> Array:
        return log(np.maximum(self.payouts(bets), 0.0) * self.possible)

    def at(self, nodes: Array) -> "Limited":
        return Limited(self.log_p_odds[:, nodes], self._unlimited.at(nodes), self.limits)

    def require_no_free_money(self) -> None:
        """Refuse limits that let the bettor gain what no real market would pay."""
        limits, names = self.limits, self.limits.assets.names
        never_pays = ~self.returns.any(axis=0) & ~np.all(self.possible, axis=0, keepdims=True).T
        if (free := never_pays.any(axis=0) & (limits.lower < 0)).any():
            raise ModelError(
                f"min_stake is negative on {names[free.argmax()]!r}, whose odds can be inf: "
                "laying what cannot happen would be free money. Set it to 0 there"
            )
        must_stay = (not limits.cash) | (limits.upper < 0)  # so the stake cannot just be left out
        in_doubt = self.possible.sum(axis=0) > 1
        for asset in np.flatnonzero((self.withdrawn & in_doubt).any(axis=1) & must_stay)[:1]:
            raise ModelError(
                f"min_stake is negative on {names[asset]!r}, whose odds can be 1: laying at odds "
                "of 1 would be free money. Set it to 0 there"
            )
        can_borrow = limits.cash and min(limits.gross, limits.upper.clip(min=0).sum()) > 1
        paid = np.where(self.possible[..., None], self.returns, np.nan)
        least, most = np.nanmin(paid, axis=0), np.nanmax(paid, axis=0)
        riskless = (least > 1) & (most - least <= _SAME_PAYOFF)
        for node, asset in np.argwhere(riskless & can_borrow & (limits.upper > 0))[:1]:
            raise ModelError(
                f"asset {names[asset]!r} pays {least[node, asset]:.9g} in every outcome, and with "
                f"leverage={limits.leverage:g} it could be bought with money borrowed at no "
                "interest. To state a riskless rate, leave that asset out and divide the other "
                "payoffs by its own: cash then earns the rate and borrowing costs it, and growth "
                "is in excess of it"
            )

    def require_solvent(self) -> None:
        """Refuse limits under which all the allowed stakes can lose everything."""
        limits = self.limits
        stakes = limits.forced
        if not limits.cash and (span := (limits.upper - limits.lower).sum()):
            stakes = limits.lower + (limits.upper - limits.lower) * (1 - limits.lower.sum()) / span
        stakes = np.tile(stakes[:, None], self.possible.shape[1])
        doubtful = ((self.payouts(Bets.of(stakes)) < _SOLVENT) & self.possible).any(axis=0)
        doubtful |= limits.breach(stakes[:, :1]) is not None
        for matrix in np.unique(self.at(np.flatnonzero(doubtful)).matrices, axis=0):
            if (sure := _surest_payout(matrix, len(self.possible))) < _SOLVENT:
                raise ModelError(
                    "whatever the stakes, within these limits some outcome loses "
                    f"{'more than ' * (sure < 0)}everything: it leaves at most {sure:.6g}. "
                    "Widen min_stake or max_stake"
                )


def _surest_payout(matrix: Array, outcomes: int) -> float:
    """Give the most that a mixture of the corners is sure to pay, by a linear program."""
    from scipy.optimize import linprog  # slow to import, and most programs never need it

    rows, corners = matrix.shape
    is_outcome = np.arange(rows) < outcomes
    best = linprog(
        np.r_[np.zeros(corners), -1],
        A_ub=np.c_[-matrix, is_outcome],
        b_ub=np.zeros(rows),
        A_eq=[np.r_[np.ones(corners), 0]],
        b_eq=[1],
        bounds=[(0, None)] * corners + [(None, None)],
    )
    return 0.0 - float(best.fun or 0)
