"""Read features and rewards, which may look at the next signal."""

from dataclasses import replace

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.axes import VOCABULARY, Quantity
from kelly_cvx.inputs.functions import parameters
from kelly_cvx.inputs.labelled import floats
from kelly_cvx.inputs.roles import FEATURE, ON_ARRIVAL
from kelly_cvx.inputs.table import Table
from kelly_cvx.inputs.values import Values, align
from kelly_cvx.model.compiled import CompiledMarket
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import mapped, multiply


def read_feature(
    market: CompiledMarket, quantity: Quantity, argument: str, at: int | None = None
) -> Values:
    """Give a feature's value in each cell."""
    values = _evaluated(market, quantity, argument, at)
    values.require(np.isfinite, market.axes, argument, "it must be a finite number")
    return in_cells(market, values)


def in_cells(market: CompiledMarket, values: Values) -> Values:
    """Give what is earned in each cell of a market, from values that may read ``y_next``."""
    return before_the_end(market, _averaged(market, values))


def read_reward(market: CompiledMarket, quantity: Quantity) -> tuple[Values, Values]:
    """Give a reward's finite part in each cell, and the chance that it is minus infinity there."""
    refuse_bare_vector(market, quantity, "reward")
    values = _evaluated(market, quantity, "reward", None)
    if values.last == "k":
        raise ModelError(f"reward has {values.width} components: give one number in each case")
    values.require(lambda r: r < np.inf, market.axes, "reward", "it must be finite, or -inf")
    finite_part, forbidden = (
        values.having(mapped(values.matrix, part)) for part in (_finite, np.isinf)
    )
    if market.process.episodic and values.last is None:
        _refuse_rewards_in_terminal_states(market, values)
    return in_cells(market, finite_part), in_cells(market, forbidden)


def refuse_bare_vector(market: CompiledMarket, quantity: Quantity, argument: str) -> None:
    """Refuse unlabelled numbers, one for each state: a bare vector would be read by action."""
    states, is_plain = len(market.axes.signals), isinstance(quantity, list | tuple | np.ndarray)
    if is_plain and states > 1 and floats(quantity, argument).shape == (states,):
        raise ModelError(
            f"{argument} has one number for each of the {states} states, but a bare vector runs "
            "over the actions. Say which is meant: kc.table(values, 'y') or kc.table(values, 'x')"
        )


def before_the_end(market: CompiledMarket, values: Values) -> Values:
    """Set a quantity to zero in the terminal states of an episode, in which nothing happens."""
    if not market.process.episodic:
        return values
    assert market.process.terminal is not None
    goes_on = Values(1.0 * ~market.process.terminal[:, None], (1, 1, 1, len(market.axes.signals)))
    values, goes_on = align(values, goes_on)
    return values.having(multiply(values.matrix, goes_on.matrix))


def _evaluated(market: CompiledMarket, quantity: Quantity, argument: str, at: int | None) -> Values:
    names = parameters(quantity, argument, VOCABULARY) if callable(quantity) else ()
    reads_next = "y_next" in (quantity.axes if isinstance(quantity, Table) else names)
    return market.read(quantity, argument, ON_ARRIVAL if reads_next else FEATURE, at)


def _averaged(market: CompiledMarket, values: Values) -> Values:
    """Take the expectation over ``y_next``, if the values read it."""
    if values.last != "y_next":
        return values
    dynamics = market.process.dynamics
    if not (market.has_dynamics and isinstance(dynamics, Values)) or dynamics.depends.timed:
        raise ModelError(
            "a quantity that reads y_next needs the law of a signal after the last round too: give "
            "the market dynamics= that read neither the round nor the history"
        )
    aligned, dynamics = align(values, dynamics)
    expected = multiply(dynamics.matrix, aligned.matrix) @ np.ones((values.width, 1))
    return replace(aligned, matrix=expected, last=None, on_arrival=values)


def _finite(reward: Array) -> Array:
    return np.where(np.isinf(reward), 0.0, reward)


def _refuse_rewards_in_terminal_states(market: CompiledMarket, reward: Values) -> None:
    """Refuse a reward that singles out a terminal state, since it would never be earned."""
    by_signal = np.broadcast_to(
        reward.array.reshape(-1, reward.shape[3]).T, (len(market.axes.signals), reward.shape[1])
    )
    assert market.process.terminal is not None
    in_terminal, elsewhere = by_signal[market.process.terminal], by_signal[~market.process.terminal]
    is_ordinary = (in_terminal == 0) | np.isin(in_terminal, elsewhere)
    if (in_terminal != in_terminal[0]).any() or not is_ordinary.all():
        raise ModelError(
            "reward singles out a terminal state, but an episode ends on entering one and earns "
            "nothing there. Pay it on arrival, by reading y_next in place of y, or make it 0"
        )
