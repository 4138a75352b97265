"""Search for a proof's witnesses, starting from a floating-point solution.

Nothing here has to be trusted. A poor witness gives a wide bound, or one that the verifier refuses.
"""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.books.limited import Limited
from kelly_cvx.books.payoffs import Payoffs
from kelly_cvx.dual.adversary import Projection
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.methods.choice import TOL
from kelly_cvx.numerics.arrays import TINY, Array, log
from kelly_cvx.numerics.softmax import evenly
from kelly_cvx.proof import multipliers
from kelly_cvx.proof.floats import Floats
from kelly_cvx.proof.masses import exact_masses
from kelly_cvx.proof.rational import converted, simplified, to_decimal
from kelly_cvx.proof.stakes import affordable, payouts, solvent, within_limits
from kelly_cvx.proof.tabulate import Tabulated
from kelly_cvx.proof.verify import Tree, Vector
from kelly_cvx.results.law import Law
from kelly_cvx.results.solution import Solution

_FLOAT_DIGITS = 15
_INEXACT_DIGITS = 5  # the last ones of a bet, which the error in θ may have reached
_NO_CHANCE = 1e-14  # less than this in a solver's law is what its smoothing left of zero
_INTERIOR_SHARES = (1e-14, 1e-13, 1e-12, 1e-11, 1e-10)
_NO_PRICE = 1e-30  # stands for zero, since the verifier takes only positive prices


class _Search:
    """What the two searches share: the solution, restated by the names of the proof."""

    def __init__(self, table: Tabulated, solution: Solution) -> None:
        self.table, self.solution = table, solution
        self.problem, self.nodes = table.problem, table.problem["nodes"]
        self.floats, self.decimals = Floats(table.problem), converted(table.problem, to_decimal)
        self.instance = solution.V.compiled.instance

    def by_name(self, law: Law | Field) -> Tree:
        """Give the chance of each outcome in each node."""
        if not isinstance(law, Law):
            law = Law(self.solution.problem.market, self.instance.flow, law)
        named = {}
        for node, cells in self.nodes.items():
            chances = law.probabilities(**self.table.places[node]).tolist()
            named[node] = {x: chances[self.table.outcomes[x]] for x in cells}
        return named

    @cached_property
    def face(self) -> Tree:
        """A law that is zero just where the constraints were found to allow no mass."""
        return self.by_name(each(evenly, finite(self.instance.log_p_odds)))

    def theta(self, log_prior: Tree, backup: multipliers.Backup, margin: Decimal) -> Tree:
        """Give multipliers at which each cell off the face falls short of V by over a margin."""

        def in_user_units(scaled: Array) -> Tree:
            theta = (scaled / self.instance.features.scale).tolist()
            return {row: Decimal(repr(theta[k])) for row, k in self.table.rows.items()}

        def is_far_enough(theta: Tree) -> bool:
            found = multipliers.backward_pass(self.decimals, theta, log_prior, backup).advantages
            off_face = ((node, x) for node, x in self.floats.cells if not self.face[node][x])
            return all(found[node][x] < -margin for node, x in off_face)

        on_face = in_user_units(self.solution.V.compiled.theta)
        directions = [in_user_units(direction) for direction in self.instance.proofs]
        return multipliers.towards_the_edge(on_face, directions, is_far_enough)


class AllStaked(_Search):
    """Everything is staked at odds, so Theorem 5 gives every witness from θ, to any precision."""

    def witnesses(self, places: int) -> Tree:
        """Find them, to so many decimal places."""
        p_odds = {
            node: {x: 1 / cell["pays"][x] for x, cell in cells.items()}
            for node, cells in self.nodes.items()
        }
        distinct = {price for prices in p_odds.values() for price in prices.values()}
        log_p_odds = converted(p_odds, {price: to_decimal(price).ln() for price in distinct}.get)
        on_face = {
            node: {x: prior for x, prior in priors.items() if self.face[node][x]}
            for node, priors in log_p_odds.items()
        }
        negligible = Decimal(10) ** -places
        theta = self.theta(log_p_odds, multipliers.log_sum_exp, -negligible.ln())
        theta = multipliers.refined(self.decimals, self.floats, theta, on_face, places)
        law = bets = multipliers.law_at(self.decimals, theta, on_face)
        if on_face != log_p_odds:  # the law has exact zeros, where a bet must not
            bets = multipliers.law_at(self.decimals, theta, log_p_odds)
        return {
            "theta": {row: Fraction(value) for row, value in theta.items()},
            "stakes": {node: self._stakes(bet, places) for node, bet in bets.items()},
            "masses": exact_masses(self.table, self.floats, law),
            "prices": {node: self._prices(prices) for node, prices in p_odds.items()},
        }

    def _stakes(self, bet: Tree, places: int) -> Vector:
        stakes, least = dict.fromkeys(self.problem["assets"], Fraction(0)), Decimal(10) ** -places
        for x, share in bet.items():
            stakes[x] = simplified(max(share, least), places - _INEXACT_DIGITS)
        stakes[max(bet, key=bet.__getitem__)] += 1 - sum(stakes.values())
        return stakes

    def _prices(self, p_odds: Vector) -> Tree:
        """At the prices 1 / odds every asset is worth one, and any cash is worth their sum."""
        if self.problem["cash"]:
            return {"outcomes": p_odds, "leverage": 1 - sum(p_odds.values())}
        return {"outcomes": p_odds, "leverage": Fraction(0), "wealth": Fraction(1)}


