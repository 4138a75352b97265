"""Equation 12 by enumerating every path. Written from the paper, with no package code."""

import itertools
import math

import numpy as np
from scipy.optimize import minimize


class Enumeration:
    """``odds(ys, xs)`` prices the last outcome; ``signal(ys, xs)`` weighs the last signal."""

    def __init__(self, outcomes, signals, horizon, odds, signal):
        self.outcomes = outcomes
        self.paths = list(
            itertools.product(
                itertools.product(range(signals), repeat=horizon),
                itertools.product(range(outcomes), repeat=horizon),
            )
        )
        rounds = range(horizon)
        self.histories = sorted({(ys[: t + 1], xs[:t]) for ys, xs in self.paths for t in rounds})
        self.entries = np.array(
            [
                [self.histories.index((ys[: t + 1], xs[:t])) * outcomes + xs[t] for t in rounds]
                for ys, xs in self.paths
            ]
        )
        self.signals = self.of(
            lambda ys, xs: math.prod(signal(ys[: t + 1], xs[:t]) for t in rounds)
        )
        self.odds = self.of(
            lambda ys, xs: math.prod(odds(ys[: t + 1], xs[: t + 1]) for t in rounds)
        )

    def of(self, function):
        return np.array([function(ys, xs) for ys, xs in self.paths])

    def causal(self, conditionals):
        """Give P(x‖y) on every path (Equation 8)."""
        return np.ravel(conditionals)[self.entries].prod(axis=1)

    def expectation(self, conditionals, values):
        return self.signals * self.causal(conditionals) @ values

    def divergence(self, conditionals):
        return self.expectation(conditionals, np.log(self.causal(conditionals) * self.odds))

    def minimum(self, equal, at_least):
        """Minimise over all conditionals, given (values on paths, bound) pairs."""

        def conditionals(logits):
            weights = np.exp(logits.reshape(-1, self.outcomes))
            return weights / weights.sum(axis=1, keepdims=True)

        def rule(kind, values, bound):
            return {
                "type": kind,
                "fun": lambda z: self.expectation(conditionals(z), values) - bound,
            }

        rules = [rule("eq", *pair) for pair in equal] + [rule("ineq", *pair) for pair in at_least]
        result = minimize(
            lambda z: self.divergence(conditionals(z)),
            np.zeros(len(self.histories) * self.outcomes),
            method="SLSQP",
            constraints=rules,
            options={"ftol": 1e-14, "maxiter": 2000},
        )
        return result.fun, conditionals(result.x)
