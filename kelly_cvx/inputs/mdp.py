"""Translate a Markov decision process into the arguments of a market."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.distributions import SUM_TOLERANCE
from kelly_cvx.inputs.labelled import Labelled, by_label, floats
from kelly_cvx.inputs.labels import Labels
from kelly_cvx.inputs.scalars import require
from kelly_cvx.inputs.table import Table
from kelly_cvx.numerics import sparse
from kelly_cvx.numerics.arrays import Array


class TerminalTable(Table):
    """Dynamics in which some signals are terminal states."""

    terminal: Array

    def __init__(self, array: Any, axes: Sequence[str], terminal: Array) -> None:
        super().__init__(array, axes)
        self._set(terminal=terminal)


def translate(
    transitions: Any, prior: Any, allowed: Any, terminal: Any, *, endless: bool
) -> dict[str, Any]:
    """Give a market's arguments. ``endless`` marks an undiscounted infinite horizon."""
    matrix, axes, states, actions = _transitions(transitions)
    usable = np.ones((states, actions)) if allowed is None else _allowed(allowed, states, actions)
    ends = np.zeros(0, dtype=int) if terminal is None else _terminal(terminal, states)
    # Without a prior all actions have one price. Over a fixed number of rounds any price would do.
    even = 1.0 if endless and len(ends) else 1 / actions
    p_odds = usable * (even if prior is None else _prior(prior, states, actions))
    if not len(ends):
        dynamics = Table(matrix, axes)
    else:
        # A terminal state's actions all do the same, so they merge into the first.
        kept, merged = np.argmax(p_odds[ends] > 0, axis=1), p_odds[ends].sum(axis=1)
        p_odds[ends] = 0
        if endless:
            p_odds[ends, kept] = 1
        else:
            p_odds[ends, kept] = (
                even if prior is None else np.where(merged > 0, np.minimum(merged, 1), 1)
            )
        mask = np.isin(np.arange(states), ends)
        dynamics = TerminalTable(_absorbing(matrix, ends, states, actions), axes, mask)
    with np.errstate(divide="ignore"):
        odds = Table(1 / p_odds, "y x")
    return {"outcomes": actions, "signals": states, "odds": odds, "dynamics": dynamics}


def _allowed(allowed: Any, states: int, actions: int) -> Array:
    usable = _by_state_and_action(allowed, "allowed", states, actions)
    require((usable == 0) | (usable == 1), usable, "allowed", "it must be true or false")
    return usable


def _prior(prior: Any, states: int, actions: int) -> Array:
    policy = _by_state_and_action(prior, "prior", states, actions)
    require(policy >= 0, policy, "prior", "a probability is a number of at least 0")
    sums = policy.sum(axis=1)
    require(abs(sums - 1) <= SUM_TOLERANCE, sums, "the sum of prior", "it must be one")
    return np.asarray(policy / sums[:, None])


def _transitions(transitions: Any) -> tuple[Any, list[str], int, int]:
    """Give the numbers with their axes in the order ([t,] y, x, y_next), and the two counts."""
    axes = ["y", "x", "y_next"]
    given = transitions.axes if isinstance(transitions, Table) else axes
    array = transitions.array if isinstance(transitions, Table) else transitions
    if set(given) - {"t"} != set(axes):
        raise ModelError(f"transitions has the axes {' '.join(given)!r}: it needs y, x and y_next")
    if sparse.issparse(array):
        matrix = sparse.csr_array(array.reshape(-1, array.shape[-1]), dtype=float)
        states = matrix.shape[1]
        actions, extra = divmod(matrix.shape[0], states)
        if extra or list(given[2:]) != ["y_next"]:
            raise ModelError(
                f"sparse transitions of shape {matrix.shape} need a row for each state and action "
                "and a column for each next state"
            )
        if given[0] == "x":
            matrix = matrix[np.arange(actions * states).reshape(actions, states).T.ravel()]
        if actions * states**2 <= 10_000:  # too small to repay the overhead of sparse arithmetic
            return matrix.toarray().reshape(states, actions, states), axes, states, actions
        return matrix, axes, states, actions
    array = floats(array, "transitions")
    axes = ["t", *axes] if "t" in given else axes
    if array.ndim == len(axes):
        array = array.transpose([given.index(axis) for axis in axes])
    if array.ndim != len(axes) or array.shape[-3] != array.shape[-1]:
        raise ModelError(
            f"transitions has shape {array.shape}, but transitions[s, a, s'] needs (S, A, S). For "
            'another order name the axes, as in kc.table(transitions, "x y y_next")'
        )
    return array, axes, array.shape[-1], array.shape[-2]


def _by_state_and_action(value: Any, argument: str, states: int, actions: int) -> Array:
    labels = {"y": Labels(states, "states"), "x": Labels(actions, "actions")}
    if isinstance(value, Table) and sorted(value.axes) == ["x", "y"]:
        given = value.numbers or Labelled(value.array.toarray(), ())
        array = given.along([labels[axis] for axis in value.axes], argument)
        array = array if value.axes[0] == "y" else array.T
    else:
        value = value.toarray() if sparse.issparse(value) else value
        array = by_label(value, list(labels.values()), argument)
    if array.shape not in ((), (actions,), (states, actions)):
        raise ModelError(f"{argument} has shape {array.shape}, where {(states, actions)} is needed")
    return np.broadcast_to(array, (states, actions))


def _terminal(terminal: Any, states: int) -> Array:
    given = np.atleast_1d(sorted(terminal) if isinstance(terminal, set) else terminal)
    if isinstance(terminal, Mapping) or given.dtype == bool:
        given = by_label(terminal, [Labels(states, "states")], "terminal")
        require((given == 0) | (given == 1), given, "terminal", "a mask is true or false")
        if given.shape != (states,):
            raise ModelError(f"terminal has shape {given.shape}, where a mask needs {(states,)}")
        return np.flatnonzero(given)
    ends = floats(given, "terminal").ravel()
    require(np.isin(ends, np.arange(states)), ends, "terminal", f"the states are 0 to {states - 1}")
    if len(np.unique(ends)) < len(ends):
        raise ModelError(f"terminal repeats a state: {ends[:8]}. If it is a mask, give it as bools")
    return ends.astype(int)


def _absorbing(matrix: Any, ends: Array, states: int, actions: int) -> Any:
    if not sparse.issparse(matrix):
        matrix[..., ends, :, :] = 0
        matrix[..., ends, :, ends] = 1
        return matrix
    source = np.arange(states * actions) // actions
    ended = np.isin(source, ends)
    stay = sparse.csr_array((ended * 1.0, (np.arange(len(source)), source)), shape=matrix.shape)
    return matrix.multiply(~ended[:, None]) + stay
