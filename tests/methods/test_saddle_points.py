"""Every kind of market and constraint, judged from raw arrays by the brute force.

Primal and dual share the reading of a model, so only this can tell that it was read rightly.
"""

import itertools
from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import kelly_cvx as kc
from tests.brute_force import Game
from tests.support import EXACT, close

AXES = "t x_prev y x"
BOOKS = (
    *("fair", "margin", "margin without cash", "arbitrage", "payoffs", "payoffs without cash"),
    *("limited margin", "limited payoffs", "limited payoffs without cash"),
    *("fair with uncertain signals", "margin with uncertain signals"),
)
KINDS = (
    *("total", "mean", "at", "sum", "conditional", "conditional at", "vector", "ball"),
    *("conditional mean", "divergence", "variation", "wasserstein", "linear"),
)


def market_and_game(rng, book):
    outcomes, signals, horizon = [(2, 3, 2), (3, 2, 2), (2, 2, 3)][rng.integers(3)]
    shape = (horizon, outcomes, signals, outcomes)
    dynamics = rng.dirichlet(np.full(signals, 3), shape)
    initial, previous = rng.dirichlet(np.full(signals, 3)), int(rng.integers(1, outcomes))
    discount, cash = rng.choice([1, 0.8]), "without" not in book
    if "payoffs" in book:
        payoffs = rng.lognormal(-0.1, 0.5, (*shape, 3))
        offer = {"payoffs": kc.table(payoffs, f"{AXES} asset")}
    else:
        overround = {"fair": 1, "arbitrage": 0.97}.get(book.split()[0], 1.04)
        odds = 1 / (overround * rng.dirichlet(np.full(outcomes, 12), shape[:-1]))
        payoffs, offer = odds[..., None] * np.eye(outcomes), {"odds": kc.table(odds, AXES)}
    assets, limits, doubt = payoffs.shape[-1], None, 0.3 * ("uncertain" in book)
    if "limited" in book:
        lower, upper = rng.choice([-0.2, 0, 0.01], assets), rng.uniform(0.35, 0.6, assets)
        leverage = rng.choice([0.3, 1, 1.4] if cash else [1, 1.2])
        offer |= {"min_stake": lower, "max_stake": upper, "leverage": leverage}

        def limits(holdings):
            stakes, ones = holdings[:, :assets], np.ones((holdings.shape[0], 1))
            sizes = cp.sum(cp.abs(stakes), axis=1)
            return [stakes >= ones * lower, stakes <= ones * upper, sizes <= leverage]

    sides = [
        kc.table(np.minimum(dynamics[:-1] * (1 + by), 1), f"{AXES} y_next")
        for by in (-doubt, doubt)
    ]
    market = kc.Market(
        outcomes,
        signals,
        horizon,
        dynamics=kc.interval(*sides) if doubt else sides[0],
        initial=initial,
        previous=previous,
        discount=discount,
        cash=cash,
        **offer,
    )
    payoffs = np.concatenate([payoffs, np.ones((*shape, int(cash)))], axis=-1)
    return market, Game(payoffs, dynamics, initial, previous, discount, limits, doubt)


def expectation(coefficients, tables):
    return cp.sum(cp.multiply(coefficients, tables))


def near_a_model(rng, kind, market, game, truth):
    model = rng.dirichlet(np.full(game.outcomes, 1.5), game.payoffs.shape[:3])
    model[game.states] = 0.2 * model[game.states] + 0.8 * truth / truth.sum(axis=1, keepdims=True)
    places = np.sort(rng.uniform(0, 5, game.outcomes)) if kind == "wasserstein" else None
    if kind == "divergence":
        statistic, measure = market.divergence(kc.table(model, AXES)), game.divergence
    else:
        cost = None if places is None else lambda a, b: abs(places[a] - places[b])
        statistic = market.transport(kc.table(model, AXES), cost)
        measure = partial(game.transport, places=places)
    radius = 1.1 * measure(cp.Constant(truth), model).value
    return statistic <= radius, lambda tables: [measure(tables, model) <= radius]


