"""Sample paths of signals, outcomes and wealth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.inputs.axes import Quantity
from kelly_cvx.inputs.scalars import whole_number
from kelly_cvx.model.laws import read_law
from kelly_cvx.model.market import Market, compiled_market
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import TINY, Array, read_only
from kelly_cvx.numerics.matrices import Matrix
from kelly_cvx.progress import Progress
from kelly_cvx.results.law import Law
from kelly_cvx.results.strategy import Strategy, read_strategy

MAX_SAMPLES = 50_000_000
MAX_ROUNDS = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Printable):
    """Sampled paths. Each array has the shape (paths, rounds).

    Attributes
    ----------
    signals, outcomes : numpy.ndarray
        Labels.
    log_wealth : numpy.ndarray
        The log of wealth after each round, from a start of 1. It is never discounted.
    """

    signals: Array
    outcomes: Array
    log_wealth: Array

    def _summary(self) -> Summary:
        paths, rounds = self.log_wealth.shape
        final = np.quantile(self.log_wealth[:, -1], [0.05, 0.5, 0.95], method="inverted_cdf")
        facts = [("paths", f"{paths:,}"), ("rounds", f"{rounds:,}")]
        rows = [["final log wealth", *final.tolist()]]
        return Summary("Simulation", facts, ("", "5%", "median", "95%"), rows)


def simulate(
    market: Market,
    law: Law | Quantity,
    strategy: Strategy | Quantity,
    *,
    paths: int = 1000,
    rng: Any = None,
    rounds: int | None = None,
) -> Simulation:
    """Play a strategy against a known law.

    Parameters
    ----------
    market : Market
    law : Law or quantity
    strategy : Strategy or quantity
    paths : int, default 1000
        Paths times rounds may not exceed 50,000,000.
    rng : int or numpy.random.Generator, optional
        With one seed, every strategy meets the same paths.
    rounds : int, optional
        Stop after this many rounds, at most 2,000,000. Needed for an infinite horizon.

    Examples
    --------
    >>> coin = kc.Market(["heads", "tails"], horizon=50, odds=2)
    >>> kc.simulate(coin, [0.6, 0.4], {"heads": 0.2}, paths=10, rng=0).log_wealth.shape
    (10, 50)
    """
    known = read_law(compiled_market(market), law)
    bets = read_strategy(known.market, strategy)
    if rounds is None and math.isinf(market.horizon):
        raise ModelError("an infinite horizon needs rounds=, the number of rounds to sample")
    rounds = whole_number(market.horizon if rounds is None else rounds, "rounds", 1, market.horizon)
    paths = whole_number(paths, "paths")
    if paths * rounds > MAX_SAMPLES or rounds > MAX_ROUNDS:
        raise TooLargeError(
            f"{paths:,} paths of {rounds:,} rounds are past the limits of {MAX_SAMPLES:,} samples "
            f"and {MAX_ROUNDS:,} rounds. Lower paths= or rounds=, or use growth for the expectation"
        )
    generator = np.random.default_rng(rng)
    flow = known.market.layouts.smallest(known.flow.depends | bets.flow.depends)
    chances, paid = known.on(flow), list(bets.log_payouts(known.market, flow))
    signals, outcomes = np.empty((2, rounds, paths), dtype=np.int32)
    earned = np.empty((rounds, paths))
    node = _Sampler(flow.initial[None]).draw(np.zeros(paths, dtype=int), generator)
    layer, sampled = -1, None
    with Progress("simulate", "round", rounds) as progress:
        for t in range(rounds):
            if layer != flow.layer_of(t):
                layer = flow.layer_of(t)
                signal_of, cumulative = flow.states(layer)[1], chances[layer].cumsum(axis=0)
                cumulative = cumulative[:-1] / np.maximum(cumulative[-1], TINY)
            x = (cumulative.take(node, axis=1) <= generator.random(paths)).sum(axis=0)
            signals[t], outcomes[t], earned[t] = signal_of[node], x, paid[layer][x, node]
            if t + 1 < rounds:
                if (transition := flow.sampled(chances)[layer]) is not sampled:
                    sampled, moves = transition, _Sampler(transition.matrix)
                node = moves.draw(transition.points[x, node], generator)
            progress.advance()
    axes = known.market.axes
    arrays = axes.signals.take(signals.T), axes.outcomes.take(outcomes.T), earned.cumsum(axis=0).T
    return Simulation(*map(read_only, arrays))


class _Sampler:
    """Draws a column of a stochastic matrix at each of some points."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = sparse.csr_array(matrix)
        self._edges = np.concatenate([[0.0], self._matrix.data.cumsum()])

    def draw(self, points: Array, generator: np.random.Generator) -> Array:
        starts, stops = self._matrix.indptr[points], self._matrix.indptr[points + 1]
        draws = self._edges[starts] + generator.random(len(points))
        entries = np.minimum(self._edges.searchsorted(draws, side="right"), stops) - 1
        return np.asarray(self._matrix.indices[entries])
