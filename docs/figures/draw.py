"""Draw the README's figure."""

from pathlib import Path

import matplotlib.pyplot as plt

import kelly_cvx as kc

market = kc.Market(["home", "draw", "away"], odds=[2.5, 10 / 3, 10 / 3])
lead = market.mean({"home": 1, "draw": 0, "away": -1}, name="P(home) - P(away)")
problem = kc.Problem(market, [lead >= 0.35, market.prob(lambda x: x == "draw").between(0.1, 0.5)])

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.9), layout="constrained")
kc.plot.simplex(problem, ax=left).set_title("Primal: the allowed law nearest the odds")
kc.plot.dual_function(problem, ax=right).set_title("Dual: the same growth, from below")
figure.savefig(Path(__file__).with_name("duality.png"), dpi=90)
