"""Make the stakes and prices of one node exact, so that they pass the verifier's checks."""

from decimal import getcontext
from fractions import Fraction

from kelly_cvx.proof.verify import Tree, Vector, dot, floor, greatest_worth

_SMALL_PAYOUT = Fraction(1, 100)  # the rounding of the stakes is a large share of a smaller one
_SAFER_SHARES = [Fraction(1, 10**power) for power in range(15, 0, -1)]


def within_limits(problem: Tree, stakes: Vector) -> Vector:
    """Move stakes that miss the limits by rounding onto them."""
    ranges = {a: (own["min_stake"], own["max_stake"]) for a, own in problem["assets"].items()}
    stakes = {a: min(max(stakes[a], low), high) for a, (low, high) in ranges.items()}

    def move(amount: Fraction, ends: Vector) -> None:
        """Move some stakes towards their ends by a total amount, the largest first."""
        for asset in sorted(ends, key=lambda asset: -abs(stakes[asset])):
            step = min(max(ends[asset] - stakes[asset], -amount), amount)
            stakes[asset] += step
            amount -= abs(step)

    def excess() -> Fraction:
        return max(sum(map(abs, stakes.values())) - problem["leverage"], Fraction(0))

    if not problem["cash"]:
        unplaced = 1 - sum(stakes.values(), Fraction(0))
        move(abs(unplaced), {a: high if unplaced > 0 else low for a, (low, high) in ranges.items()})
    least_longs = {a: max(low, Fraction(0)) for a, (low, _) in ranges.items() if stakes[a] > 0}
    least_shorts = {a: min(high, Fraction(0)) for a, (_, high) in ranges.items() if stakes[a] < 0}
    move(excess() if problem["cash"] else excess() / 2, least_longs)  # a sum of one must be kept
    move(excess(), least_shorts)
    return stakes


def payouts(cells: Tree, stakes: Vector) -> Vector:
    """Give the multiple of wealth held after each outcome."""
    cash = 1 - sum(stakes.values())
    return {x: cash + dot(cell["pays"], stakes) for x, cell in cells.items()}


def solvent(cells: Tree, stakes: Vector, safe: Vector) -> Vector:
    """Mix in a little of some safe stakes where a payout is small, so that each is positive."""
    if min(payouts(cells, stakes).values()) >= _SMALL_PAYOUT:
        return stakes
    for share in _SAFER_SHARES:
        mixed = {
            asset: (1 - share) * stake + share * safe[asset] for asset, stake in stakes.items()
        }
        if min(payouts(cells, mixed).values()) > 0:
            break
    return mixed


def affordable(problem: Tree, cells: Tree, prices: Tree) -> Tree:
    """Scale prices and their multipliers alike, until the best payout is worth at most one."""
    worth, places = greatest_worth(problem, cells, prices), getcontext().prec
    if worth <= 1:
        return prices
    scale = floor(1 / worth, places)
    return {
        name: {x: scale * r for x, r in value.items()} if isinstance(value, dict) else scale * value
        for name, value in prices.items()
    }
