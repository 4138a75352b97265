"""Bet on rain in Seattle: learn from 2012 to 2014, then bet every day of 2015.

The weather is NOAA's, as shipped in vega_datasets. The book is made up: it prices rain fairly from
yesterday's rain alone. The bettor also knows whether yesterday's temperature range was narrow.
"""

import numpy as np
from vega_datasets import local_data

import kelly_cvx as kc

OUTCOMES, SIGNALS = ["dry", "rain"], ["wide", "narrow"]

days = local_data.seattle_weather()
days["x"] = np.where(days.precipitation > 0, "rain", "dry")
days["narrow"] = (days.temp_max - days.temp_min).round(1) < 8  # the records are in tenths
days["x_prev"] = days.x.shift()
days["y"] = days.narrow.map({False: "wide", True: "narrow"}).shift()
days = days.dropna()
past, future = days[days.date.dt.year < 2015], days[days.date.dt.year == 2015]

book = past.groupby("x_prev").x.value_counts(normalize=True)
frequency = past.groupby(["x_prev", "y"]).x.value_counts(normalize=True)
dynamics = kc.estimate_dynamics(OUTCOMES, SIGNALS, xs=past.x, ys=past.y)


def problem_for(horizon, confidence=0.95):
    market = kc.Market(
        OUTCOMES,
        SIGNALS,
        horizon,
        odds=lambda x_prev, x: 1 / book[x_prev, x],
        dynamics=dynamics,
        initial={future.y.iloc[0]: 1},
        previous=future.x_prev.iloc[0],
    )
    rain = {"rain": lambda x: x == "rain"}
    known = kc.estimate(market, rain, xs=past.x, ys=past.y, confidence=confidence)
    return kc.Problem(market, known)


print("Seattle rain (NOAA records; the book is made up, and has no margin)\n")
short = problem_for(4, confidence=0.5)
oracle, dual = kc.solve(short, "primal"), kc.solve(short, "dual")
print("Four days at 50% confidence, by Equation 12 and by Theorem 5")
print(f"  {'conic solver':>16}{'polished primal':>18}{'dual':>18}")
print(f"  {oracle.stats.conic_growth:>16.12f}{oracle.growth:>18.12f}{dual.growth:>18.12f}  nats")
print(f"  The bets differ by {kc.check(short, dual).bet_error:.0e} at most")
print(f"  {oracle.certificate}\n")

year = problem_for(len(future))
robust = kc.solve(year, "dual")
print(robust)

plug_in = kc.best_response(year.market, lambda x_prev, y, x: frequency[x_prev, y, x])
strategies = {
    "robust": robust.strategy,
    "robust at 50%": kc.solve(problem_for(len(future), confidence=0.5)).strategy,
    "plug-in Kelly": plug_in,
    "half Kelly": plug_in.scaled(0.5),
}
print("\nLog wealth over 2015, in nats. The worst case is within the 95% intervals.")
print(f"{'':<14}{'worst case':>12}{'realised':>10}")
for name, strategy in strategies.items():
    payouts = [
        strategy.bet(t, day.y, day.x_prev).payouts[OUTCOMES.index(day.x)]
        for t, day in enumerate(future.itertuples())
    ]
    print(
        f"{name:<14}{kc.worst_case(year, strategy).growth:>+12.3f}{np.log(payouts).sum():>+10.3f}"
    )
