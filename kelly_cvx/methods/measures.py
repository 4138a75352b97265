"""Growth and information when the law of the outcomes is known (Theorems 1 to 3)."""

from typing import Any

import numpy as np

from kelly_cvx.errors import ConvergenceError, ModelError, TooLargeError
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.process import Process
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.methods.choice import TOL
from kelly_cvx.model.features import Features
from kelly_cvx.model.laws import CompiledLaw, read_law
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.model.statistics import Comparable, Conditional
from kelly_cvx.model.terms import Expectation
from kelly_cvx.numerics.arrays import Array, log
from kelly_cvx.results.law import Law
from kelly_cvx.results.solution import over_horizon
from kelly_cvx.results.strategy import Strategy, read_strategy

MAX_SEQUENCE_CELLS = 20_000_000
_MAX_SEQUENCE_ROUNDS = 40  # two outcomes are far past the limit by then


def growth(
    market: Market, law: Law | Quantity, strategy: Strategy | Quantity, *, per_round: bool = False
) -> float:
    """Give the expected log growth of a strategy under a known law, in nats.

    Parameters
    ----------
    market : Market
    law : Law or quantity
        The probability of each outcome ``x``.
    strategy : Strategy or quantity
        The stakes, as fractions of wealth.
    per_round : bool, default False
        Divide by the weight of the rounds. This is how to get a long-run rate.

    Examples
    --------
    >>> coin = kc.Market(2, horizon=100, odds=2)
    >>> round(kc.growth(coin, [0.6, 0.4], [0.6, 0.4]), 4)
    2.0136
    """
    known = read_law(compiled_market(market), law)
    bets = read_strategy(known.market, strategy)
    flow, mass = carried(known, bets.depends)
    return _reported(
        flow.process, flow.expectation(mass, bets.log_payouts(known.market, flow)), per_round
    )


def causal_entropy(market: Market, law: Law | Quantity, *, per_round: bool = False) -> float:
    """Give H(X‖Y) in nats: the outcomes' uncertainty, given the signals seen so far (Equation 9).

    Examples
    --------
    >>> round(kc.causal_entropy(kc.Market(2, horizon=3, odds=2), [0.5, 0.5]) / np.log(2).item(), 9)
    3.0
    """
    flow, mass = carried(read_law(compiled_market(market), law), Dependence())
    return _reported(flow.process, 0.0 - flow.expectation(mass, map(log, mass.law)), per_round)


def directed_information(market: Market, law: Law | Quantity) -> float:
    """Give I(Y → X) = H(X) - H(X‖Y) in nats: the growth that seeing the signals is worth.

    It enumerates the sequences of outcomes. Their number times the states of a round may not
    exceed 20,000,000.

    Examples
    --------
    >>> tipped = kc.Market(2, signals=2, odds=2, initial=[0.5, 0.5])
    >>> round(kc.directed_information(tipped, lambda x, y: 0.9 if x == y else 0.1), 5)
    0.36806
    """
    known, outcomes = read_law(compiled_market(market), law), len(market.outcomes)
    sequences = float(outcomes) ** min(market.horizon, _MAX_SEQUENCE_ROUNDS)
    if (
        market.horizon > _MAX_SEQUENCE_ROUNDS
        or sequences * max(known.flow.sizes) > MAX_SEQUENCE_CELLS
    ):
        raise TooLargeError(
            f"directed_information enumerates every sequence of {market.horizon:,} outcomes in "
            f"each state, and the limit is {MAX_SEQUENCE_CELLS:,} of those. Shorten the horizon; "
            "causal_entropy has no such limit"
        )
    flow = known.market.layouts.exact(known.flow.depends)
    mass = flow.forward(known.on(flow))
    joint, before, entropy = flow.initial[:, None], 0.0, 0.0  # by node, and outcomes so far
    for t, weight in enumerate(flow.weights):
        cells: Array = mass.law[t][:, :, None] * joint
        chances = cells.sum(axis=1)
        through = -float(chances[chances > 0] @ np.log(chances[chances > 0]))
        entropy, before = entropy + weight * (through - before), through
        if t < len(flow.transitions):
            moves, nodes = flow.moves(mass.law)[t].explicit, flow.sizes[t]
            joint = np.hstack(
                [moves[x * nodes : (x + 1) * nodes].T @ cells[x] for x in range(outcomes)]
            )
    return max(entropy - causal_entropy(market, law), 0.0)


def expected(statistic: Comparable, law: Law | Quantity) -> Any:
    """Give the value of a statistic under a known law: a float, or an array for a vector.

    A conditional probability is NaN where its condition has probability zero.

    Examples
    --------
    >>> die = kc.Market(range(1, 7), horizon=2, odds=6)
    >>> round(kc.expected(die.total(lambda x: x), 1 / 6), 9)
    7.0
    """
    if not isinstance(statistic, Comparable):
        raise ModelError(f"statistic must be one such as market.mean(...), not {statistic!r:.80}")
    value = value_of(statistic, *carried(read_law(statistic.owner, law), statistic.depends))
    return value if statistic.is_vector else float(value[0])


def value_of(statistic: Expectation, flow: Flow, mass: Mass) -> Array:
    """Evaluate a statistic in the user's units."""
    if statistic.yardstick and statistic.yardstick.is_left_by(flow, mass):
        return np.full(1, np.inf)
    if not isinstance(statistic, Conditional):
        return Features(flow.process, [statistic]).evaluate(flow, mass)
    joint, given = value_of(statistic.joint, flow, mass), value_of(statistic.condition, flow, mass)
    return np.asarray(np.divide(joint, given, out=np.full(len(joint), np.nan), where=given > 0))


def carried(law: CompiledLaw, depends: Dependence) -> tuple[Flow, Mass]:
    """Carry a law's mass through the smallest flow that is exact for it and for a dependence."""

    def attempt(flow: Flow) -> tuple[tuple[Flow, Mass], bool] | None:
        chances = law.on(flow)
        if not flow.settled(chances):
            return None
        flow.require_well_posed([chances[0] > 0])
        mass = flow.checked(flow.forward(chances))
        return (flow, mass), mass.error <= TOL

    layouts, depends = law.market.layouts, depends | law.depends
    periodic = depends | Dependence(period=2)  # any law has that period too
    if flow := layouts.decoupled(depends) or layouts.cycle(periodic):
        mass = flow.checked(flow.forward(law.on(flow)))
    else:
        flow, mass = layouts.search(depends, attempt)
    return flow, accurate(mass)


def accurate(mass: Mass) -> Mass:
    """Refuse a checked mass whose error may be past the default tolerance."""
    if not mass.error <= TOL:
        raise ConvergenceError(
            "the process mixes or ends too slowly, for its size, to tell where it spends its time: "
            f"{min(mass.error, 1):.1g} of that may be misplaced. Give a finite horizon, or a "
            "smaller discount"
        )
    return mass


def _reported(process: Process, total: float, per_round: bool) -> float:
    return total / process.weight if per_round else over_horizon(process, total)
