"""Check entropy-pooling, which solves the problem of one round without a signal.

pip install entropy-pooling
"""

import numpy as np
from entropy_pooling import ep

import kelly_cvx as kc

for seed in range(5):
    rng = np.random.default_rng(seed)
    prior, truth = rng.dirichlet(np.full(12, 3.0), 2)
    equal, at_most = rng.normal(size=(2, 2, 12))
    rows = np.vstack([np.ones(12), equal])
    posterior = ep(
        prior[:, None], rows, (rows @ truth)[:, None], at_most, (at_most @ truth)[:, None]
    )

    market = kc.Market(12, odds=1 / prior)
    views = [
        market.mean(kc.table(equal, "k x")) == equal @ truth,
        market.mean(kc.table(at_most, "k x")) <= at_most @ truth,
    ]
    print(kc.check(kc.Problem(market, views), posterior[:, 0]))
