"""Exact proofs of several sizes, each from the problem to the checked file."""

import numpy as np

import kelly_cvx as kc


def proving(signals, outcomes, horizon, margin, digits, seed):
    """Draw odds, dynamics with feedback and three features, all with two decimals."""
    rng = np.random.default_rng(seed)
    prices = (1 + rng.multinomial(100 - outcomes, np.ones(outcomes) / outcomes, signals)) / 100
    moves = rng.multinomial(100, np.ones(signals) / signals, (signals, outcomes)) / 100
    odds, dynamics = kc.table(1 / prices / (1 + margin), "y x"), kc.table(moves, "y x y_next")
    market = kc.Market(outcomes, signals, horizon, odds, dynamics, 1 / signals)
    features = market.mean(kc.table(rng.normal(size=(signals, outcomes, 3)).round(2), "y x k"))
    law = kc.table(rng.dirichlet(np.ones(outcomes), signals), "y x")
    problem = kc.Problem(market, features == kc.expected(features, law).round(3))

    def prove():
        proof = kc.prove(problem, digits)
        return float(proof.upper - proof.lower)

    return prove
