"""Made-up football books with a known law."""

import numpy as np
import pandas as pd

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