class AnyBook(_Search):
    """The optimum lies on kinks, where Newton's method fails. The floats are made exact instead."""

    def witnesses(self, places: int) -> Tree:
        """Find them. They are no finer than floats, whatever the places."""
        stakes, log_prior = {}, {}
        for (node, cells), safe in zip(self.nodes.items(), self._safe_stakes()):
            found = self._exact(self.solution.bet(**self.table.places[node]).stakes)
            stakes[node] = solvent(cells, found, safe)
            if self.instance.proofs:
                paid = payouts(cells, stakes[node])
                log_prior[node] = {x: -to_decimal(payout).ln() for x, payout in paid.items()}
        theta, masses = self.theta(log_prior, max, Decimal(0)), self._masses()
        return {
            "theta": {row: Fraction(value) for row, value in theta.items()},
            "stakes": stakes,
            "masses": masses,
            "prices": dict(zip(self.nodes, self._prices(masses))),
        }

    def _exact(self, stakes: Array) -> Vector:
        fractions = (simplified(stake, _FLOAT_DIGITS) for stake in stakes.tolist())
        return within_limits(self.problem, dict(zip(self.problem["assets"], fractions)))

    def _safe_stakes(self) -> list[Vector]:
        """Give stakes for each node that pay something under every outcome."""
        limits = self.instance.offer.limits
        if limits.cash and not limits.forced.any():
            return [dict.fromkeys(self.problem["assets"], Fraction(0))] * len(self.nodes)
        return list(map(self._exact, self._book.kelly(evenly(self._possible)).stakes.T))

    def _masses(self) -> Tree:
        """Make the worst law exact.

        It may have no mass in the very cells that would have to move. A little of a law that meets
        the constraints with mass in every usable cell is then mixed in.
        """
        floats = self.floats
        worst = floats.flat(self.by_name(self.solution.adversary))
        with suppress(ConvergenceError):
            return exact_masses(self.table, floats, floats.nested(worst * (worst > _NO_CHANCE)))
        nearest_the_odds = maximise(Projection(), self.instance, TOL).result.mass.law
        interior = floats.mass(floats.flat(self.by_name(nearest_the_odds)))

        def mixed(share: float) -> Tree:
            mass = (1 - share) * floats.mass(worst) + share * interior
            node_mass = floats.node_sums(mass)
            law = np.divide(mass, node_mass, out=worst.copy(), where=node_mass > 0)
            return exact_masses(self.table, floats, floats.nested(law))

        for share in _INTERIOR_SHARES[:-1]:
            with suppress(ConvergenceError):
                return mixed(share)
        return mixed(_INTERIOR_SHARES[-1])

    def _prices(self, masses: Tree) -> Iterator[Tree]:
        """Yield each node's prices: those at which Kelly's bet under its law is the best payout."""
        outcomes, law = self.table.outcomes, evenly(self._possible)
        for s, mass in enumerate(masses.values()):
            if node_mass := sum(mass.values()):
                law[[outcomes[x] for x in mass], s] = [own / node_mass for own in mass.values()]
        prices, worths = self._kellys_prices(law)
        of_wealth, of_leverage = self.instance.offer.limits.multipliers(worths, prices.sum(axis=0))
        for s, cells in enumerate(self.nodes.values()):
            found = {
                "outcomes": {x: _short(max(prices[outcomes[x], s], _NO_PRICE)) for x in cells},
                "leverage": _short(max(of_leverage[s], 0.0)),
            }
            if not self.problem["cash"]:
                found["wealth"] = _short(of_wealth[s])
            yield affordable(self.problem, cells, found)

    def _kellys_prices(self, law: Array) -> tuple[Array, Array]:
        """Give them, and what each asset is worth at them."""
        if not self.instance.offer.closed_form:
            prices = np.exp(self._book.prices(law)) * self._possible
            return prices, self._book.worths(prices)[0]
        odds = np.ones(law.shape)
        for s, cells in enumerate(self.nodes.values()):
            for x, cell in cells.items():
                odds[self.table.outcomes[x], s] = cell["pays"][x]
        # They are min(1 / odds, law / cash), which is the backup's filling at a smoothing of one.
        Q = log(np.maximum(law, TINY) * odds)
        prices = np.exp(OddsWithCash(log(self._possible / odds)).backup(Q, 1.0)[1].log_prices)
        return prices, prices * odds

    @cached_property
    def _possible(self) -> Array:
        """Mark the cells, as (outcomes, nodes)."""
        return np.array(
            [[x in cells for cells in self.nodes.values()] for x in self.table.outcomes]
        )

    @cached_property
    def _book(self) -> Limited:
        """The payoffs of all the nodes, as one book."""
        columns = {asset: a for a, asset in enumerate(self.problem["assets"])}
        returns = np.zeros((*self._possible.shape, len(columns)))
        for s, cells in enumerate(self.nodes.values()):
            for x, cell in cells.items():
                for asset, paid in cell["pays"].items():
                    returns[self.table.outcomes[x], s, columns[asset]] = paid
        log_possible = log(1.0 * self._possible)
        return Limited(log_possible, Payoffs(log_possible, returns), self.instance.offer.limits)


def _short(number: float) -> Fraction:
    """Give the shortest decimal that rounds to a float."""
    return Fraction(repr(float(number)))
