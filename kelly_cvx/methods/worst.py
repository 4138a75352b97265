"""The worst case of anybody's strategy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from kelly_cvx.ascent.game import Answer
from kelly_cvx.ascent.maximise import maximise
from kelly_cvx.audit.certificate import certify, shortfall
from kelly_cvx.audit.linear_program import worst_law
from kelly_cvx.dual.fit import on_settled_flow
from kelly_cvx.dual.reply import Nearest, Reply
from kelly_cvx.methods.choice import tolerance
from kelly_cvx.methods.conflict import explained
from kelly_cvx.model.base import Array, Quantity, instance_of
from kelly_cvx.model.display import Sheet
from kelly_cvx.model.flow import Flow, Sweep, each
from kelly_cvx.model.law import Law
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.solution import Certificate, Certified
from kelly_cvx.model.strategy import Strategy, as_strategy
from kelly_cvx.model.values import Needs

_SIMPLEX_CELLS = 5000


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

    def _sheet(self) -> Sheet:
        return Sheet("Worst case", self._facts())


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
    instance_of(problem, "problem", Problem)
    bets, accuracy = as_strategy(problem.market, strategy), tolerance(tol, 1e-8)

    witness = bets._witness
    if (
        witness
        and witness.instance.problem is problem
        and bets._flow.cells > _SIMPLEX_CELLS * (not bets._flow.repeats)
    ):
        # A solution's strategy brings the optimum along, which is quicker to check than to find.
        flow, paid = bets._flow, list(bets._log_payouts(bets._flow))
        certificate = certify(
            witness.instance, paid, witness.theta, flow.forward(witness.law), paid
        )
        if shortfall(witness.instance, certificate) <= accuracy:
            return WorstCase(problem, Law(flow, witness.law), certificate)
    return against(problem, bets, bets._log_payouts, bets._flow.needs, accuracy)


def against(
    problem: Problem,
    bets: Strategy,
    log_payouts: Callable[[Flow], Iterable[Array]],
    needs: Needs,
    accuracy: float,
) -> WorstCase:
    """Find the worst case of any payouts, which can be laid out on each flow with these needs."""

    def attempt(instance: Instance, start: Array | None) -> Answer:
        paid = list(log_payouts(instance.flow))
        if _ruinous(instance, paid):
            # The law nearest the odds uses every cell that any allowed law can.
            widest = maximise(Nearest(), instance, accuracy)
            instance = widest.instance
            if _ruinous(instance, paid):
                ruin = Certificate(-np.inf, -np.inf, 0.0, widest.certificate.residual)
                return replace(widest, certificate=ruin)
        paid = each(lambda log_payout: np.where(log_payout > -np.inf, log_payout, 0.0), paid)
        if _suits_the_simplex(instance) and (found := worst_law(instance, paid)):
            theta, mass = found
            certificate = certify(instance, paid, theta, mass, paid)
            if shortfall(instance, certificate) <= min(accuracy, 1e-11):
                return Answer(instance, theta, Sweep([], [], [], 0.0), bets, certificate, mass)
        return maximise(Reply(bets, paid), instance, accuracy)

    with explained():
        answer = on_settled_flow(problem, attempt, needs, patience=3)
    return WorstCase(problem, Law(answer.instance.flow, answer.law), answer.certificate)


def _suits_the_simplex(instance: Instance) -> bool:
    """Tell whether HiGHS is quicker than passes, which are slowest over many small layers."""
    flow = instance.flow
    small = flow.cells <= min(max(_SIMPLEX_CELLS, 40 * len(flow)), 20 * _SIMPLEX_CELLS)
    return small and flow.middle is None and not instance.region.balls


def _ruinous(instance: Instance, log_payouts: list[Array]) -> bool:
    """Tell whether a usable cell that pays nothing can be reached."""
    usable = each(np.isfinite, instance.log_q)
    lost = each(lambda paid, cells: (np.isneginf(paid) & cells).any(axis=0), log_payouts, usable)
    return any(map(np.any, lost)) and any(each(np.vdot, lost, instance.flow.reach(usable)))
