"""From laws to stakes, and from stakes to returns. The backtest and a live policy both run this."""

from typing import Any

import numpy as np

from kelly_cvx.books.cash import OddsWithCash
from kelly_cvx.events.offers import Offers
from kelly_cvx.methods.slate import slate
from kelly_cvx.numerics.arrays import TINY, Array

_LEAST_OVERROUND = 1 + 1e-9  # with a sliver of margin, a bet at fair odds is not hedged


def sizing_odds(offers: Offers) -> Array:
    """Give the odds that stakes are sized at. An arbitrage's are lowered until it is none."""
    lowered = offers.odds * np.minimum(offers.overround / _LEAST_OVERROUND, 1)
    return np.asarray(np.maximum(lowered, 1.0))


def kellys_stakes(law: Array, offers: Offers) -> Array:
    """Give Kelly's stakes on each event, were it the only one, and none if it is skipped."""
    stakes = OddsWithCash(-np.log(sizing_odds(offers)).T.copy()).kelly(law.T.copy()).stakes.T
    return np.asarray(stakes * ~offers.skipped[:, None])


def law_behind(stakes: Array, offers: Offers) -> Array:
    """Give a law under which some stakes are Kelly's: payout / odds on each backed outcome."""
    prices = 1 / sizing_odds(offers)
    backed = (stakes + (1 - stakes.sum(axis=1, keepdims=True)) * prices) * (stakes > 0)
    others = prices * (stakes == 0)
    rest = (1 - backed.sum(axis=1, keepdims=True)) / (others.sum(axis=1, keepdims=True) + TINY)
    return np.asarray(backed + rest * others)


def together(alone: Array, offers: Offers, slates: Array, limits: dict[str, Any]) -> Array:
    """Stake each run of events from one bankroll, under the laws behind their stakes alone."""
    stakes, law, backed = alone.copy(), law_behind(alone, offers), np.flatnonzero(alone.any(axis=1))
    odds = np.where(alone > 0, sizing_odds(offers), 1.0)  # only what is backed alone can be backed
    limited = np.any(limits["max_stake"] < 1) or limits["leverage"] < 1
    for events in np.split(backed, np.flatnonzero(np.diff(slates[backed])) + 1):
        if len(events) > 1 or (len(events) and limited):
            stakes[events] = slate(law[events].clip(0, 1), odds[events], **limits).stakes
    return stakes


def net_returns(stakes: Array, odds: Array, commission: float = 0.0) -> Array:
    """Give what each event gains under each outcome. The odds are net of a lone bet's commission.

    An exchange charges it on a market's net winnings, so stakes that lost there count against it.
    """
    gross = 1 + (np.where(stakes > 0, odds, 1.0) - 1) / (1 - commission)
    gains = stakes * gross - stakes.sum(axis=1, keepdims=True)
    return np.asarray(gains - commission * np.maximum(gains, 0))