def known(rng, kind, market, game, truth):
    """Give a constraint that the truth meets, and the same as a function of the tables."""
    f, g = rng.normal(2, 3, size=(2, *game.payoffs.shape[:-1]))
    at = int(rng.integers(game.horizon))
    if kind in ("divergence", "variation", "wasserstein"):
        return near_a_model(rng, kind, market, game, truth)
    if "conditional" in kind:
        at = at if "at" in kind else None
        event, given = f if "mean" in kind else f > np.median(f), g > np.quantile(g, 0.1)
        joint, condition = game.total(event * given, at), game.total(given, at)
        ratio = (joint * truth).sum() / (condition * truth).sum()
        low, high = ratio - 0.01, ratio + 0.02
        pair = kc.table(event, AXES), kc.table(given, AXES)
        statistic = market.mean(*pair) if "mean" in kind else market.prob(*pair, at)
        return statistic.between(low, high), lambda tables: [
            expectation(joint - low * condition, tables) >= 0,
            expectation(joint - high * condition, tables) <= 0,
        ]
    if kind in ("vector", "ball"):
        rows = [game.mean(f), game.mean(5 * g)]
        statistic = market.mean(kc.table([f, 5 * g], f"k {AXES}"))
    elif kind == "linear":
        coefficients = rng.normal(size=(len(market.signals), game.outcomes) * game.horizon)
        rows = [np.zeros(truth.shape)]
        for i, (ys, xs) in enumerate(game.histories):
            if len(ys) == game.horizon:
                rows[0][i] = coefficients[(*itertools.chain(*zip(ys, xs)), ys[-1])]
        statistic = market.linear(coefficients)
    else:
        first, second = kc.table(f, AXES), kc.table(g, AXES)
        statistic, row = {
            "total": (market.total(first), game.total(f)),
            "mean": (market.mean(first), game.mean(f)),
            "at": (market.expect(first, at - game.horizon), game.total(f, at)),
            "sum": (
                2 * market.mean(first) - market.expect(second, at) / 4,
                2 * game.mean(f) - game.total(g, at) / 4,
            ),
        }[kind]
        rows = [row]
    centre = np.array([(row * truth).sum() for row in rows])

    def offsets(tables):
        return cp.hstack([expectation(row, tables) for row in rows]) - centre

    if kind == "ball":
        return statistic.within(centre, 0.05), lambda tables: [cp.norm(offsets(tables)) <= 0.05]
    if kind in ("total", "linear"):
        return statistic + 3 == centre + 3, lambda tables: [offsets(tables) == 0]
    return statistic.between(centre - 0.01, centre + 0.03), lambda tables: [
        offsets(tables) >= -0.01,
        offsets(tables) <= 0.03,
    ]


def cases():
    """Run a few pairs by default, and every pair twice under ``-m slow``."""
    for seed, (b, book), (k, kind) in itertools.product(
        range(2), enumerate(BOOKS), enumerate(KINDS)
    ):
        quick = seed == 0 and b == k and k % 4 == 0
        if kind == "linear" and "uncertain" in book:
            continue
        yield pytest.param(book, kind, [seed, b, k], marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(("book", "kind", "seed"), list(cases()))
def test_the_answer_is_a_saddle_point_of_the_raw_game(book, kind, seed):
    rng = np.random.default_rng(seed)
    market, game = market_and_game(rng, book)
    by_state = rng.dirichlet(np.full(game.outcomes, 1.5), game.payoffs.shape[:3])
    truth = game.tables(by_state[game.states])
    pairs = [known(rng, each, market, game, truth) for each in (kind, rng.choice(KINDS[:-1]))]
    problem = kc.Problem(market, [constraint for constraint, _ in pairs])

    def knowledge(tables):
        return [row for _, rows in pairs for row in rows(tables)]

    for method in EXACT:
        if (method, kind) == ("occupancy", "linear"):
            continue
        solution = kc.solve(problem, method)
        histories = [{"ys": ys, "xs_prev": xs} for ys, xs in game.histories]
        bets = [solution.bet(**history) for history in histories]
        holdings = np.array([[*bet.stakes, *[bet.cash] * market.cash] for bet in bets])
        law = solution.adversary
        tables = game.tables(
            [law.probabilities(**history) for history in histories],
            lambda parent, x, y, law=law, histories=histories: law.next_signals(
                **histories[parent]
            )[x, y],
        )
        allowed = [*game.causality(cp.Constant(tables)), *game.limits(cp.Constant(holdings))]
        assert max(np.max(row.violation()) for row in allowed) < 1e-11

        close(holdings.sum(axis=1), 1, 1e-12)
        close(np.log([bet.payouts for bet in bets]), game.log_payouts(holdings), 1e-12)
        assert max(np.max(row.violation()) for row in knowledge(cp.Constant(tables))) < 1e-7
        close(game.growth(tables, game.log_payouts(holdings)).value, solution.growth, 1e-8)
        # To the accuracy of the brute force's own solver, neither side can do better.
        close(game.worst_growth(holdings, knowledge), solution.growth, 1e-6)
        close(game.best_growth(tables), solution.growth, 1e-6)

    if kind != "linear":
        bettors = kc.to_cvxpy(problem, rng.choice(["primal", "occupancy"]), side="bettor").solve()
        close(bettors.stats.conic_growth, solution.growth, 5e-6)
