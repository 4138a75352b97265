"""Check a kelly_cvx proof. Copy this file anywhere, and run ``python verify.py FILE``.

The game starts in a node s, drawn from ``initial``. The bettor stakes b, and an outcome x follows.
That *cell* (s, x) multiplies wealth by w = 1 - Σ b + Σ b · pays, adds its ``features`` f, and draws
the ``next`` node. The law of the outcomes is unknown, but its moments E[Σ_t γ^t f] lie in a set C.
The claim is:  lower <= max over stakes of min over such laws of E[Σ_t γ^t log w] <= upper.

Below. Take any stakes and any θ, and let V(s) <= min_x [log w - θ·f + γ E V(next)]. By induction
every law has E[Σ γ^t (log w - θ·f)] >= E V(first). If its moments lie in C, its growth is therefore
at least E V(first) + min_{c in C} θ·c.

Above. Take discounted masses μ(s, x) that obey the dynamics and have their moments in C. They are
those of the law p = μ / Σ_x μ. Take prices r > 0 with Σ_x r w <= 1 for all allowed stakes. By
Jensen's inequality Σ_x p log(r w / p) <= 0, so under p no stakes grow faster than Σ μ log(p / r).

All arithmetic is on fractions. What has to be rounded is rounded against the claim.
"""

import json
import math
import re
import sys
from collections.abc import Iterable
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

FORMAT, VERSION = "kelly_cvx proof", 1
MAX_BYTES, MAX_CELLS, MAX_PLACES, MAX_DIGITS = 50_000_000, 10_000, 250, 4000
MAX_WORK = 10**12  # entries of cells, times the square of the longest number's length
NUMBER = re.compile(rf"-?[0-9]{{1,{MAX_DIGITS}}}([./][0-9]{{1,{MAX_DIGITS}}})?")
DAMAGE = ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError
Tree = dict[str, Any]  # a JSON object, with fractions for its leaves
Vector = dict[str, Fraction]  # an entry that is left out is zero


class NotProvedError(Exception):
    """The first step that fails."""


def require(holds: bool, failure: str, *where: str) -> None:
    """Stop unless a step holds."""
    if not holds:
        raise NotProvedError(failure + "".join(f", at {name!a:.150}" for name in where))


def total(terms: Iterable[Fraction]) -> Fraction:
    """Add, but refuse denominators that would grow until the check took hours."""
    result = Fraction(0)
    for term in terms:
        result += term
        require(result.denominator.bit_length() <= 12 * MAX_DIGITS, "a sum has too many digits")
    return result


def dot(sparse: Vector, full: Vector) -> Fraction:
    """Take an inner product."""
    return total(value * full[name] for name, value in sparse.items())


def floor(number: Fraction, places: int) -> Fraction:
    """Round down to so many decimal places."""
    return Fraction(math.floor(number * 10**places), 10**places)


def log_below(number: Fraction, places: int) -> Fraction:
    """Bound a logarithm below. ``ln`` is correctly rounded, so one step down from it is a bound."""
    context = Context(prec=places + 5, rounding=ROUND_FLOOR, Emin=-99_999, Emax=99_999, traps=[])
    nearest = context.ln(context.divide(number.numerator, number.denominator))
    return Fraction(context.next_minus(nearest) if nearest else 0)  # only log 1 is zero, exactly


def rows_of(problem: Tree) -> list[str]:
    """Name the features whose moments are constrained."""
    return [*problem["intervals"], *(row for b in problem["balls"].values() for row in b["centre"])]


def check_problem(problem: Tree) -> None:
    """Check that the problem is a game of finitely many rounds."""
    require(0 < problem["discount"] <= 1, "the discount is not in (0, 1]")
    rows = rows_of(problem)
    require(len(set(rows)) == len(rows), "two constraints share a feature")
    require(all(b["radius"] >= 0 for b in problem["balls"].values()), "a radius is negative")
    sides = {side for bounds in problem["intervals"].values() for side in bounds}
    require(sides <= {"lower", "upper"}, "a bound is neither lower nor upper")
    laws, later, constrained = [problem["initial"]], set[str](), set(rows)
    for node, cells in reversed(problem["nodes"].items()):
        for cell in cells.values():
            require(set(cell["features"]) <= constrained, "a feature has no constraint", node)
            require(set(cell["next"]) <= later, "a next node is not listed later", node)
            laws += [cell["next"]] if cell["next"] else []  # the game ends where there is none
        later.add(node)
    for law in laws:
        require(min(law.values()) >= 0, "a chance is negative", *list(law)[:1])
        require(total(law.values()) == 1, "some chances do not sum to one", *list(law)[:1])


