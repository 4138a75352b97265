"""Limits on the stakes b of one round: lower <= b <= upper, and Σ|b| <= leverage.

The cash is 1 - Σ b. Over one, the leverage lets it be negative. Without cash, Σ b = 1.
Stakes are (assets, nodes).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kelly_cvx.display import listing, text
from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.labelled import Labelled, floats
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.numerics.arrays import TINY, Array
from kelly_cvx.numerics.filling import marginal_gain

MAX_LEVERAGE = 1e4  # stakes are differences of holdings this large, and so lose four digits
_ROUNDING = 1e-12  # in a sum of limits
_AT_LIMIT = 1e-9


@dataclass(frozen=True, eq=False)
class Limits:
    """The stakes that are allowed, whatever they pay."""

    assets: Labels
    min_stake: Array
    max_stake: Array
    leverage: float
    cash: bool

    @classmethod
    def read(
        cls, assets: Labels, min_stake: Any, max_stake: Any, leverage: Any, cash: bool
    ) -> "Limits":
        """Check the limits as the user gave them."""
        size = floats(leverage, "leverage")
        if size.ndim or not 0 < size <= MAX_LEVERAGE:
            raise ModelError(
                f"leverage must be one number above 0 and at most {MAX_LEVERAGE:,.0f}, "
                f"not {leverage!r}"
            )
        lower = _by_asset(min_stake, "min_stake", assets, 0.0)
        upper = _by_asset(max_stake, "max_stake", assets, math.inf)
        limits = cls(assets, lower, upper, float(size), cash)
        limits._require_some_stakes()
        return limits

    def _require_some_stakes(self) -> None:
        if (crossed := self.min_stake > self.max_stake).any():
            i = int(crossed.argmax())
            raise ModelError(
                f"min_stake on {self.assets.names[i]!r} is {self.min_stake[i]:.12g}, which exceeds "
                f"its max_stake of {self.max_stake[i]:.12g}"
            )
        forced = np.clip(0.0, self.min_stake, self.max_stake)
        needed = np.abs(forced).sum()
        if not self.cash and needed < math.inf:
            least, most = self.min_stake.sum(), self.max_stake.sum()
            if not least - _ROUNDING <= 1 <= most + _ROUNDING:
                name, total = ("min_stake", least) if least > 1 else ("max_stake", most)
                raise ModelError(
                    f"no stakes meet the limits: without cash they sum to one, but {name} sums "
                    f"to {total:.12g}"
                )
            needed += abs(1 - forced.sum())
        if needed > self.leverage + _ROUNDING:
            raise ModelError(
                f"no stakes meet the limits: their sizes must sum to at least {needed:.12g}, "
                f"but leverage is {self.leverage:.12g}"
            )

    @cached_property
    def gross(self) -> float:
        """The most that the stakes' sizes can sum to."""
        return self.leverage if self.cash or (self.min_stake < 0).any() else 1.0

    @cached_property
    def lower(self) -> Array:
        """The least stakes, as finite numbers."""
        return np.maximum(self.min_stake, -self.gross)

    @cached_property
    def upper(self) -> Array:
        """The greatest stakes, as finite numbers."""
        return np.minimum(self.max_stake, self.gross)

    @cached_property
    def forced(self) -> Array:
        """The stakes nearest to none."""
        return np.asarray(np.clip(0.0, self.lower, self.upper))

    @property
    def are_usual(self) -> bool:
        """Whether they say no more than any book does."""
        return bool(self.gross == 1 and (self.upper == 1).all() and not self.lower.any())

    # The stakes as mixtures, which is how the solvers take them.

    @cached_property
    def corners(self) -> Array:
        """Stakes whose mixtures are all that the leverage allows: one asset each, and then none."""
        alone = self.gross * np.eye(len(self.lower))
        shorts = -alone[:, self.lower < 0]
        nothing = np.zeros((len(alone), int(self.cash or shorts.size > 0)))
        return np.hstack([alone[:, self.upper > 0], shorts, nothing])

    @cached_property
    def margins(self) -> Array:
        """A row for each other limit, with how far each corner is inside it."""
        corners, lower, upper = self.corners, self.lower[:, None], self.upper[:, None]
        rows = [upper - corners, corners - lower]
        if not self.cash:
            cash = 1 - corners.sum(axis=0, keepdims=True)
            rows += [cash, -cash]
        margins = np.vstack(rows)
        return margins[(margins < 0).any(axis=1)]

    # The greatest worth of any stakes, by linear programming duality.

    def multipliers(self, worths: Array, cash_worth: Array) -> tuple[Array, Array]:
        """Give the worth of one more unit of wealth, and of leverage, from that of each asset."""
        forced = self.forced
        room_up, room_down = self.upper - forced, forced - self.lower
        spare = self.gross - np.abs(forced).sum()
        if self.cash:
            edges = worths - cash_worth
            gains = np.vstack([edges, -edges, np.zeros_like(cash_worth)])
            return cash_worth, marginal_gain(gains, np.r_[room_up, room_down, math.inf], spare)
        # The last asset bought and the last one sold, if the leverage binds and if it does not.
        unplaced = 1 - forced.sum()
        unlevered = marginal_gain(worths, self.upper - self.lower, 1 - self.lower.sum())
        bought = np.maximum(marginal_gain(worths, room_up, (spare + unplaced) / 2), unlevered)
        sold = np.minimum(-marginal_gain(-worths, room_down, (spare - unplaced) / 2), unlevered)
        return (bought + sold) / 2, (bought - sold) / 2

    def greatest_worth(self, worths: Array, cash_worth: Array) -> Array:
        """Give the most that allowed stakes and their cash are worth."""
        of_wealth, of_leverage = self.multipliers(worths, cash_worth)
        gains = [
            stake[:, None] * (worths - of_wealth) - np.abs(stake)[:, None] * of_leverage
            for stake in (self.lower, self.forced, self.upper)
        ]
        return np.asarray(of_wealth + self.gross * of_leverage + np.max(gains, axis=0).sum(axis=0))

    # Given stakes.

    def breach(self, stakes: Array, rounding: float = SUM_TOLERANCE) -> tuple[int, str] | None:
        """Find a node whose stakes break a limit, and say how."""
        for name, bounds, sign in (
            ("min_stake", self.min_stake, -1),
            ("max_stake", self.max_stake, 1),
        ):
            for asset, node in np.argwhere(sign * (stakes - bounds[:, None]) > rounding)[:1]:
                return node, (
                    f"stakes {stakes[asset, node]:.12g} on {self.assets.names[asset]!r}, where "
                    f"{name} is {bounds[asset]:.12g}"
                )
        sizes, sums = np.abs(stakes).sum(axis=0), stakes.sum(axis=0)
        for node in np.flatnonzero(sizes > self.leverage + rounding)[:1]:
            return node, f"stakes {sizes[node]:.12g} in all, where leverage is {self.leverage:.12g}"
        for node in np.flatnonzero((np.abs(sums - 1) > rounding) & (not self.cash))[:1]:
            return node, "holds cash, which this market does not allow"
        return None

    def rebalanced(self, stakes: Array, free: Array, dust: Array) -> Array:
        """Scale the free stakes so that any sum within dust of its limit meets it."""
        unused = self.gross - np.abs(stakes).sum(axis=0)
        unused *= unused <= dust * len(stakes)
        unplaced = (1 - stakes.sum(axis=0)) * (not self.cash)
        longs, shorts = (np.maximum(sign * stakes, 0) * free for sign in (1, -1))
        if_alone = (unused, unused) if self.cash else (unplaced, -unplaced)
        more_long = np.where(shorts.any(axis=0), (unused + unplaced) / 2, if_alone[0])
        more_short = np.where(longs.any(axis=0), (unused - unplaced) / 2, if_alone[1])
        longs, shorts = (side / np.maximum(side.sum(axis=0), TINY) for side in (longs, shorts))
        return np.asarray(stakes + more_long * longs - more_short * shorts)

    def binding(self, stakes: Array) -> dict[str, tuple[Any, ...]]:
        """Name the limits that the stakes reach in some node, each with its assets."""
        reached = {}
        for name, bounds in (("max_stake", self.max_stake), ("min_stake", self.min_stake)):
            at_bound = (np.abs(stakes - bounds[:, None]) <= _AT_LIMIT).any(axis=1)
            at_bound &= bounds != 0  # a stake of nothing is no news
            if at_bound.any():
                reached[name] = tuple(self.assets.take(np.flatnonzero(at_bound)).tolist())
        a_choice = self.cash or (self.lower < 0).any()
        if a_choice and (np.abs(stakes).sum(axis=0) >= self.leverage - _AT_LIMIT).any():
            reached["leverage"] = ()
        return reached

    def __str__(self) -> str:
        least, most = (_span(bounds) for bounds in (self.min_stake, self.max_stake))
        return f"min_stake {least}, max_stake {most}, leverage {text(self.leverage)}"


def described(binding: dict[str, tuple[Any, ...]]) -> str:
    """Write out the limits that bind."""
    return "; ".join(name + f" on {listing(on)}" * bool(on) for name, on in binding.items())


def _span(bounds: Array) -> str:
    least, most = text(float(bounds.min())), text(float(bounds.max()))
    return least if least == most else f"{least} to {most}"


def _by_asset(given: Any, argument: str, assets: Labels, default: float) -> Array:
    bounds = Labelled.read(default if given is None else given, argument)
    array = bounds.along([assets], argument, default)
    if array.shape not in ((), (len(assets),)):
        raise ModelError(
            f"{argument} has shape {array.shape}: give one number, or one for each of the "
            f"{len(assets)} stakes"
        )
    if np.isnan(array).any():
        raise ModelError(f"{argument} holds NaN: give a number, or inf for no limit")
    return np.full(len(assets), array)
