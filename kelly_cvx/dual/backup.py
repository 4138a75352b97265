"""One round of Theorem 5, for arrays of shape (outcomes, nodes). Write q = 1/odds.

When everything is staked, V = log Σ q e^Q and the bet is q e^(Q - V).

With cash, V = log max Σ r e^Q over prices 0 <= r <= q with Σ r <= 1, so r is filled in order of
falling Q. That has a kink wherever two outcomes tie at the margin. Charging the adversary
ε KL(p‖q) removes it, and leaves r = q min(1, λ e^(Q/ε)), with λ set so that r sums to one.
"""

from typing import NamedTuple

import numpy as np

from kelly_cvx.model.base import Array, log
from kelly_cvx.model.flow import gram

TIE = 3e-10
"""An edge in log payout below this is rounding, and gets no stake."""
_SHARP = 1e-15  # stands for no smoothing: it blends only exact ties
_LOWEST = -1e30


def softmax(scores: Array) -> tuple[Array, Array]:
    """Give log Σ e^scores, and the law proportional to e^scores, which overwrites them."""
    top = scores.max(axis=0)
    scores -= top
    law = np.exp(scores, out=scores)
    total = law.sum(axis=0)
    law /= total
    return np.log(total) + top, law


def log_softmax(scores: Array) -> Array:
    """Give the logarithm of that law, exact however small the law is."""
    scores = scores - scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))


class Filled(NamedTuple):
    """The adversary's reply in a round with cash."""

    law: Array
    log_prices: Array
    unbacked: Array
    smoothing: Array

    def curvature(self, mass: Array, advantage: Array) -> Array:
        """Give this round's share of the Hessian, from Q - V along each direction."""
        cells, rest = mass * self.law, self.law * self.unbacked
        # Among the outcomes left unbacked, only the smoothing resists a shift of probability.
        mean = np.einsum("xs,xsk->sk", rest / np.maximum(rest.sum(axis=0), 1e-300), advantage)
        stiffness = 1 / np.maximum(self.smoothing * (1 + self.smoothing), _SHARP)
        return gram(cells / (1 + self.smoothing), advantage) + gram(
            mass * stiffness * rest, advantage - mean
        )


def with_cash(
    q_values: Array, log_q: Array, margin: Array, smoothing: float
) -> tuple[Array, Filled]:
    """Back one round up, with cash in the nodes that have a margin."""
    level, log_share = fill(q_values, log_q, smoothing)
    log_fill = np.minimum((q_values - level) / (smoothing or _SHARP) + log_share, 0.0) * margin
    epsilon = smoothing * margin
    value, law = softmax(log_q + (q_values + log_fill) / (1 + epsilon))
    return (1 + epsilon) * value, Filled(law, log_q + log_fill, log_fill < 0, epsilon)


def fill(q_values: Array, log_q: Array, smoothing: float) -> tuple[Array, Array]:
    """Fill the prices up to a sum of one. Give Q and log(r/q) of the first outcome not filled."""
    scores = np.where(log_q > -np.inf, np.maximum(q_values, _LOWEST), 2 * _LOWEST)
    nodes = np.arange(scores.shape[1])
    order = np.argsort(-scores, axis=0) * len(nodes) + nodes
    scores, q = scores.take(order), np.exp(log_q).take(order)
    decay = np.exp(np.maximum(np.diff(scores, axis=0) / (smoothing or _SHARP), -700))
    room, wanted = np.ones(q.shape), q.copy()
    for rank in range(1, len(q)):
        room[rank] = room[rank - 1] - q[rank - 1]
        wanted[-1 - rank] += decay[-rank] * wanted[-rank]
    first = np.minimum((wanted < room).sum(axis=0), (q > 0).sum(axis=0) - 1) * len(nodes) + nodes
    return scores.take(first), np.log(np.maximum(room.take(first), 1e-300) / wanted.take(first))


def stakes(q_values: Array, log_q: Array, log_cash: Array) -> tuple[Array, Array]:
    """Give the log stakes and cash that pay in proportion to max(e^Q, e^log_cash)."""
    edge = np.maximum(q_values, _LOWEST) - log_cash
    won = log(np.where(edge > TIE, -np.expm1(-np.maximum(edge, 0)), 0.0))
    shares = log_softmax(np.vstack([log_q + q_values + won, log_cash]))
    # However little cash there is, it is all that an unbacked outcome pays, so it must not vanish.
    return shares[:-1], np.where(
        shares[-1] > _LOWEST / 2, np.exp(np.maximum(shares[-1], -690)), 0.0
    )
