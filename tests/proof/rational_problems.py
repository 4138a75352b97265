"""Seeded problems whose numbers are small fractions, of every kind that a proof covers.

Each target is a statistic of one law, summed exactly over all its paths. So the problem is feasible
as typed, even with redundant equalities and targets on the edge.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

import kelly_cvx as kc

BOOKS = ("fair", "fair", "no cash", "margin", "margin", "payoffs", "limits", "limited payoffs")
CONSTRAINTS = (
    *("total", "mean", "expect", "vector", "ball", "prob", "conditional mean"),
    *("redundant", "history", "linear", "arrival", "arithmetic"),
)


def law_over(rng, count, parts, zeros=False):
    """Give chances that are multiples of 1 / parts."""
    counts = rng.multinomial(parts - count * (not zeros), np.full(count, 1 / count)) + (not zeros)
    return [Fraction(int(share), parts) for share in counts]


class Generated:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng([seed, 18])
        self.X, self.Y = [(2, 1), (3, 1), (2, 2), (3, 2), (4, 1), (2, 3)][rng.integers(6)]
        self.T = int(rng.integers(1, 5 if self.X * self.Y <= 3 else 4))
        self.discount = Fraction(int(rng.choice([10, 10, 9, 5])), 10)
        self.book = BOOKS[seed % len(BOOKS)]
        self.initial = law_over(rng, self.Y, 5, zeros=True)
        sparse = rng.random() < 0.4
        self.moves = cache(lambda *cell: law_over(rng, self.Y, 5, sparse))
        self.market = self._market()

        on_edge = rng.random() < 0.3
        self.avoided = cache(lambda y, x: bool(on_edge and x and rng.random() < 0.5))
        self.law = cache(self._law)
        self.paths = list(self._paths((), (), Fraction(1)))
        constraints = self._edge() if on_edge else []
        for _ in range(rng.integers(1, 4)):
            constraints += getattr(self, str(rng.choice(CONSTRAINTS)).replace(" ", "_"))()
        self.problem = kc.Problem(self.market, constraints)

    def _market(self):
        rng, X = self.rng, self.X
        margin = Fraction(int(rng.choice([2, 5, 25])) * (self.book != "fair"), 100)
        prices = cache(lambda *state: law_over(rng, X, 12))
        self.impossible = (
            (lambda y, x: False) if self.book != "fair" or X < 3 else lambda y, x: y == 1 and x == 2
        )

        def odds(state, y, x):
            own = [p * (not self.impossible(y, z)) for z, p in enumerate(prices(state, y))]
            return float(max(sum(own) / own[x] / (1 + margin), 1)) if own[x] else math.inf

        options = {
            "odds": [
                lambda x_prev, y, x: odds(x_prev, y, x),
                lambda t, y, x: odds(t, y, x),
                lambda xs_prev, y, x: odds(xs_prev, y, x),
            ][rng.choice(3, p=[0.45, 0.45, 0.1])]
        }
        options["cash"] = self.book != "no cash"
        assets = X
        if "payoffs" in self.book:
            assets = int(rng.integers(1, 4))
            payoffs = rng.integers(0, 25, (X, assets)) / 10
            payoffs[rng.integers(X, size=assets), np.arange(assets)] = (
                rng.integers(1, 10, assets) / 10
            )
            cash = bool(rng.random() < 0.7 or not payoffs.all())
            options = {"payoffs": kc.table(payoffs, "x asset"), "cash": cash}
        if "limit" in self.book:
            options["max_stake"] = rng.integers(1, 8, assets) / 10 if options["cash"] else 2
            options["min_stake"] = -rng.integers(0, 4, assets) / 10 * (rng.random() < 0.5)
            options["leverage"] = rng.choice([0.3, 1, 2]) if options["cash"] else 1.5
        self.reads_history = rng.random() < 0.1

        def by_state(y, x):
            return [float(p) for p in self.moves(y, x)]

        def by_history(ys, xs):
            return [float(p) for p in self.moves(ys[-1], xs[-1], xs[0])]

        dynamics = by_history if self.reads_history else by_state
        initial = [float(p) for p in self.initial]
        return kc.Market(
            X, self.Y, self.T, dynamics=dynamics, initial=initial, previous=0,
            discount=float(self.discount), **options,
        )  # fmt: skip

    def _law(self, y):
        weights = [
            int(self.rng.integers(1, 4)) * (not self.avoided(y, x) and not self.impossible(y, x))
            for x in range(self.X)
        ]
        weights[0] += -sum(weights) % 5
        return [Fraction(weight, sum(weights)) for weight in weights]

    def _next(self, ys, xs):
        if not ys:
            return self.initial
        return self.moves(ys[-1], xs[-1], *xs[:1] * self.reads_history)

    def _paths(self, ys, xs, chance):
        """Yield every history that ends with an outcome, and its chance."""
        for y, p_signal in enumerate(self._next(ys, xs)):
            for x, p in enumerate(self.law(y)):
                if reached := chance * p_signal * p:
                    yield (*ys, y), (*xs, x), reached
                    if len(ys) + 1 < self.T:
                        yield from self._paths((*ys, y), (*xs, x), reached)

    def sum_of(self, feature):
        return sum(self.discount ** (len(ys) - 1) * p * feature(ys, xs) for ys, xs, p in self.paths)

    def mean_of(self, feature):
        return self.sum_of(feature) / self.sum_of(lambda ys, xs: 1)

    def feature(self):
        values = self.rng.integers(-3, 4, (self.Y, self.X))
        return kc.table(values, "y x"), lambda ys, xs: int(values[ys[-1], xs[-1]])

    def bounded(self, statistic, value):
        """Bound a statistic about its value. Only a short fraction survives as a float."""
        room = Fraction(int(self.rng.integers(1, 6)), 100)
        low, high = (float(round(value, 2) + side) for side in (-room, room))
        forms = [statistic >= low, statistic <= high, statistic.between(low, high)]
        forms += [statistic == float(value)] * 2 * is_short(value)
        return [forms[self.rng.integers(len(forms))]]

    def _edge(self):
        market = self.market
        avoided = np.array([[self.avoided(y, x) for x in range(self.X)] for y in range(self.Y)])
        noise, exact = self.feature()
        value = self.sum_of(exact)
        if self.rng.random() < 0.5 or not is_short(value):
            event = market.prob(kc.table(avoided, "y x"))
            return [
                [event <= 0, event == 0, market.prob(kc.table(~avoided, "y x")) >= 1][
                    self.rng.integers(3)
                ]
            ]
        rest = market.total(kc.table(avoided - noise.array, "y x"))
        return [market.total(noise) <= float(value), rest <= float(-value)]

    def total(self):
        given, exact = self.feature()
        return self.bounded(self.market.total(given), self.sum_of(exact))

    def mean(self):
        given, exact = self.feature()
        return self.bounded(self.market.mean(given), self.mean_of(exact))

    def expect(self):
        (given, exact), at = self.feature(), int(self.rng.integers(self.T))
        value = sum(p * exact(ys, xs) for ys, xs, p in self.paths if len(ys) == at + 1)
        return self.bounded(self.market.expect(given, at), value)

    def _shares(self):
        shares = [self.mean_of(lambda ys, xs, k=k: xs[-1] == k) for k in range(self.X)]
        return self.market.mean(kc.table(np.eye(self.X), "x k")), np.round(
            np.array(shares, float), 2
        )

    def vector(self):
        statistic, shares = self._shares()
        return [statistic.between((shares - 0.02).round(2), (shares + 0.02).round(2))]

    def ball(self):
        statistic, shares = self._shares()
        return [statistic.within(shares, self.rng.choice([0.02, 0.1]))]

    def prob(self):
        signal = self.paths[-1][0][-1]
        statistic = self.market.prob(lambda x: x == 0, given=lambda y: y == signal)
        return self.bounded(statistic, self.law(signal)[0])

    def conditional_mean(self):
        given, exact = self.feature()
        joint = self.sum_of(lambda ys, xs: exact(ys, xs) * (xs[-1] != 1))
        statistic = self.market.mean(given, given=lambda x: x != 1)
        return self.bounded(statistic, joint / self.sum_of(lambda ys, xs: xs[-1] != 1))

    def redundant(self):
        pairs = [self.feature(), self.feature()]
        statistics = [self.market.total(given) for given, _ in pairs]
        values = [self.sum_of(exact) for _, exact in pairs]
        statistics.append(statistics[0] - 2 * statistics[1])
        values.append(values[0] - 2 * values[1])
        return [s == float(value) for s, value in zip(statistics, values) if is_short(value)]

    def history(self):
        def streak(ys, xs):
            return len(set(xs[-2:])) == 1 and ys[0] == ys[-1]

        return self.bounded(self.market.mean(streak), self.mean_of(streak))

    def linear(self):
        coefficients, value = np.zeros((self.Y, self.X) * self.T), 0
        for ys, xs, _ in self.paths:
            if len(ys) == self.T:
                coefficients[sum(zip(ys, xs), ())] = entry = int(self.rng.integers(-2, 3))
                value += entry * math.prod(self.law(y)[x] for y, x in zip(ys, xs))
        return self.bounded(self.market.linear(coefficients), value)

    def arrival(self):
        if self.market.compiled.process.depends.history:
            return self.mean()
        value = self.mean_of(lambda ys, xs: self._next(ys, xs)[0] * xs[-1])
        return self.bounded(self.market.mean(lambda x, y_next: x * (y_next == 0)), value)

    def arithmetic(self):
        (first, exact_first), (second, exact_second) = self.feature(), self.feature()
        statistic = self.market.mean(first) / 3 - 0.7 * self.market.total(second) + 0.1
        value = self.mean_of(exact_first) / 3 - 7 * self.sum_of(exact_second) / 10 + Fraction(1, 10)
        return self.bounded(statistic, value)


def is_short(value):
    return len(str(Fraction(value))) <= 11


def rational_problem(seed):
    return Generated(seed).problem
