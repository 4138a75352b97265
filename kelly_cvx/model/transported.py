"""The adversary's problem in each node when a transport is charged, which has no formula.

    minimise   growth(p) - E_p[Q] + penalty KL(p‖P_odds) + Σ_j λ_j costs_j·flows_j

over the law p, any free prices r, and flows that carry each model onto p. The multipliers of the
sinks are the potentials.
"""

from collections.abc import Mapping

import numpy as np

from kelly_cvx.books.book import Growth, Opponent
from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.transport import Transport
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.interior import ABSENT, Entries, Programs, picked


class Transported:
    """The solution in the nodes of one layer.

    Attributes
    ----------
    law, log_prices : numpy.ndarray
        The adversary's reply.
    costs : dict
        What each transport's flows cost, in each node.
    potential, conjugate : numpy.ndarray
        Summed over the transports. Whatever their accuracy, E_p[potential] - conjugate is at most
        the charge on any law p.
    """

    def __init__(
        self, book: Opponent, Q: Array, penalty: float, weights: Mapping[Transport, float]
    ) -> None:
        growth, usable, programs = book.growth(), book.log_p_odds > -np.inf, Programs()
        self._programs = programs
        p = self._p = programs.variables(usable, 1 / usable.sum(axis=0))
        programs.add(programs.rows(np.ones(Q.shape[1], dtype=bool), 1.0), p, 1.0)
        self._flows = {transport: transport.add_to(programs, usable) for transport in weights}
        for flows in self._flows.values():
            programs.add(flows.sinks, p, -1.0)
        r, log_unit = _add_prices(programs, growth, len(p))
        paired = usable & (r != ABSENT)

        log_p_odds = np.where(usable, book.log_p_odds, 0.0)
        log_reference = np.where(growth.free_prices, -log_unit, log_p_odds)
        loss = growth.log_payouts - Q - growth.divergence * log_reference - penalty * log_p_odds
        loss = np.where(usable, loss, np.inf)
        self._linear = np.zeros(len(programs.owner))
        self._linear[p[usable]] = (loss - loss.min(axis=0))[usable]
        for transport, (edges, _) in self._flows.items():
            edge, _ = np.nonzero(edges != ABSENT)
            self._linear[edges[edges != ABSENT]] = (
                weights[transport] * transport.network.costs[edge]
            )
        self._entropic = p[usable]
        self._entropy = (growth.divergence * ~paired + penalty)[usable]
        self._optimum = optimum = programs.minimise(self._derivatives, (p[paired], r[paired]))

        law = picked(optimum.point, p)
        self.law = law / law.sum(axis=0)
        log_r = picked(np.log(optimum.point), r) - log_unit
        self.log_prices = np.where(growth.free_prices, log_r, book.log_p_odds)
        self.costs: dict[Deviation, Array] = {}
        self.potential, self.conjugate = np.zeros(Q.shape), np.zeros(Q.shape[1])
        for transport, (edges, sinks) in self._flows.items():
            self.costs[transport] = transport.network.costs @ picked(optimum.point, edges)
            potential = -picked(optimum.of_rows, sinks)
            self.potential += potential
            where_usable = np.where(usable, potential, -np.inf)
            self.conjugate += transport.conjugate(where_usable, weights[transport])

    def _derivatives(self, y: Array) -> tuple[Array, Entries]:
        """Differentiate the linear terms, and each p log p that is not paired with a price."""
        p, gradient = self._entropic, self._linear.copy()
        gradient[p] += self._entropy * (np.log(y[p]) + 1)
        return gradient, (p, p, self._entropy / y[p])

    def curvature(
        self, mass: Array, advantage: Array, directions: Mapping[Deviation, Array]
    ) -> Array:
        """Give the layer's share of the Hessian, where the directions also move the weights."""
        gains = np.zeros((len(self._linear) + 1, advantage.shape[2]))  # the last is for ABSENT
        gains[self._p] = advantage
        for transport, (edges, _) in self._flows.items():
            gains[edges] = transport.network.costs[:, None, None] * directions[transport]
        gains = gains[:-1]
        hessian = (mass[self._programs.owner] * gains.T) @ self._optimum.response(gains)
        return np.asarray(hessian + hessian.T) / 2


def _add_prices(programs: Programs, growth: Growth, outcomes: int) -> tuple[Array, Array]:
    """Say that free prices are affordable. Give their indices, and the log of their unit."""
    free, (_, rows, assets) = growth.free_prices, growth.matrices.shape
    if not free.any():
        return np.full((outcomes, len(free)), ABSENT), np.zeros((outcomes, len(free)))
    payoffs = np.zeros((rows, assets, len(free)))
    payoffs[..., free] = growth.matrices.transpose(1, 2, 0)
    unit = np.abs(payoffs).max(axis=1)
    r = programs.variables(unit > 0, 0.5 / rows)
    unit[unit == 0] = 1
    on_offer = np.tile(free, (assets, 1))
    budgets = programs.rows(on_offer, 1.0)
    programs.add(budgets, r[:, None], payoffs / unit[:, None])
    programs.add(budgets, programs.variables(on_offer, 1.0), 1.0)
    return r[:outcomes], np.log(unit[:outcomes])
