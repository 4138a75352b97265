"""The game by enumerating every path. Written from the paper, with no package code."""

import itertools
import math
import warnings

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize


def solved(problem):
    """Give a value that callers compare at 1e-6, whether or not the solver reached its own 1e-8."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return problem.solve("CLARABEL", max_step_fraction=0.8)  # long steps stall on logarithms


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


class Game:
    """A game in raw arrays, with a variable for each history, to judge a claimed saddle point.

    ``payoffs`` is [t, x_prev, y, x, asset], with cash as a column of ones if it is allowed, and
    ``dynamics`` is [t, x_prev, y, x, y_next]. A *cell* is a history and its outcome.
    ``limits`` states what the holdings must meet. With ``doubt``, each chance of the dynamics may
    be off by that share of itself, and a table is then a cell's mass over ``signals``.
    """

    def __init__(self, payoffs, dynamics, initial, previous, discount, limits=None, doubt=0):
        self.limits, self.doubt = limits or (lambda holdings: [holdings >= 0]), doubt
        self.payoffs, self.discount = payoffs, discount
        self.horizon, self.outcomes, signals = payoffs.shape[:3]
        self.histories, chances = [], []
        level = [((y,), (), initial[y]) for y in range(signals)]
        for t in range(self.horizon):
            self.histories += [(ys, xs) for ys, xs, _ in level]
            chances += [chance for _, _, chance in level]
            level = [
                ((*ys, y), (*xs, x), chance * dynamics[t, (previous, *xs)[-1], ys[-1], x, y])
                for ys, xs, chance in level
                for x in range(self.outcomes)
                for y in range(signals)
            ]
        self.signals = np.array(chances)[:, None]  # P(y^t‖x^{t-1})
        self.states = tuple(
            np.array([(len(xs), (previous, *xs)[-1], ys[-1]) for ys, xs in self.histories]).T
        )
        self.rounds = self.states[0][:, None]
        self.parents = [
            (self.histories.index((ys[:-1], xs[:-1])), xs[-1]) if xs else None
            for ys, xs in self.histories
        ]

    def total(self, feature, at=None):
        """Give each cell's coefficient in E[Σ discount^t f], or in E[f] of one round."""
        weight = self.discount**self.rounds if at is None else self.rounds == at
        return self.signals * weight * feature[self.states]

    def mean(self, feature, at=None):
        rounds = sum(self.discount**t for t in range(self.horizon)) if at is None else 1
        return self.total(feature, at) / rounds

    def tables(self, conditionals, steering=None):
        """Give P(x^t‖y^t) in each cell. ``steering(parent, x, y)`` is a signal's true chance."""
        tables = np.array(conditionals)
        for i, parent in enumerate(self.parents):
            tables[i] *= 1 if parent is None else tables[parent]
            if parent and steering:
                tables[i] *= steering(*parent, self.histories[i][0][-1]) / self._chance(i)
        return tables

    def _chance(self, i):
        return self.signals[i, 0] / self.signals[self.parents[i][0], 0]

    def causality(self, tables):
        """List what makes some tables those of a law."""
        before, rows, following = cp.sum(tables, axis=1), [], {}
        for i, parent in enumerate(self.parents):
            if parent is None:
                rows.append(before[i] == 1)
            else:
                following.setdefault(parent, []).append(i)
        for parent, own in following.items():
            if self.doubt:
                rows.append(cp.abs(before[own] - tables[parent]) <= self.doubt * tables[parent])
                rows.append(before[own] @ [self._chance(i) for i in own] == tables[parent])
            else:
                rows.append(before[own] == tables[parent])
        return rows

    def divergence(self, tables, model):
        """Give the mean over the rounds of KL(law‖model)."""
        masses = cp.sum(tables, axis=1, keepdims=True) @ np.ones((1, self.outcomes))
        terms = cp.rel_entr(tables, cp.multiply(masses, model[self.states]))
        return cp.sum(cp.multiply(self.mean(np.ones(model.shape)), terms))

    def transport(self, tables, model, places):
        """Give the mean cost of moving the model, between outcomes on a line or else at cost 1."""
        masses = cp.sum(tables, axis=1, keepdims=True) @ np.ones((1, self.outcomes))
        moved = tables - cp.multiply(masses, model[self.states])
        costs = cp.sum(cp.abs(moved), axis=1) / 2
        if places is not None:  # on a line, the area between the two distribution functions
            costs = cp.abs(moved @ np.triu(np.ones((self.outcomes,) * 2))[:, :-1]) @ np.diff(places)
        return self.mean(np.ones(model.shape))[:, 0] @ costs

    def log_payouts(self, holdings):
        return np.log(np.einsum("hxa,ha->hx", self.payoffs[self.states], holdings))

    def growth(self, tables, log_payouts):
        weights = self.signals * self.discount**self.rounds
        return cp.sum(cp.multiply(weights, cp.multiply(tables, log_payouts)))

    def best_growth(self, tables):
        """Give the growth of the best bets under a law."""
        holdings = cp.Variable((len(self.histories), self.payoffs.shape[-1]))
        paid = cp.vstack([matrix @ row for matrix, row in zip(self.payoffs[self.states], holdings)])
        goal = cp.Maximize(self.growth(tables, cp.log(paid)))
        return solved(cp.Problem(goal, [cp.sum(holdings, axis=1) == 1, *self.limits(holdings)]))

    def worst_growth(self, holdings, knowledge):
        """Give the least growth of some bets, where ``knowledge(tables)`` lists constraints."""
        tables = cp.Variable((len(self.histories), self.outcomes), nonneg=True)
        rows = [*self.causality(tables), *knowledge(tables)]
        goal = cp.Minimize(self.growth(tables, self.log_payouts(holdings)))
        return solved(cp.Problem(goal, rows))
