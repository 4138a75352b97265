"""The cost of transporting a model m onto the law p: Wasserstein's distance, or total variation.

    d(p) = min Σ cost * flow   over flows in a network, from sources that hold m to sinks that get p

For any *potential* φ on the outcomes, λ d(p) >= p·φ - Σ_z m(z) max_x (φ(x) - λ cost(z, x)), and the
best one attains it (Kantorovich). So at the right potential the charge is only a reward of -φ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.interior import ABSENT, Programs, entries, picked
from kelly_cvx.numerics.matrices import Sparse, picking

_NO_MASS = 1e-14  # an interior-point method cannot resolve less


@dataclass(frozen=True, eq=False)
class Network:
    """Edges among a source for each outcome, then a sink for each, and then any other vertices."""

    tails: Array
    heads: Array
    costs: Array

    @property
    def vertices(self) -> int:
        """Their number."""
        return int(self.heads.max()) + 1

    @cached_property
    def incidence(self) -> Sparse:
        """The map from flows on the edges to what each vertex gains."""
        ends = picking(self.heads, self.vertices) - picking(self.tails, self.vertices)
        return ends.T.tocsr()


class Flows(NamedTuple):
    """A network's place in some programs: the indices of its flows, and of its sinks' rows."""

    edges: Array
    sinks: Array


class Transport(Deviation):
    """Each source has an edge to each sink. ``cost`` is (from, to), and is at most one."""

    confines = False
    smooth = False

    def __init__(self, model: Array, cost: Array) -> None:
        super().__init__(model)
        self._cost = cost

    @cached_property
    def network(self) -> Network:
        """Where mass may move."""
        sources, sinks = np.indices(self._cost.shape).reshape(2, -1)
        return Network(sources, len(self.model) + sinks, self._cost.ravel())

    def conjugate(self, potential: Array, weight: float) -> Array:
        """Give Σ m max(φ - λ cost), where φ is minus infinity for an outcome that is ruled out."""
        best = (potential - weight * self._cost[..., None]).max(axis=1)
        return np.asarray((self.model * best).sum(axis=0))

    def add_to(self, programs: Programs, usable: Array, demand: Array | float = 0.0) -> Flows:
        """Say that what flows into each usable sink, less any further terms, is its demand."""
        network, (outcomes, nodes) = self.network, self.model.shape
        present = np.ones((network.vertices, nodes), dtype=bool)
        present[: 2 * outcomes] = np.vstack([self.model > _NO_MASS, usable])
        edges = programs.variables(present[network.tails] & present[network.heads], 1 / outcomes)
        # The other rows imply that of the largest source.
        present[self.model.argmax(axis=0), np.arange(nodes)] = False
        gained = np.zeros(present.shape)
        gained[:outcomes], gained[outcomes : 2 * outcomes] = -self.model, demand
        rows = programs.rows(present, gained)
        programs.add(rows[network.heads], edges, 1.0)
        programs.add(rows[network.tails], edges, -1.0)
        return Flows(edges, rows[outcomes : 2 * outcomes])

    def plan(self, law: Array) -> Array:
        """Give the cheapest flows, as (edges, nodes)."""
        programs = Programs()
        edges = self.add_to(programs, law > _NO_MASS, law).edges
        costs = np.broadcast_to(self.network.costs[:, None], edges.shape)[edges != ABSENT]
        flat = entries(edges, edges, 0.0)
        return picked(programs.minimise(lambda _: (costs, flat)).point, edges)

    def of(self, law: Array) -> Array:
        network, flows = self.network, self.plan(law)
        unmoved = network.incidence @ flows
        unmoved[: 2 * len(law)] += np.vstack([self.model, -law])
        # Whatever the plan leaves over can be moved at the greatest cost.
        bound = network.costs @ flows + np.abs(unmoved).sum(axis=0)
        return np.asarray(bound * (law != self.model).any(axis=0))

    def slope(self, law: Array) -> Array:
        return np.zeros(law.shape)  # the worst law lies on a kink, where no one slope serves

    def first_weight(self, excess: float) -> float:
        return 0.0


class TotalVariation(Transport):
    """Every move costs one, so all that moves can pass through a hub, on far fewer edges."""

    def __init__(self, model: Array) -> None:
        super().__init__(model, np.ones(()))

    @cached_property
    def network(self) -> Network:
        outcomes = len(self.model)
        sources, hub = np.arange(outcomes), np.full(outcomes, 2 * outcomes)
        sinks = outcomes + sources
        costs = np.repeat([0.0, 1.0, 0.0], outcomes)
        return Network(np.r_[sources, sources, hub], np.r_[sinks, hub, sinks], costs)

    def conjugate(self, potential: Array, weight: float) -> Array:
        best = np.maximum(potential, potential.max(axis=0) - weight)
        return np.asarray((self.model * best).sum(axis=0))

    def plan(self, law: Array) -> Array:
        kept = np.minimum(law, self.model)
        return np.vstack([kept, self.model - kept, law - kept])
