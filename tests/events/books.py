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
