"""Problems whose answers are known from a formula or a publication."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from kelly_cvx.inputs.scalars import choice
from kelly_cvx.inputs.table import table
from kelly_cvx.model.market import Market
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Entry:
    """A problem and its known answer.

    Attributes
    ----------
    problem : Problem
    source : str
        Where the answer comes from.
    growth : float or None
        The best guaranteed growth, in nats.
    stakes : tuple of float or None
        The bet of a one-round problem.
    tolerance : float
        How exactly those figures are known.
    """

    problem: Problem
    source: str
    growth: float | None = None
    stakes: tuple[float, ...] | None = None
    tolerance: float = 1e-9


def _entropy(p: float) -> float:
    return -p * math.log(p) - (1 - p) * math.log(1 - p)


def _noisy_tip() -> Entry:
    market = Market(2, 2, horizon=3, odds=2, dynamics=[0.5, 0.5], initial=[0.5, 0.5])
    problem = Problem(market, market.prob(lambda x, y: x == y, name="tip is right") == 0.9)
    return Entry(problem, "Kelly (1956)", 3 * (math.log(2) - _entropy(0.1)))


def _horse_race() -> Entry:
    # The winner repeats with probability 0.8, and the tip is wrong with probability 0.1.
    repeats = 0.8 * 0.9 + 0.2 * 0.1
    market = Market(
        2,
        2,
        horizon=4,
        odds=2,
        dynamics=lambda x, y_next: repeats if y_next == x else 1 - repeats,
        initial=[repeats, 1 - repeats],
        previous=0,
    )
    known = [
        market.prob(lambda x, x_prev: x == x_prev, name="winner repeats") == 0.8,
        market.prob(lambda x, y: x == y, name="tip is right") == 0.9,
    ]
    rate = math.log(2) - _entropy(0.8) - _entropy(0.1) + _entropy(repeats)
    return Entry(Problem(market, known), "Permuter, Kim and Weissman (2008)", 4 * rate)


def _die() -> Entry:
    market = Market(range(1, 7), odds=6)
    problem = Problem(market, market.mean(lambda x: x, name="mean face") == 4.5)
    stakes = (0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749)
    return Entry(problem, "Jaynes's Brandeis die", stakes=stakes, tolerance=1e-5)


def _cards() -> Entry:
    def odds(t: int, y: int, x: str) -> float:
        return 2 if (y if x == "red" else 52 - t - y) > 0 else math.inf

    def reds_left(y: int, x: str, y_next: int) -> bool:
        return y_next == y - (x == "red")

    market = Market(["red", "black"], 27, 52, odds, reds_left, initial={26: 1})
    return Entry(Problem(market), "Cover and Thomas", math.log(2**52 / math.comb(52, 26)))


def _known_law(law: list[float], stakes: tuple[float, ...], **book: object) -> Entry:
    market = Market(len(law), **book)  # type: ignore[arg-type]
    problem = Problem(market, market.mean(table(np.eye(len(law)), "x k"), name="law") == law)
    return Entry(problem, "Kelly's rule with cash, in closed form", stakes=stakes)


def place_bets() -> tuple[Market, Array]:
    """Give Sun and Boyd's race, in which a bet wins on a top-two finish, and its nominal law."""
    speed = np.exp(0.5 * np.random.RandomState(2018).randn(20))
    speed /= speed.sum()
    pairs = list(itertools.combinations(range(20), 2))
    i, j = np.array(pairs).T
    law = speed[i] * speed[j] * (1 / (1 - speed[i]) + 1 / (1 - speed[j]))
    payoffs, outcome = np.zeros((len(pairs), 20)), np.arange(len(pairs))
    payoffs[outcome, i] = 20 * speed[j] / (speed[i] + speed[j])
    payoffs[outcome, j] = 20 * speed[i] / (speed[i] + speed[j])
    return Market(pairs, payoffs=table(payoffs, "x asset"), cash=False), law / law.sum()


def _place_bets(growth: float, *, ball: bool) -> Entry:
    market, law = place_bets()
    chances = market.mean(table(np.eye(len(law)), "x k"), name="law")
    width = 0.26 / len(law)
    near = chances.within(law, 0.016) if ball else chances.between(law - width, law + width)
    return Entry(Problem(market, near), "Sun and Boyd (2018), recomputed", growth, tolerance=1e-5)


_ENTRIES: dict[str, Callable[[], Entry]] = {
    "noisy_tip": _noisy_tip,
    "horse_race": _horse_race,
    "die": _die,
    "cards": _cards,
    "three_way": partial(
        _known_law, [0.45, 0.3, 0.25], (47 / 460, 13 / 460, 0), odds=[2.5, 3.2, 2.8]
    ),
    "favourite": partial(_known_law, [0.9, 0.1], (0.8, 0), odds=[2, 1.9]),
    "no_bet": partial(_known_law, [0.85, 0.15], (0, 0), odds=[1 / 0.9, 1 / 0.2]),
    "commission": partial(_known_law, [0.55, 0.45], (0.55 - 0.45 / 0.95, 0), odds=1.95),
    "push": partial(
        _known_law, [0.5, 0.1, 0.4], (1 / 9,), payoffs=table([[2], [1], [0]], "x asset")
    ),
    "place_bets_box": partial(_place_bets, 0.00737, ball=False),
    "place_bets_ball": partial(_place_bets, 0.00442, ball=True),
}


def names() -> tuple[str, ...]:
    """List the problems with known answers."""
    return tuple(_ENTRIES)


def get(name: str) -> Entry:
    """Build a problem with a known answer.

    Examples
    --------
    >>> cards = kc.catalog.get("cards")
    >>> round(math.exp(kc.solve(cards.problem).growth), 5)
    9.08133
    """
    choice(name, "name", _ENTRIES)
    return _ENTRIES[name]()
