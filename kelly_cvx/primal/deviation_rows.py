"""Each kind of deviation in CVXPY. A node's mass times d(law) is convex in the cells' mass."""

from functools import singledispatch

import cvxpy as cp
import numpy as np

from kelly_cvx.knowledge.deviation import Deviation
from kelly_cvx.knowledge.divergence import Divergence
from kelly_cvx.knowledge.transport import Transport
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.matrices import picking
from kelly_cvx.primal.auxiliary import Auxiliary, Point
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import relative_entropy, times


def deviations_of(cells: Cells, variable: cp.Variable) -> dict[int, Auxiliary]:
    """Give E[Σ d] for each row that bounds a deviation."""
    instance, stated = cells.instance, {}
    for j, (row, yardstick) in enumerate(instance.features.yardsticks.items()):
        deviation = yardstick.stacked(cells.stack, cells.nodes)
        if j == instance.pinned:
            model = deviation.model[cells.usable]
            at_the_model = variable == cp.multiply(model, cells.of_node(cells.sum_over_x(variable)))
            stated[row] = Auxiliary(cp.Constant(0.0), [at_the_model])
        else:
            stated[row] = _total(deviation, cells, variable)
    return stated


@singledispatch
def _total(deviation: Deviation, cells: Cells, variable: cp.Variable) -> Auxiliary:
    raise NotImplementedError(f"{type(deviation).__name__} has no CVXPY rows")


@_total.register
def _(divergence: Divergence, cells: Cells, variable: cp.Variable) -> Auxiliary:
    log_model = divergence.log_model[cells.usable]
    terms = relative_entropy(variable, log_model, cells.of_node(cells.sum_over_x(variable)))
    return Auxiliary(terms @ cells.to_mass)


@_total.register
def _(transport: Transport, cells: Cells, variable: cp.Variable) -> Auxiliary:
    network, (outcomes, nodes) = transport.network, transport.model.shape
    flows = cp.Variable((len(network.costs), nodes), name="flows")
    arriving = cp.vec(times(network.incidence, flows), order="C")

    # Sources give up the model's share of their node's mass, and sinks get the cells' own.
    size, usable = network.vertices * nodes, np.flatnonzero(cells.usable)
    sinks = picking(outcomes * nodes + usable, size).T
    at_sources = (np.arange(outcomes * nodes), np.tile(np.arange(nodes), outcomes))
    sources = sparse.csr_array((transport.model.ravel(), at_sources), (size, nodes)) @ cells.owner
    conserved = arriving == times(sparse.csr_array(sinks - sources), variable)

    def assign(point: Point) -> None:
        law = cells.stack.join(point.law)[:, cells.nodes]
        flows.value = transport.plan(law) * (cells.owner @ point.variable)

    return Auxiliary(network.costs @ flows @ cells.node_to_mass, [conserved, flows >= 0], assign)
