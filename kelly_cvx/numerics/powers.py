"""Very many steps of one Markov chain, or of one longest path, by repeated squaring."""

import numpy as np

from kelly_cvx.numerics.arrays import TINY, Array


def chances(start: Array, P: Array, steps: int) -> Array:
    """Give start Pᵗ for each of the first so many t, doubling their number at each turn."""
    found = start[None]
    while len(found) < steps:
        found, P = np.vstack([found, found @ P]), _squared(P)
    return found[:steps]


def summed(start: Array, P: Array, discount: float, steps: int) -> tuple[Array, Array]:
    """Give Σ start (discount P)ᵗ over so many steps, and the chances after them."""
    total, weight, block = np.zeros(len(start)), 1.0, np.eye(len(start))
    for digit in range(steps.bit_length()):  # P and block cover 2^digit steps
        discounted = discount ** (1 << digit)
        if steps >> digit & 1:
            total, start, weight = total + weight * start @ block, start @ P, weight * discounted
        block, P = block + discounted * P @ block, _squared(P)
    return total, start


def longest(first: Array, second: Array) -> Array:
    """Multiply two matrices of path lengths in the (max, +) algebra."""
    return np.asarray((first[:, :, None] + second).max(axis=1))


def longest_repeated(lengths: Array, steps: int, V: Array) -> Array:
    """Give the longest path of so many steps from each node, with V added where it ends."""
    for digit in range(steps.bit_length()):
        if steps >> digit & 1:
            V = (lengths + V).max(axis=1)
        lengths = longest(lengths, lengths)
    return V


def _squared(P: Array) -> Array:
    square = P @ P  # its rounding would double with each squaring
    return np.asarray(square / np.maximum(square.sum(axis=1, keepdims=True), TINY))