def lower_bound(problem: Tree, theta: Vector, all_stakes: Tree, places: int) -> Fraction:
    """Give a growth that the stakes earn under every law that meets the constraints."""
    V: Vector = {}
    for node, cells in reversed(problem["nodes"].items()):
        stakes = all_stakes[node]
        require(set(stakes) == set(problem["assets"]), "the stakes are not on the assets", node)
        for a, own in problem["assets"].items():
            require(own["min_stake"] <= stakes[a] <= own["max_stake"], "a limit is broken", node)
        gross, cash = total(map(abs, stakes.values())), 1 - total(stakes.values())
        require(gross <= problem["leverage"], "the stakes exceed the leverage", node)
        require(problem["cash"] or cash == 0, "the stakes do not sum to one", node)
        values = []
        for cell in cells.values():
            payout = cash + dot(cell["pays"], stakes)
            require(payout > 0, "the stakes can lose everything", node)
            ahead = problem["discount"] * dot(cell["next"], V)
            values.append(log_below(payout, places) - dot(cell["features"], theta) + ahead)
        V[node] = floor(min(values), places)

    terms = [dot(problem["initial"], V)]  # and then min θ·c, one constraint at a time
    for row, bounds in problem["intervals"].items():
        side = "lower" if theta[row] > 0 else "upper"
        require(theta[row] == 0 or side in bounds, "a multiplier has the wrong sign", row)
        terms.append(theta[row] * bounds.get(side, 0))
    for ball in problem["balls"].values():
        square = total(theta[row] ** 2 for row in ball["centre"]) * 100**places
        norm_above = Fraction(math.isqrt(math.floor(square)) + (square > 0), 10**places)
        terms.append(dot(ball["centre"], theta) - ball["radius"] * norm_above)
    return floor(total(terms), places)


def greatest_worth(problem: Tree, cells: Tree, prices: Tree) -> Fraction:
    """Bound Σ r w over the allowed stakes, by the Lagrangian of that linear program.

    With multipliers ν for Σ b = 1 and λ >= 0 for Σ |b| <= leverage, each stake b adds
    b (its asset's worth - ν) - λ |b|, which is greatest at a limit or at zero. With cash, ν = Σ r.
    """
    r, of_leverage = prices["outcomes"], prices["leverage"]
    of_wealth = total(r[x] for x in cells) if problem["cash"] else prices["wealth"]
    worths: dict[str, list[Fraction]] = {asset: [] for asset in problem["assets"]}
    for x, cell in cells.items():
        for asset, paid in cell["pays"].items():
            worths[asset].append(r[x] * paid)
    terms = [of_wealth, of_leverage * problem["leverage"]]
    for asset, limits in problem["assets"].items():
        low, high, edge = limits["min_stake"], limits["max_stake"], total(worths[asset]) - of_wealth
        corners = (low, min(max(0, low), high), high)
        terms.append(max(b * edge - of_leverage * abs(b) for b in corners))
    return total(terms)


