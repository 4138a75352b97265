"""Growth and information when the law of the outcomes is known (Theorems 1 to 3)."""

from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.model.base import Array, Quantity, log
from kelly_cvx.model.features import Features
from kelly_cvx.model.flow import Flow, Mass
from kelly_cvx.model.law import Law, as_law
from kelly_cvx.model.market import Market
from kelly_cvx.model.solution import over_horizon
from kelly_cvx.model.statistics import Comparable, Conditional, Statistic
from kelly_cvx.model.strategy import Strategy, as_strategy
from kelly_cvx.model.values import Needs

MAX_SEQUENCE_CELLS = 20_000_000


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
    known, bets = as_law(market, law), as_strategy(market, strategy)
    flow, mass = carried(known, bets._flow.needs)
    return _reported(market, flow.expectation(mass, bets._log_payouts(flow)), per_round)


def causal_entropy(market: Market, law: Law | Quantity, *, per_round: bool = False) -> float:
    """Give H(X‖Y) in nats: the outcomes' uncertainty, given the signals seen so far (Equation 9).

    Examples
    --------
    >>> round(kc.causal_entropy(kc.Market(2, horizon=3, odds=2), [0.5, 0.5]) / np.log(2).item(), 9)
    3.0
    """
    flow, mass = carried(as_law(market, law), Needs())
    return _reported(market, 0.0 - flow.expectation(mass, map(log, mass.law)), per_round)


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
    known, outcomes = as_law(market, law), len(market.outcomes)
    sequences = float(outcomes) ** min(market.horizon, 40)
    if market.horizon > 40 or sequences * max(known._flow.sizes) > MAX_SEQUENCE_CELLS:
        raise TooLargeError(
            f"directed_information enumerates every sequence of {market.horizon:,} outcomes in "
            f"each state, and the limit is {MAX_SEQUENCE_CELLS:,} of those. Shorten the horizon; "
            "causal_entropy has no such limit"
        )
    flow, mass = carried(known, Needs())
    joint, before, entropy = flow.initial[:, None], 0.0, 0.0  # by node, and outcomes so far
    for t, weight in enumerate(flow.weights):
        cells: Array = mass.law[t][:, :, None] * joint
        chances = cells.sum(axis=1)
        through = -float(chances[chances > 0] @ np.log(chances[chances > 0]))
        entropy, before = entropy + weight * (through - before), through
        if t < len(flow.steps):
            moves, nodes = flow.steps[t].explicit, flow.sizes[t]
            joint = np.hstack(
                [moves[x * nodes : (x + 1) * nodes].T @ cells[x] for x in range(outcomes)]
            )
    return max(entropy - causal_entropy(market, known), 0.0)


def expected(statistic: Statistic | Conditional, law: Law | Quantity) -> Any:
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
    value = value_of(statistic, *carried(as_law(statistic.market, law), statistic._needs))
    return value if statistic._is_vector else float(value[0])


def value_of(statistic: Comparable, flow: Flow, mass: Mass) -> Array:
    """Evaluate a statistic in the user's units."""
    if isinstance(statistic, Conditional):
        joint, given = (value_of(statistic._part(i), flow, mass) for i in (0, 1))
        return np.asarray(np.divide(joint, given, out=np.full(len(joint), np.nan), where=given > 0))
    assert isinstance(statistic, Statistic)
    return Features(flow.market, [statistic]).evaluate(flow, mass)


def carried(law: Law, needs: Needs) -> tuple[Flow, Mass]:
    """Carry a law's mass through the smallest flow that is exact for it and for these needs."""
    for flow in law.market._layouts(needs | law._flow.needs):
        field = law._on(flow, law._law)
        if flow.settled(field):
            break
    flow.require_one_class([p > 0 for p in field[:1]])
    return flow, flow.forward(field)


def _reported(market: Market, total: float, per_round: bool) -> float:
    return total / market._weight if per_round else over_horizon(market, total)
