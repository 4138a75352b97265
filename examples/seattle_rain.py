"""Bet on rain in Seattle: learn from 2012 to 2014, then bet every day of 2015.

The weather is NOAA's, as shipped in vega_datasets. The book is made up: it prices every day from
the base rate of rain, with a 5% margin. The bettor also knows whether it rained yesterday, and
whether yesterday's range of temperature was narrow.
"""

import numpy as np
from vega_datasets import local_data

import kelly_cvx as kc

OUTCOMES, SIGNALS = ["dry", "rain"], ["wide", "narrow"]
MARGIN = 0.05

days = local_data.seattle_weather()
days["x"] = np.where(days.precipitation > 0, "rain", "dry")
days["narrow"] = (days.temp_max - days.temp_min).round(1) < 8  # the records are in tenths
days["x_prev"] = days.x.shift()
days["y"] = days.narrow.map({False: "wide", True: "narrow"}).shift()
days = days.dropna()
past, future = days[days.date.dt.year < 2015], days[days.date.dt.year == 2015]

base_rate = past.x.value_counts(normalize=True)
odds = 1 / (base_rate * (1 + MARGIN))
frequency = past.groupby(["x_prev", "y"]).x.value_counts(normalize=True)
estimated = kc.estimate_dynamics(OUTCOMES, SIGNALS, xs=past.x, ys=past.y)


def problem_for(horizon, dynamics):
    market = kc.Market(
        OUTCOMES,
        SIGNALS,
        horizon,
        odds=odds,
        dynamics=dynamics,
        initial={future.y.iloc[0]: 1},
        previous=future.x_prev.iloc[0],
    )
    rain = {"rain": lambda x: x == "rain"}
    return kc.Problem(market, kc.estimate(market, rain, xs=past.x, ys=past.y, confidence=0.95))


print("Seattle rain, from NOAA's records. The book is made up: it prices every day from the base")
print(f"rate of rain, {base_rate.rain:.1%}, with a {MARGIN:.0%} margin.", end=" ")
print(f"That gives odds of {odds.dry:.3f} on dry and {odds.rain:.3f} on rain.\n")

# A proof needs known dynamics, so these four days take the signals' estimated law as exact.
short = problem_for(4, kc.table(estimated.array, estimated.axes))
primal, dual, proof = kc.solve(short, "primal"), kc.solve(short, "dual"), kc.prove(short)
print("Guaranteed growth over four days, in nats, with the signals' law taken as known")
print(f"  conic solver, Equation 12  {primal.stats.conic_growth:.12f}")
print(f"  dual, Theorem 5            {dual.growth:.12f}")
print(f"  proved in fractions        {float(round(proof.lower, proof.digits)):.{proof.digits}f}\n")

year = problem_for(len(future), estimated)
robust = kc.solve(year)
print("A year at 95% confidence, which covers the error in the signals' law too")
print(robust)

plain = kc.best_response(year.market, lambda x_prev, y, x: frequency[x_prev, y, x])
print("\nBets in mid-year, as shares of wealth")
print(f"  {'yesterday':<14}{'robust':<16}plain Kelly")
for x_prev, y in frequency.unstack().index:
    bets = [strategy.bet(len(future) // 2, y, x_prev) for strategy in (robust, plain)]
    stakes = [
        " ".join(f"{bet[x]:.1%} on {x}" for x in OUTCOMES if bet[x]) or "no bet" for bet in bets
    ]
    print(f"  {f'{x_prev}, {y}':<14}{stakes[0]:<16}{stakes[1]}")

print("\nLog wealth over 2015, in nats. The guarantee is the worst case within the 95% intervals.")
print(f"  {'':<12}{'guaranteed':>12}{'realised':>10}")
strategies = {"robust": robust.strategy, "plain Kelly": plain, "half Kelly": plain.scaled(0.5)}
for name, strategy in strategies.items():
    payouts = [
        strategy.bet(t, day.y, day.x_prev).payouts[OUTCOMES.index(day.x)]
        for t, day in enumerate(future.itertuples())
    ]
    guaranteed, realised = kc.worst_case(year, strategy).growth, np.log(payouts).sum()
    print(f"  {name:<12}{guaranteed:>+12.1f}{realised:>+10.1f}")
