"""Kelly's bets on independent events, placed at once from one bankroll.

Stakes are (assets, events). The limits run over those entries in that order.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.books.card import Card
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.limits import Limits
from kelly_cvx.books.payoffs import CERTIFIED, NO_EDGE
from kelly_cvx.books.wealth import Wealth
from kelly_cvx.errors import ConvergenceError, ModelError
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.numerics.interior import ABSENT, Entries, Optimum, Programs, picked

_RESERVE = 1e-12  # of wealth: what is kept even if every bet loses, so that rounding cannot ruin
_ROUNDING = 1e-14  # of the quadrature, and of each event's factor in it
_DUST = 1e-10  # a stake this near a limit is off it by the barrier alone


class Simultaneous(NamedTuple):
    """The stakes, their growth, and bounds on the best growth that are rounded outwards."""

    stakes: Array
    growth: float
    lower: float
    upper: float


def simultaneous(card: Card, limits: Limits) -> Simultaneous:
    """Find the stakes, and certify them."""
    program = _Program(card, limits)
    optimum = program.programs.minimise(program.derivatives, sharp=True)
    stakes = program.stakes(optimum.point)
    growth, upper = card.wealth(stakes).growth(), program.upper(optimum)
    if not abs(upper - growth) <= CERTIFIED:
        raise ConvergenceError(f"the best stakes could be certified only to {upper - growth:.1e}")
    if breach := limits.breach(stakes.reshape(-1, 1), _ROUNDING * limits.gross):
        raise ConvergenceError(f"the best stakes could not be certified: the slate {breach[1]}")
    rounding = rounding_in(growth, stakes)
    lower = growth - rounding if limits.forced.any() else max(growth - rounding, 0.0)
    return Simultaneous(stakes, growth, lower, max(upper, growth) + rounding)


def rounding_in(growth: float, stakes: Array) -> float:
    """Bound the error in the computed growth of some stakes."""
    events = np.count_nonzero(stakes.any(axis=0))
    return float(_ROUNDING * (1 + events + abs(growth))) if events else 0.0


class _Program:
    """The stakes are the forced ones, plus what is bought, less what is sold.

    Wealth is written as a floor plus gains, none of them negative. Each is a constant plus a
    positive combination of variables, so wealth is positive at every step of the interior-point
    method. Without borrowing the floor is the cash, and those variables are the stakes.
    """

    def __init__(self, card: Card, limits: Limits) -> None:
        self._card, self._limits, law = card, limits, card.law
        lower, forced, upper = (
            side.reshape(card.assets, -1) for side in (limits.lower, limits.forced, limits.upper)
        )
        self._forced = forced
        if (least := card.least_wealth(forced)) < 2 * _RESERVE:
            raise ModelError(
                f"the stakes that the limits force can lose everything: they leave {least:.6g}"
            )
        self._borrows = bool(limits.leverage > 1 or (lower < 0).any())
        budget = limits.leverage if self._borrows else min(limits.leverage, 1 - _RESERVE)
        spare = max(budget - np.abs(forced).sum(), _RESERVE)
        # Where nothing may be laid, an event without an edge only adds risk.
        has_edge = card.worths(law) > 1 + NO_EDGE
        self._worthwhile = (has_edge | (lower < 0) | (forced > 0)).any(axis=0)

        programs = self.programs = Programs()
        within_budget = programs.rows(np.ones(1, dtype=bool), spare)
        unspent = programs.variables(np.ones(1, dtype=bool), spare / 2)
        programs.add(within_budget, unspent, 1.0)
        self._bought, self._sold = (
            self._trades(room * self._worthwhile, spare)
            for room in (upper - forced, forced - lower)
        )
        programs.add(within_budget, np.r_[self._bought, self._sold], 1.0)
        if self._borrows:
            self._floor, self._gains = self._solvency()
            self._least_floor, self._least_gains = _RESERVE, 0 * law
            self._paying = Card.of_odds(law, np.where(card.possible, 1.0, np.inf))
        else:
            self._floor, self._gains = unspent, self._bought
            self._least_floor, self._least_gains = 1 - budget, card.paid(forced)
            self._paying = card
        self._varying = np.nonzero(self._gains != ABSENT)

    def _variables(
        self, present: Array, start: Array | float, cap: Array | float = np.inf
    ) -> Array:
        in_one_program = (np.asarray(array)[..., None] for array in (present, start, cap))
        return self.programs.variables(*in_one_program)[..., 0]

    def _trades(self, room: Array, spare: float) -> Array:
        """Add a variable for each stake that has room to move one way."""
        start = np.minimum(room, spare / max(int((room > 0).sum()), 1)) / 2
        return self._variables(room > 0, start, np.where(room < spare, room, np.inf))

    def _solvency(self) -> tuple[Array, Array]:
        """Add the floor and the gains as variables, tied to the stakes by the payouts."""
        programs, card = self.programs, self._card
        floor = programs.variables(np.ones(1, dtype=bool), 0.5)
        gains = self._variables(card.possible, 0.5 / card.law.shape[1])
        outcome, asset, event, amount = card.returns
        signs = np.array([1.0, -1.0])[:, None]
        trades = np.stack([self._bought[asset, event], self._sold[asset, event]])
        by_force = card.paid(self._forced)

        # Payout less gain is the same for all of an event's outcomes as for its likeliest.
        likeliest = card.law.argmax(axis=0), np.arange(card.law.shape[1])
        others, theirs = card.possible.copy(), outcome == likeliest[0][event]
        others[likeliest] = False
        forced_gap = by_force[likeliest] - by_force
        alike = programs.rows(others[..., None], forced_gap[..., None])[..., 0]
        programs.add(alike[outcome, event], trades, signs * amount)
        programs.add(alike, gains, -1.0)
        programs.add(alike[:, None, event[theirs]], trades[:, theirs], -signs * amount[theirs])
        programs.add(alike, gains[likeliest], 1.0)
        # Those amounts, with the cash, make the floor.
        forced_floor = 1 - self._forced.sum() + by_force[likeliest].sum()
        total = programs.rows(np.ones(1, dtype=bool), forced_floor - _RESERVE)
        programs.add(total, floor, 1.0)
        programs.add(total, np.stack([self._bought, self._sold]), signs[..., None])
        programs.add(total, trades[:, theirs], -signs * amount[theirs])
        programs.add(total, gains[likeliest], 1.0)
        return floor, gains

    def _wealth_at(self, point: Array) -> Wealth:
        gains = self._least_gains + self._paying.paid(picked(point, self._gains))
        return Wealth(self._card.law, self._least_floor + point[self._floor[0]], gains)

    def derivatives(self, point: Array) -> tuple[Array, Entries]:
        """Differentiate minus the growth."""
        wealth, varying = self._wealth_at(point), self._varying
        index = np.concatenate([self._floor, self._gains[varying]])
        of_floor, of_gains = wealth.prices()
        gradient = np.zeros(len(point))
        gradient[index] = -np.append(of_floor, self._paying.worths(of_gains)[varying])
        hessian = self._paying.curvature(wealth, *varying)
        return gradient, (index.repeat(len(index)), np.tile(index, len(index)), hessian.ravel())

    def stakes(self, point: Array) -> Array:
        """Give the stakes, without the barrier's dust if that is safe."""
        stakes = self._forced + picked(point, self._bought) - picked(point, self._sold)
        lower, upper = (s.reshape(stakes.shape) for s in (self._limits.lower, self._limits.upper))
        if (odds := self._card.odds) is not None:
            book = OddsWithCash(np.where(self._card.possible, -log(odds), -np.inf))
            stakes = book.unhedged(stakes, self._forced)
        stakes = np.clip(stakes, lower, upper)
        for limit in (self._forced, lower, upper):
            tidy = np.where(np.abs(stakes - limit) <= _DUST, limit, stakes)
            if self._card.least_wealth(tidy) > 0 and np.abs(tidy).sum() <= self._limits.leverage:
                stakes = tidy
        return np.asarray(stakes)

    def upper(self, optimum: Optimum) -> float:
        """Bound all allowed stakes: by Jensen, E[log w'] <= E[log w] + log E[w' / w] for any w."""
        wealth = self._wealth_at(optimum.point)
        of_cash, of_gains = wealth.prices()
        if self._borrows:
            # No w' is negative, so adding its expectation under any other law keeps the bound.
            weight, law = optimum.of_signs[self._floor[0]], picked(optimum.of_signs, self._gains)
            # Multipliers say nothing of an event that was left out. Its own law shows no edge.
            law = np.where(self._worthwhile, law, self._card.law)
            of_cash, of_gains = of_cash + weight, of_gains + weight * law / law.sum(axis=0)
        worths = self._card.worths(of_gains).reshape(-1, 1)
        greatest = self._limits.greatest_worth(worths, np.array([of_cash]))[0]
        return wealth.growth() + float(np.log(greatest))