def upper_bound(problem: Tree, masses: Tree, all_prices: Tree, places: int) -> Fraction:
    """Give a growth that no stakes exceed, under one law that meets the constraints."""
    inflows = {node: [problem["initial"].get(node, 0)] for node in problem["nodes"]}
    moments: dict[str, list[Fraction]] = {row: [] for row in rows_of(problem)}
    terms = []
    for node, cells in problem["nodes"].items():
        mass, prices, node_mass = masses[node], all_prices[node], total(inflows[node])
        require(all(mass[x] >= 0 for x in cells), "a mass is negative", node)
        require(total(mass[x] for x in cells) == node_mass, "the mass is not what flows in", node)
        require(all(prices["outcomes"][x] > 0 for x in cells), "a price is not positive", node)
        require(prices["leverage"] >= 0, "the multiplier of the leverage is negative", node)
        require(greatest_worth(problem, cells, prices) <= 1, "the prices are too high", node)
        for x, cell in cells.items():
            for successor, chance in cell["next"].items():
                inflows[successor].append(problem["discount"] * mass[x] * chance)
            for row, value in cell["features"].items():
                moments[row].append(mass[x] * value)
            if mass[x]:
                ratio = prices["outcomes"][x] * node_mass / mass[x]  # r / p
                terms.append(-floor(mass[x] * log_below(ratio, places), places))

    for row, bounds in problem["intervals"].items():
        moment = total(moments[row])
        require(moment >= bounds.get("lower", moment), "a moment is below its bound", row)
        require(moment <= bounds.get("upper", moment), "a moment is above its bound", row)
    for name, ball in problem["balls"].items():
        square = total((total(moments[row]) - c) ** 2 for row, c in ball["centre"].items())
        require(square <= ball["radius"] ** 2, "the moments are outside their ball", name)
    return total(terms)


def exact(tree: Any) -> Any:
    """Read every leaf as a fraction. Labels are only ever keys."""
    if isinstance(tree, dict):
        return {key: exact(value) for key, value in tree.items()}
    require(isinstance(tree, str) and bool(NUMBER.fullmatch(tree)), f"{tree!a:.40} is no number")
    return Fraction(tree)


def without_repeats(pairs: list[tuple[str, Any]]) -> Tree:
    """Build a JSON object. With a key given twice, a reader might believe the wrong one."""
    require(len(dict(pairs)) == len(pairs), "a key is repeated")
    return dict(pairs)


def verify(content: bytes) -> str:
    """Check the bytes of a proof file, and say what it proves. Raise NotProvedError if it fails."""
    require(len(content) <= MAX_BYTES, f"the file is larger than {MAX_BYTES:,} bytes")
    try:
        file = json.loads(content, object_pairs_hook=without_repeats, parse_float=str)
        require(file["format"] == FORMAT, f"the format is not {FORMAT!r}")
        require(file["version"] == VERSION, f"the version is {file['version']!a:.9}, not {VERSION}")
        nodes, cash = file["problem"]["nodes"], file["problem"].pop("cash")
        cells = sum(map(len, nodes.values()))
        require(cells <= MAX_CELLS, f"the problem has more than {MAX_CELLS:,} cells")
        entries = sum(len(part) for n in nodes.values() for c in n.values() for part in c.values())
        longest = max(map(len, re.findall(r"[0-9./]+", json.dumps(file))))
        require(entries * longest**2 <= MAX_WORK, "the numbers are too long for so many cells")
        require(isinstance(cash, bool), "cash is neither true nor false")
        problem, witness = exact(file["problem"]) | {"cash": cash}, exact(file["witnesses"])
        places = int(witness["places"])
        require(1 <= places <= MAX_PLACES, f"places is not from 1 to {MAX_PLACES}")
        check_problem(problem)
        lower = lower_bound(problem, witness["theta"], witness["stakes"], places)
        require(exact(file["lower"]) <= lower, "the stakes do not earn the lower bound")
        upper = upper_bound(problem, witness["masses"], witness["prices"], places)
        require(exact(file["upper"]) >= upper, "the law does not keep to the upper bound")
    except DAMAGE as error:
        raise NotProvedError(
            f"the file is damaged ({type(error).__name__}: {error!s:.99})"
        ) from None
    size = f"{len(nodes)} nodes, {cells} cells and {len(rows_of(problem))} constrained features"
    return f"{size}\nproved: {file['lower']} <= best guaranteed growth <= {file['upper']}"


def main(path: str) -> int:
    """Check a file. Give 0 if it is proved, 1 if it is not, and 2 if it cannot be opened."""
    try:
        with open(path, "rb") as file:
            print(verify(file.read(MAX_BYTES + 1)))
    except (NotProvedError, OSError) as failure:
        print(f"not proved: {failure}", file=sys.stderr)
        return 1 if isinstance(failure, NotProvedError) else 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else "usage: python verify.py FILE")
