"""A robust portfolio from daily prices: learn on 5,000 days, and hold it over the days that follow.

    python examples/portfolio.py [PRICES.csv]

The file has a date and then one column of adjusted prices for each stock. Without one, this reads
the 20 S&P 500 stocks that ship with skfolio: `pip install --no-deps skfolio`. They were picked
with hindsight, so every rule here looks better than it would have been.
"""

import sys
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
from spreadsheets import as_dates, as_numbers, read_cells

import kelly_cvx as kc

PAST_DAYS, YEAR, CAP = 5000, 252, 0.15


def read_prices(path):
    """Give the prices in order of time, with one row a day."""
    cells = read_cells(path)
    if cells.shape[1] < 2:
        raise ValueError(f"{path}: the first line must name the date's column, and then the stocks")
    days, prices = as_dates(cells.iloc[:, 0]), as_numbers(cells.iloc[:, 1:])
    for row, day in days[days.duplicated()].items():
        raise ValueError(f"{row}: {day:%Y-%m-%d} has an earlier row too")
    for row in prices.index[(prices <= 0).any(axis="columns")]:
        raise ValueError(f"{row}: a price must be positive. Leave an unknown one blank")
    return prices.set_index(days).sort_index()


try:
    path = sys.argv[1:] or [
        distribution("skfolio").locate_file("skfolio/datasets/data/sp500_dataset.csv.gz")
    ]
    prices = read_prices(path[0])
except (PackageNotFoundError, OSError) as error:
    sys.exit(f"{error}\n\n{__doc__}")
except ValueError as error:
    sys.exit(str(error))
payoffs = (prices / prices.shift()).dropna()
if left_out := len(prices) - 1 - len(payoffs):
    print(f"{left_out:,} days are left out, since they or the days before lack a price.")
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
