"""A limit on the chance that wealth ever falls below a level (Busseti, Ryu and Boyd).

With λ = log chance / log level, E[payout^-λ] <= 1 in every round makes wealth^-λ a supermartingale.
By Ville's inequality, wealth then ever falls below the level with at most that chance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.books.book import Bets
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.payoffs import CERTIFIED
from kelly_cvx.books.portfolio import Portfolios, optimise
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.inputs.scalars import fraction
from kelly_cvx.numerics.arrays import TINY, Array, log

ROUNDING = 1e-13
"""How far E[payout^-λ] may exceed one."""
_MAX_EXPONENT = 1e4  # past this, the limit allows only stakes that rounding decides
_MOST_CAUTION = 1 - 1e-9


@dataclass(frozen=True)
class Drawdown:
    """Wealth ever falls below ``level`` times its start with at most the ``chance``."""

    level: float
    chance: float

    @classmethod
    def read(cls, given: Any) -> "Drawdown":
        """Check the pair as the user gave it."""
        if not (isinstance(given, tuple | list | np.ndarray) and np.shape(given) == (2,)):
            raise ModelError(f"drawdown must be (level, chance), as in (0.7, 0.1), not {given!r}")
        read = cls(fraction(given[0], "drawdown's level"), fraction(given[1], "drawdown's chance"))
        if read.exponent > _MAX_EXPONENT:
            raise ModelError(
                f"drawdown {tuple(given)} leaves almost no room to bet: log(chance) / log(level) "
                f"is {read.exponent:,.0f}, and may be at most {_MAX_EXPONENT:,.0f}"
            )
        return read

    @property
    def exponent(self) -> float:
        """λ."""
        return float(np.log(self.chance) / np.log(self.level))

    def __str__(self) -> str:
        return f"below {self.level:g} with chance at most {self.chance:g}"

    def out_of_reach(self) -> ModelError:
        """Give the error for a limit that no stakes meet."""
        return ModelError(
            f"no allowed stakes are known to keep wealth from falling {self}. Allow cash, with "
            "min_stake at most 0, or loosen drawdown"
        )

    def best_possible(
        self, book: Limited, of_growth: tuple[Array, Array], of_risk: tuple[Array, Array]
    ) -> Array:
        """Bound Σ a log w - Σ b w^-λ over each node's payouts w, given (a, r) and (b, r').

        Each term is at most its concave conjugate plus its price times w.
        """
        (a, r), (b, r_risk), exponent = of_growth, of_risk, self.exponent
        logs = a * (np.log(np.maximum(a, TINY) / np.maximum(r, TINY)) - 1)
        spent = (exponent * b) ** (1 / (1 + exponent)) * r_risk ** (exponent / (1 + exponent))
        return np.asarray((logs - (1 + 1 / exponent) * spent).sum(axis=0) + book.worth(r + r_risk))

    def kelly(self, book: Limited, law: Array) -> tuple[Bets, Array]:
        """Give the bets that grow fastest within the limit, and mark the nodes where it binds."""
        from scipy.optimize.elementwise import find_root  # slow to import

        bets = book.kelly(law)
        binds = self._excess(book, bets, law) > 0
        if not binds.any():
            return bets, binds
        stakes, cash, nodes = bets.stakes.copy(), bets.cash.copy(), np.flatnonzero(binds)

        def excess(caution: Array, nodes: Array) -> Array:
            own, p = book.at(nodes.astype(int)), law[:, nodes.astype(int)]
            return self._excess(own, own.placed(self._solve(own, p, caution), p > 0), p)

        root = find_root(
            excess, (0.0, _MOST_CAUTION), args=(nodes,), tolerances={"fatol": ROUNDING / 4}
        )
        if (root.f_bracket[1] > ROUNDING / 2).any():
            raise self.out_of_reach()
        caution = np.where(root.f_x <= ROUNDING / 2, root.x, root.bracket[1])
        stakes[:, nodes], cash[nodes] = self._certified(book.at(nodes), law[:, nodes], caution)
        return Bets.of(stakes, cash), binds

    def _solve(self, book: Limited, law: Array, caution: Array) -> Portfolios:
        """Maximise (1 - caution) E[log w] - caution E[w^-λ] / λ: each outcome is two rows."""
        outcomes, exponent = len(law), self.exponent
        payoffs = np.hstack([book.matrices[:, :outcomes], book.matrices])
        log_weights = np.vstack([log(caution * law) / (1 + exponent), log((1 - caution) * law)])
        power = (np.arange(payoffs.shape[1]) < outcomes) * exponent / (1 + exponent)
        return optimise(payoffs, log_weights.T, power)

    def _excess(self, book: Limited, bets: Bets, law: Array) -> Array:
        """Give log E[payout^-λ], less half the rounding that it is allowed."""
        log_paid = np.maximum(book.log_payouts(bets), np.log(TINY))
        return np.asarray(np.logaddexp.reduce(log(law) - self.exponent * log_paid) - ROUNDING / 2)

    def _certified(self, book: Limited, law: Array, caution: Array) -> tuple[Array, Array]:
        solved, outcomes = self._solve(book, law, caution), len(law)
        bets, prices = book.placed(solved, law > 0), np.exp(solved.log_prices.T) / (1 - caution)
        multiplier = caution / (1 - caution) / self.exponent
        of_growth = law, prices[outcomes : 2 * outcomes]
        of_risk = multiplier * law, prices[:outcomes]
        upper = multiplier + self.best_possible(book, of_growth, of_risk)
        gap = (upper - (law * np.where(law > 0, book.log_payouts(bets), 0.0)).sum(axis=0)).max()
        if not gap <= CERTIFIED:
            raise ConvergenceError(f"the best stakes could be certified only to {gap:.1e}")
        return bets.stakes, bets.cash
