"""Made-up football books with a known law."""

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import poisson

import kelly_cvx as kc

ODDS = {"H": "home", "D": "draw", "A": "away"}
FEATURES = {
    "draw": lambda x: x == "D",
    "longshot": lambda implied: implied < 0.15,
    "tipped": lambda x, tip: x == tip,
    "rare": lambda x, derby: derby and x == "A",
}


def season(events, seed=0, edge=0.0, margin=0.05):
    """Give a frame and its true law: the book's own, with the tipped outcome tilted by ``edge``."""
    rng = np.random.default_rng(seed)
    implied, tip = rng.dirichlet([7, 5, 5], events), rng.integers(3, size=events)
    law = implied * np.exp(edge * np.eye(3)[tip])
    law /= law.sum(axis=1, keepdims=True)
    result = (law.cumsum(axis=1) < rng.random((events, 1))).sum(axis=1)
    overround = 1 + rng.uniform(*np.broadcast_to(margin, 2), (events, 1))
    frame = pd.DataFrame(np.maximum(1 / (implied * overround), 1), columns=list(ODDS.values()))
    labels = np.array(list(ODDS))
    extra = {"tip": labels[tip], "derby": rng.random(events) < 0.01, "day": np.arange(events) // 5}
    return frame.assign(result=labels[result], **extra), law


def events_of(frame, **options):
    return kc.Events.from_frame(frame, **{"odds": ODDS, "result": "result"} | options)


def world(kind, events, seed):
    """Give a frame, its true law, and the arguments of a bettor who knows something."""
    rng = np.random.default_rng([seed, len(kind)])
    implied, home = rng.dirichlet([7, 5, 5], events), np.eye(3)[0]
    signal = {
        "indicator": 0.55 * home * (rng.random((events, 1)) < 0.3),
        "heavy tails": 0.2 * home * rng.standard_t(3, (events, 1)),
        "overconfident": rng.normal(0, 0.2, (events, 3)),
    }[kind]
    law, model = (implied * np.exp(power * signal) for power in (1, 2))
    law, model = (chances / chances.sum(axis=1, keepdims=True) for chances in (law, model))
    frame = pd.DataFrame(np.maximum(1 / (1.05 * implied), 1), columns=list(ODDS.values()))
    frame[["pH", "pD", "pA"]], frame["z"], frame["day"] = model, signal[:, 0], np.arange(events)
    frame["result"] = np.array(list(ODDS))[
        (law.cumsum(axis=1) < rng.random((events, 1))).sum(axis=1)
    ]
    if kind == "overconfident":
        return frame, law, {"model": {"H": "pH", "D": "pD", "A": "pA"}}
    return frame, law, {"features": {"z": lambda x, z: z * (x == "H")}}


def growth_of(stakes, frame, law):
    """Give the true expected log growth an event."""
    payouts = 1 - stakes.sum(axis=1, keepdims=True) + stakes * frame[list(ODDS.values())].to_numpy()
    return (law * np.log(payouts)).sum(axis=1).mean()


def kellys_growth(frame, law):
    odds = kc.table(frame[list(ODDS.values())].to_numpy(), "y x")
    market, law = kc.Market(3, len(law), odds=odds, initial=1 / len(law)), kc.table(law, "y x")
    return kc.growth(market, law, kc.best_response(market, law))


def shared_luck(groups, size, correlation, seed, chance=0.5, odds=1.95):
    """Give two-way bets whose results have a Gaussian copula with one correlation in each group."""
    rng = np.random.default_rng([seed, size])
    common, own = rng.normal(size=(groups, 1)), rng.normal(size=(groups, size))
    latent = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    group, line = np.indices((groups, size)).reshape(2, -1)
    result = np.where(latent.ravel() < ndtri(chance), "H", "A")
    return pd.DataFrame({"day": group, "line": line, "home": odds, "away": odds, "result": result})


def two_way(frame, **options):
    return events_of(frame, **{"odds": {"H": "home", "A": "away"}, "group": "day"} | options)


def goal_lines(matches, seed, edge):
    """Give nine total-goals lines a match, and the law of each match's goals, from 0 to 14.

    The book expects ``edge`` times too few goals in the matches that are marked.
    """
    rng, goals, lines = np.random.default_rng(seed), np.arange(15), np.arange(9) / 2 + 0.75
    priced, marked = rng.uniform(2.4, 3.2, (matches, 1)), rng.random((matches, 1)) < 0.5
    law, by_book = (poisson.pmf(goals, mean) for mean in (priced * edge**marked, priced))
    law, by_book = (p / p.sum(axis=1, keepdims=True) for p in (law, by_book))
    over = goals > lines[:, None]
    chance = (by_book @ over.T).ravel()
    scored = (law.cumsum(axis=1) < rng.random((matches, 1))).sum(axis=1)
    match, line = np.indices((matches, 9)).reshape(2, -1)
    frame = pd.DataFrame({"day": match, "line": lines[line], "marked": marked[match, 0]})
    frame["home"], frame["away"] = (np.maximum(0.975 / p, 1) for p in (chance, 1 - chance))
    return frame.assign(result=np.where(over[line, scored[match]], "H", "A")), law, over


def goal_payouts(frame, over, stakes):
    """Give each match's payout under each number of goals."""
    won = (stakes * frame[["home", "away"]].to_numpy()).reshape(-1, 9, 2)
    return (
        1 - stakes.reshape(-1, 18).sum(axis=1)[:, None] + won[..., 0] @ over + won[..., 1] @ ~over
    )


def best_on_goals(frame, law, over):
    """Give the most that any stakes on the lines grow, a match, on the first 200 matches."""
    odds = frame[["home", "away"]].to_numpy().reshape(-1, 1, 9, 2)[:200]
    payoffs = (np.dstack([over.T, ~over.T]) * odds).reshape(200, -1, 18)
    market = kc.Market(15, 200, payoffs=kc.table(payoffs, "y x asset"), initial=1 / 200)
    truth = kc.table(law[:200], "y x")
    return kc.growth(market, truth, kc.best_response(market, truth))
