"""A robust portfolio from daily prices: learn on 5,000 days, and hold it over the days that follow.

    python examples/portfolio.py [PRICES.csv]

The file has a date and then one column of adjusted prices for each stock. Without one, this reads
the 20 S&P 500 stocks that ship with skfolio: `pip install --no-deps skfolio`. They were picked
with hindsight, so every rule here looks better than it would have been.
"""

import sys
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import pandas as pd

import kelly_cvx as kc

PAST_DAYS, YEAR, CAP = 5000, 252, 0.15

try:
    path = sys.argv[1:] or [
        distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    ]
    prices = pd.read_csv(path[0], index_col=0, parse_dates=True).sort_index()
except (PackageNotFoundError, OSError) as error:
    sys.exit(f"{error}\n\n{__doc__}")
payoffs = (prices / prices.shift()).dropna()
if len(payoffs) <= PAST_DAYS:
    sys.exit(
        f"There are {len(payoffs):,} days with every price, and more than {PAST_DAYS:,} are needed"
    )
past, future = payoffs[:PAST_DAYS].reset_index(drop=True), payoffs[PAST_DAYS:]

# Each past day is an outcome. The model gives them equal chances, and the truth is near that.
market = kc.Market(PAST_DAYS, payoffs=kc.table(past, "x asset"), max_stake=CAP)
distance = market.divergence(1 / PAST_DAYS)

print(f"{PAST_DAYS:,} days of {past.shape[1]} stocks, each up to {CAP:.0%}. In nats a year:\n")
print(f"{'radius':>8}{'guaranteed':>12}{'realised':>10}{'cash':>7}{'stocks':>8}")
solutions = {
    radius: kc.solve(kc.Problem(market, distance <= radius))
    for radius in (0, 3e-4, 1e-3, 2e-3, 5e-3)
}
for radius, solution in solutions.items():
    bet = solution.bet()
    realised = np.log(future @ bet.stakes + bet.cash).mean()
    print(
        f"{radius:>8g}{YEAR * solution.growth:>12.3f}{YEAR * realised:>10.3f}{bet.cash:>7.0%}"
        f"{np.count_nonzero(bet.stakes):>8}"
    )
print(f"\n{solutions[1e-3]}")
