"""Turn a law that nearly meets the constraints into masses that meet them exactly.

In each node the likeliest outcome's cell is *basic*, in the sense of the simplex method: it takes
whatever mass the other cells leave. The dynamics then hold by construction, and the moments are
linear in the other cells' masses. Those are rounded, and a few of them are then shifted, so as to
put each binding moment exactly on its bound. ``shifts.py`` finds the shifts.
"""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

import numpy as np

from kelly_cvx.errors import ConvergenceError, InfeasibleError
from kelly_cvx.proof.floats import Floats
from kelly_cvx.proof.multipliers import backward_pass, is_equality
from kelly_cvx.proof.rational import require_short, to_decimal
from kelly_cvx.proof.shifts import Equation, Shifts
from kelly_cvx.proof.tabulate import Tabulated
from kelly_cvx.proof.verify import Tree, Vector

_BINDING = 1e-10  # a moment this near its bound, relative to its feature's size, is put on it
_MAX_ATTEMPTS = 12  # each adds the constraints that the one before it broke
_INSIDE = Fraction(1, 1000)  # of the distance to a ball's surface: how far past it a shift aims


def exact_masses(table: Tabulated, floats: Floats, law: Tree) -> Tree:
    """Give each cell's discounted probability, rounded to the current decimal context."""
    problem = table.problem
    basic = {node: max(chances, key=chances.get) for node, chances in law.items()}

    def by_the_law(node: str, x: str, node_mass: Fraction) -> Fraction:
        return Fraction(to_decimal(node_mass) * Decimal(law[node][x]))

    masses = rounded = _carried(problem, basic, by_the_law)
    start = _moments(problem, floats, rounded)
    equalities, inequalities = _binding(problem, floats, rounded, start)
    broken, shifts = _broken(problem, start, start), Shifts(problem, floats, basic, rounded)
    for _ in range(_MAX_ATTEMPTS):
        if not broken:
            break
        # Of equations that depend on each other only the first are solved, so the order matters.
        urgent = {name: equation for name, equation in broken.items() if name not in equalities}
        inequalities = urgent | {name: e for name, e in inequalities.items() if name not in urgent}
        moved = shifts.solve([*equalities.values(), *inequalities.values()])
        masses = _carried(problem, basic, _shifted(rounded, moved))
        broken = _broken(problem, _moments(problem, floats, masses), start)
        for equation in broken.values():
            _refuse_contradiction(table, shifts.dependence_of(equation))
        if set(broken) <= set(equalities):  # another attempt would be the same
            break
    if broken or any(mass < 0 for cells in masses.values() for mass in cells.values()):
        raise ConvergenceError(
            "no law was found that meets the constraints exactly, with their numbers read as "
            "fractions. A target that was computed in floating point may lie just off the edge of "
            "what is achievable, or off what other constraints imply: widen it with between"
        )
    return masses


_MassOf = Callable[[str, str, Fraction], Fraction]


def _shifted(masses: Tree, shifts: dict[tuple[str, str], Fraction]) -> _MassOf:
    return lambda node, x, _: masses[node][x] + shifts.get((node, x), 0)


def _carried(problem: Tree, basic: dict[str, str], mass_of: _MassOf) -> Tree:
    """Carry the mass forward. A cell that is not basic gets ``mass_of(node, x, node's mass)``."""
    node_mass = dict.fromkeys(problem["nodes"], Fraction(0)) | problem["initial"]
    masses: Tree = {}
    for node, cells in problem["nodes"].items():
        own = masses[node] = {x: mass_of(node, x, node_mass[node]) for x in cells}
        own[basic[node]] += node_mass[node] - sum(own.values())
        require_short(own[basic[node]])
        for x, cell in cells.items():
            leaving = problem["discount"] * own[x]
            for successor, chance in cell["next"].items():
                node_mass[successor] += leaving * chance
    return masses


def _moments(problem: Tree, floats: Floats, masses: Tree) -> Vector:
    moments = dict.fromkeys(floats.rows, Fraction(0))
    for node, x in floats.cells:
        for row, value in problem["nodes"][node][x]["features"].items():
            moments[row] += masses[node][x] * value
    return moments


def _binding(
    problem: Tree, floats: Floats, masses: Tree, moments: Vector
) -> tuple[dict[str, Equation], dict[str, Equation]]:
    """Give an equation for each equality, and for each inequality that is all but met with one."""
    sizes = np.abs(floats.features).T @ floats.flat(masses)
    equalities, inequalities = {}, {}
    for row, bounds in problem["intervals"].items():
        for bound in bounds.values():
            equation = Equation({row: Fraction(1)}, bound - moments[row])
            if is_equality(bounds):
                equalities[row] = equation
            elif abs(equation.change) <= _BINDING * sizes[floats.rows[row]]:
                inequalities[row] = equation
    return equalities, inequalities


def _broken(problem: Tree, moments: Vector, start: Vector) -> dict[str, Equation]:
    """Give an equation for each constraint that some moments break, as a change from ``start``."""
    broken = {}
    for row, bounds in problem["intervals"].items():
        for side, bound in bounds.items():
            if moments[row] < bound if side == "lower" else moments[row] > bound:
                broken[row] = Equation({row: Fraction(1)}, bound - start[row])
    for name, ball in problem["balls"].items():
        offsets = {row: moments[row] - centre for row, centre in ball["centre"].items()}
        if (excess := sum(offset**2 for offset in offsets.values()) - ball["radius"] ** 2) > 0:
            # Aim a little inside the tangent plane. The surface curves away only to second order.
            gradient = {row: Fraction(float(2 * offset)) for row, offset in offsets.items()}
            so_far = sum(slope * (moments[row] - start[row]) for row, slope in gradient.items())
            change = Fraction(to_decimal(so_far - (1 + _INSIDE) * excess))
            broken[f"the ball {name}"] = Equation(gradient, change)
    return broken


def _refuse_contradiction(table: Tabulated, combination: Vector) -> None:
    """Raise if a combination y of some features, or its negative, proves that no law exists.

    It does if the greatest y·moments of any law is below the least that is allowed (Farkas).
    """
    problem = table.problem
    no_prior = {node: dict.fromkeys(cells, 0) for node, cells in problem["nodes"].items()}
    for sign in (1, -1):
        y = {row: sign * weight for row, weight in combination.items() if weight}
        sides = {row: "lower" if weight > 0 else "upper" for row, weight in y.items()}
        if not all(side in problem["intervals"].get(row, {}) for row, side in sides.items()):
            continue
        least = sum(y[row] * problem["intervals"][row][side] for row, side in sides.items())
        V = backward_pass(problem, dict.fromkeys(table.rows, 0) | y, no_prior, max).V
        if sum(chance * V[node] for node, chance in problem["initial"].items()) < least:
            involved = tuple(sorted({table.constraints[row] for row in y}))
            raise InfeasibleError(
                f"no law meets constraint {', '.join(map(str, involved))} exactly. The targets are "
                "achievable to within rounding, but not as the fractions that were typed. Drop a "
                "redundant equality, or widen it with between",
                involved,
            )
