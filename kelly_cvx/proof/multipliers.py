"""Multipliers θ for the lower bound, in as many decimals as the current context keeps.

``problem`` here has decimals for its numbers. A *log prior* gives each cell a number that is added
to its Q: log(1 / odds) for Theorem 5, or minus the log payout of stakes that are placed already.
"""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.hessians import Spectrum, gram
from kelly_cvx.proof.floats import Floats
from kelly_cvx.proof.verify import Tree

_MAX_DOUBLINGS = 24
_MAX_NEWTON_STEPS = 60  # each gains about 13 digits, or fewer if the Hessian is ill-conditioned
_REDUNDANT = 1e-13  # an eigenvalue of the scaled Hessian along which no moment changes

Backup = Callable[[Iterable[Any]], Any]


def log_sum_exp(scores: Iterable[Decimal]) -> Decimal:
    """Take the softmax."""
    top = max(scores := list(scores))
    return top + sum(((score - top).exp() for score in scores), Decimal(0)).ln()


class Values(NamedTuple):
    """What a backward pass leaves."""

    V: Tree
    advantages: Tree
    """Each cell's log prior + Q - V. After a softmax that is the logarithm of the law."""


def backward_pass(problem: Tree, theta: Tree, log_prior: Tree, backup: Backup) -> Values:
    """Run Theorem 5's recursion with ``log_sum_exp`` or ``max``, over the cells with a prior."""
    V: Tree = {}
    advantages: Tree = {}
    for node, cells in reversed(problem["nodes"].items()):
        scores = {}
        for x, prior in log_prior[node].items():
            Q = _dot(cells[x]["features"], theta) + problem["discount"] * _dot(cells[x]["next"], V)
            scores[x] = prior + Q
        V[node] = backup(scores.values())
        advantages[node] = {x: score - V[node] for x, score in scores.items()}
    return Values(V, advantages)


def towards_the_edge(
    theta: Tree,
    directions: Sequence[Tree],
    is_far_enough: Callable[[Tree], bool],
) -> Tree:
    """Stand in for infinite multipliers by large ones.

    For a target on the edge of what is achievable, the dual function nears its supremum only along
    some directions. Each was found on the face that those before it left, so it must stay small
    beside them: of n directions, the j-th gets the weight length^(n - j).
    """
    moved, length = theta, Decimal(1)
    for _ in range(_MAX_DOUBLINGS * bool(directions)):
        weights = [length ** (len(directions) - j) for j in range(len(directions))]
        moved = {
            row: value + sum(weight * d[row] for weight, d in zip(weights, directions))
            for row, value in theta.items()
        }
        if is_far_enough(moved):
            break
        length *= 2
    return moved


def refined(problem: Tree, floats: Floats, theta: Tree, log_prior: Tree, places: int) -> Tree:
    """Maximise the dual function by Newton's method, from multipliers that are good as floats.

    The gradient is computed in full precision, and the Hessian once, in floating point. As in the
    iterative refinement of a linear system, each step then gains about a float's worth of digits.
    """
    if not theta:
        return theta
    law = law_at(problem, theta, log_prior)
    hessian, sizes = _hessian(floats, floats.flat(law))
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, curvature = _gradient(problem, floats, theta, _moments(problem, law, theta))
        # A feature that is zero on the whole face has no say, unless it is part of a ball.
        has_say = sizes + curvature.diagonal() > 0
        gradient = {row: slope for row, slope in gradient.items() if has_say[floats.rows[row]]}
        if not (active := [floats.rows[row] for row in gradient]):
            break
        system = (hessian + curvature)[np.ix_(active, active)]
        scale, values, vectors = Spectrum.of(system, sizes[active])
        vectors, values = vectors[:, values > _REDUNDANT], values[values > _REDUNDANT]
        along = vectors.T @ (np.array(list(gradient.values()), dtype=float) / scale)
        if np.abs(along).max(initial=0) <= 10.0**-places:
            break
        step = vectors @ (along / values) / scale
        theta = _stepped(problem, theta, dict(zip(gradient, map(Decimal, step))), gradient)
        law = law_at(problem, theta, log_prior)
    return theta


def law_at(problem: Tree, theta: Tree, log_prior: Tree) -> Tree:
    """Give the law of Theorem 5, which is zero in a cell without a prior."""
    log_law = backward_pass(problem, theta, log_prior, log_sum_exp).advantages
    return {
        node: {x: log_law[node][x].exp() if x in log_law[node] else Decimal(0) for x in cells}
        for node, cells in problem["nodes"].items()
    }


def _moments(problem: Tree, law: Tree, rows: Iterable[str]) -> Tree:
    node_mass = dict.fromkeys(problem["nodes"], Decimal(0)) | problem["initial"]
    moments = dict.fromkeys(rows, Decimal(0))
    for node, cells in problem["nodes"].items():
        for x, cell in cells.items():
            mass = node_mass[node] * law[node][x]
            for successor, chance in cell["next"].items():
                node_mass[successor] += problem["discount"] * mass * chance
            for row, value in cell["features"].items():
                moments[row] += mass * value
    return moments


def _hessian(floats: Floats, law: Array) -> tuple[Array, Array]:
    """Give the Hessian of E[V], and each feature's mean square as the scale of its row."""
    mass = floats.mass(law)
    Q, V = floats.Q_and_V(law, floats.features)
    return gram(mass, Q - V), mass @ floats.features**2


def _gradient(problem: Tree, floats: Floats, theta: Tree, moments: Tree) -> tuple[Tree, Array]:
    """Give the dual function's slope along the active rows, and the curvature that balls add."""
    gradient, curvature = {}, np.zeros((len(theta), len(theta)))
    for row, bounds in problem["intervals"].items():
        moment = moments[row]
        if theta[row]:
            target = bounds["lower" if theta[row] > 0 else "upper"]
        else:  # the nearest allowed value
            target = max(bounds.get("lower", moment), min(moment, bounds.get("upper", moment)))
        if theta[row] or target != moment or is_equality(bounds):
            gradient[row] = target - moment
    for ball in problem["balls"].values():
        own = {row: theta[row] for row in ball["centre"]}
        if norm := Decimal(_dot(own, own)).sqrt():
            pull = ball["radius"] / norm
            for row, centre in ball["centre"].items():
                gradient[row] = centre - pull * own[row] - moments[row]
            direction = np.array([float(value / norm) for value in own.values()])
            rows = [floats.rows[row] for row in own]
            across = np.eye(len(own)) - np.outer(direction, direction)
            curvature[np.ix_(rows, rows)] = float(pull) * across
    return gradient, curvature


def is_equality(bounds: Tree) -> bool:
    """Tell whether an interval has no width."""
    return len(bounds) == 2 and bool(bounds["lower"] == bounds["upper"])


def _stepped(problem: Tree, theta: Tree, step: Tree, gradient: Tree) -> Tree:
    """Take a step, but stop at zero the multiplier of an inequality that would change its sign."""
    after = {row: value + step.get(row, 0) for row, value in theta.items()}
    for row, bounds in problem["intervals"].items():
        if not is_equality(bounds) and after[row] * (theta[row] or gradient.get(row, 0)) < 0:
            after[row] = Decimal(0)
    for ball in problem["balls"].values():
        if sum(after[row] * theta[row] for row in ball["centre"]) < 0:
            after |= dict.fromkeys(ball["centre"], Decimal(0))
    return after


def _dot(sparse: Tree, full: Tree) -> Any:
    return sum(value * full[name] for name, value in sparse.items())
