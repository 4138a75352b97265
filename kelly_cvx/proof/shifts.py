"""Change some moments by exact amounts, by shifting mass from basic cells to a few others.

Shifted mass goes on through basic cells. So its effect on the moments is the cell's Q - V, under
the law that always takes the basic outcome. One cell is picked for each equation in floating point,
and the square system that this leaves is solved in fractions.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from kelly_cvx.errors import ConvergenceError
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.proof.floats import Floats
from kelly_cvx.proof.rational import require_short
from kelly_cvx.proof.verify import Tree, Vector

Cell: TypeAlias = tuple[str, str]

_CANCELLED = 1e-12  # a difference this small against its terms is taken to be exactly zero


class Equation(NamedTuple):
    """Σ weights · moments must change by so much."""

    weights: Vector
    change: Fraction


class Shifts:
    """The shifts that are open to some masses. ``basic`` names each node's basic outcome."""

    def __init__(self, problem: Tree, floats: Floats, basic: dict[str, str], masses: Tree) -> None:
        self._problem, self._floats, self._basic = problem, floats, basic
        is_basic = np.array([1.0 * (basic[node] == x) for node, x in floats.cells])
        self._effects = np.subtract(*floats.Q_and_V(is_basic, floats.features)).T
        self._terms = np.add(*floats.Q_and_V(is_basic, np.abs(floats.features))).T
        self._room = floats.flat(self._room_to_shift(masses)) * (1 - is_basic)
        self._V: dict[str, Vector] = {}
        for node in reversed(problem["nodes"]):
            self._V[node] = self._Q((node, basic[node]))
        self._solved: list[Equation] = []
        self._cells: list[Cell] = []

    def solve(self, equations: Sequence[Equation]) -> dict[Cell, Fraction]:
        """Meet each equation that is independent of those before it, by shifting one cell each."""
        self._pick_pivots(equations)
        columns = [self._exact_effects(self._solved, cell) for cell in self._cells]
        changes = [equation.change for equation in self._solved]
        return dict(zip(self._cells, _solve_exactly(list(zip(*columns)), changes)))

    def dependence_of(self, other: Equation) -> Vector:
        """Combine an equation's features with those last solved, so that no shift moves them."""
        equations = [*self._solved, other]
        effects = [self._exact_effects(equations, cell) for cell in self._cells]
        multiples = _solve_exactly([row[:-1] for row in effects], [-row[-1] for row in effects])
        combination = dict.fromkeys(self._floats.rows, Fraction(0))
        for equation, multiple in zip(equations, [*multiples, Fraction(1)]):
            for row, weight in equation.weights.items():
                combination[row] += multiple * weight
        return combination

    def _room_to_shift(self, masses: Tree) -> Tree:
        """Give about the most that each cell can gain or lose before some mass is negative."""
        can_lose: Tree = {}
        for node, cells in reversed(self._problem["nodes"].items()):
            can_lose[node] = {}
            for x, cell in cells.items():
                later = (can_lose[s][self._basic[s]] / float(p) for s, p in cell["next"].items())
                can_lose[node][x] = min([float(masses[node][x]), *later])
        return {
            node: {x: min(room, own[self._basic[node]]) for x, room in own.items()}
            for node, own in can_lose.items()
        }

    def _pick_pivots(self, equations: Sequence[Equation]) -> None:
        """Eliminate in floating point, pivoting on the cell that can change an equation most."""
        weights = np.zeros((len(equations), len(self._floats.rows)))
        for i, equation in enumerate(equations):
            for row, weight in equation.weights.items():
                weights[i, self._floats.rows[row]] = weight
        effects: Array = weights @ self._effects
        terms: Array = np.abs(weights) @ self._terms
        self._solved, self._cells = [], []
        for i, equation in enumerate(equations):
            effects[i, np.abs(effects[i]) <= _CANCELLED * terms[i]] = 0
            greatest_changes = np.abs(effects[i]) * self._room
            if greatest_changes.any():
                pivot = int(greatest_changes.argmax())
                self._solved.append(equation)
                self._cells.append(self._floats.cells[pivot])
                removed = effects[i + 1 :, [pivot]] / effects[i, pivot] * effects[i]
                effects[i + 1 :] -= removed
                terms[i + 1 :] += np.abs(removed)

    def _Q(self, cell: Cell) -> Vector:
        listed = self._problem["nodes"][cell[0]][cell[1]]
        Q = dict(listed["features"])
        for successor, chance in listed["next"].items():
            weight = self._problem["discount"] * chance
            for row, value in self._V[successor].items():
                Q[row] = Q.get(row, 0) + weight * value
        return Q

    def _exact_effects(self, equations: Sequence[Equation], cell: Cell) -> list[Fraction]:
        Q, V = self._Q(cell), self._V[cell[0]]
        return [
            sum((w * (Q.get(row, 0) - V.get(row, 0)) for row, w in weights.items()), Fraction(0))
            for weights, _ in equations
        ]


def _solve_exactly(matrix: Sequence[Sequence[Fraction]], right: list[Fraction]) -> list[Fraction]:
    """Solve a square system by Gaussian elimination, with the pivots on its diagonal."""
    rows = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for i, pivot_row in enumerate(rows):
        if not pivot_row[i]:
            raise ConvergenceError("some constraints are too nearly redundant to be met exactly")
        nonzero = [j for j in range(i, len(pivot_row)) if pivot_row[j]]
        for row in rows[i + 1 :]:
            if multiple := row[i] / pivot_row[i]:
                require_short(multiple)
                for j in nonzero:
                    row[j] -= multiple * pivot_row[j]
    solution: list[Fraction] = []
    for i, row in reversed(list(enumerate(rows))):
        known = sum(a * value for a, value in zip(row[i + 1 : -1], solution) if a)
        solution.insert(0, (row[-1] - known) / row[i])
    return solution
