"""The worst case of anybody's strategy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.ascent.objective import Fit
from kelly_cvx.audit.certificate import Audited, Certificate, audit_worst_case
from kelly_cvx.audit.linear_program import worst_law
from kelly_cvx.display import Summary
from kelly_cvx.dual.adversary import Exploitation, Projection
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field, each, finite
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.methods.choice import tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.methods.folds import on_settled_flow
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem, Problem, compiled_problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.law import Law
from kelly_cvx.results.solution import Certified
from kelly_cvx.results.strategy import Strategy, read_strategy

_TOL = 1e-8
_SIMPLEX_TOL = 1e-11  # a vertex is exact, so a larger error means that HiGHS missed a rare row
# HiGHS is quicker than passes up to the first number of cells, and up to the last if the layers
# are as narrow as the second, since passes are slowest over many small layers.
_SIMPLEX_CELLS, _NARROW_LAYER, _MOST_SIMPLEX_CELLS = 5000, 40, 100_000
_PERIODS = (12, 60, 840)  # which cycles of up to 4, 6 and 8 nodes divide
_PATIENCE = 3  # folds: the worst law of given bets is nearly deterministic, and may never mix


@dataclass(frozen=True, eq=False, repr=False)
class WorstCase(Certified):
    """The least that a strategy grows under any law that meets the constraints.

    Attributes
    ----------
    problem : Problem
    adversary : Law
        A law that attains it. For a long-run rate that may take turns between several regimes,
        of which this holds the behaviour in each.
    certificate : Certificate
        Bounds on it. ``upper`` is the growth under the adversary.
    """

    problem: Problem
    adversary: Law
    certificate: Certificate

    def _summary(self) -> Summary:
        return Summary("Worst case", self._facts())


def worst_case(
    problem: Problem, strategy: Strategy | Quantity, *, tol: float | None = None
) -> WorstCase:
    """Find the allowed law under which a strategy grows least.

    This is a linear program, or a cone program if a constraint is a ball. The growth is minus
    infinity if an allowed law can reach an outcome that pays nothing.

    Parameters
    ----------
    problem : Problem
    strategy : Strategy or quantity
        Anybody's stakes, as fractions of wealth.
    tol : float, default 1e-8
        The largest gap and residual, per round, that the certificate may show.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], odds=2)
    >>> problem = kc.Problem(coin, [coin.prob(lambda x: x == "heads").between(0.55, 0.7)])
    >>> round(kc.worst_case(problem, [0.7, 0.3]).growth, 6)
    -0.044812
    """
    compiled = compiled_problem(problem)
    bets, accuracy = read_strategy(compiled.market, strategy), tolerance(tol, _TOL)
    log_payouts = partial(bets.log_payouts, compiled.market)
    witness, flow = bets.witness, bets.flow
    if witness and witness.problem is compiled and (flow.repeats or flow.cells > _SIMPLEX_CELLS):
        flow = witness.instance.flow
        # A solution's strategy brings the optimum along, which is quicker to check than to find.
        paid, mass = list(log_payouts(flow)), flow.forward(witness.law)
        audited = audit_worst_case(witness.instance, paid, witness.theta, mass)
        if audited.error <= accuracy:
            return _reported(problem, audited)
    return _reported(problem, least_expected(problem, log_payouts, bets.depends, accuracy))


def least_expected(
    problem: Problem,
    log_payouts: Callable[[Flow], Iterable[Array]],
    depends: Dependence,
    accuracy: float,
) -> Audited:
    """Find the worst case of any log payouts, which can be laid out on each flow that may serve."""

    def minimise(instance: Instance, start: Array | None) -> Fit[Audited]:
        return Fit(least_on(instance, list(log_payouts(instance.flow)), accuracy))

    if in_cycles := _going_round(problem.compiled, log_payouts, depends, accuracy):
        return in_cycles
    with explained(problem):
        fit = on_settled_flow(problem.compiled, minimise, depends, _PATIENCE)
    return fit.result


def least_on(instance: Instance, log_payouts: Field, accuracy: float) -> Audited:
    """Find the worst case of some log payouts on one flow."""
    if _ruinous(instance, log_payouts):
        # The law nearest the odds uses every cell that any allowed law can.
        widest = maximise(Projection(), instance, accuracy).result
        instance = widest.instance
        if _ruinous(instance, log_payouts):
            ruin = Certificate(-np.inf, -np.inf, 0.0, widest.certificate.residual)
            return replace(widest, certificate=ruin)
    paid, exactly = _finite(log_payouts), min(accuracy, _SIMPLEX_TOL)
    if _suits_the_simplex(instance) and (audited := _by_linear_program(instance, paid, exactly)):
        return audited
    return maximise(Exploitation(paid), instance, accuracy).result


def _going_round(
    problem: CompiledProblem,
    log_payouts: Callable[[Flow], Iterable[Array]],
    depends: Dependence,
    accuracy: float,
) -> Audited | None:
    """Look for a worst law that goes round cycles of nodes, and so never comes to rest."""
    layouts, depends = problem.market.layouts, problem.depends | depends
    if layouts.decoupled(depends):
        return None
    for period in _PERIODS:
        if (flow := layouts.cycle(depends | Dependence(period=period))) is None:
            break
        instance, paid = problem.on(flow), list(log_payouts(flow))
        if _ruinous(instance, paid) or not _is_linear(instance):
            break
        if audited := _by_linear_program(instance, _finite(paid), accuracy):
            return audited
    return None


def _by_linear_program(instance: Instance, log_payouts: Field, accuracy: float) -> Audited | None:
    if (found := worst_law(instance, log_payouts)) is None:
        return None
    audited = audit_worst_case(instance, log_payouts, *found)
    return audited if audited.error <= accuracy else None


def _finite(log_payouts: Field) -> Field:
    """Count a payout of nothing, which no allowed law reaches, as zero."""
    return each(lambda paid: np.where(paid > -np.inf, paid, 0.0), log_payouts)


def _reported(problem: Problem, audited: Audited) -> WorstCase:
    adversary = Law(problem.market, audited.instance.flow, audited.mass.law)
    return WorstCase(problem, adversary, audited.certificate)


def _suits_the_simplex(instance: Instance) -> bool:
    flow = instance.flow
    small = flow.cells <= np.clip(_NARROW_LAYER * len(flow), _SIMPLEX_CELLS, _MOST_SIMPLEX_CELLS)
    return bool(small) and flow.exact and _is_linear(instance)


def _is_linear(instance: Instance) -> bool:
    """Tell whether the worst case is a linear program in the mass of the cells alone."""
    return instance.knowledge.is_box and not (instance.flow.bounds or instance.features.yardsticks)


def _ruinous(instance: Instance, log_payouts: Field) -> bool:
    """Tell whether a usable cell that pays nothing can be reached."""
    usable = finite(instance.log_p_odds)
    lost = each(lambda paid, cells: (np.isneginf(paid) & cells).any(axis=0), log_payouts, usable)
    return any(map(np.any, lost)) and any(each(np.vdot, lost, instance.flow.reach(usable)))
