"""Pass between floats, decimals and fractions."""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from kelly_cvx.errors import TooLargeError
from kelly_cvx.proof.verify import MAX_DIGITS

_MOST_PLACES = 600
_FEWER_DIGITS = 3  # that a fraction must save. Any float is near a fraction that saves none


@lru_cache(maxsize=4096)
def as_typed(number: float) -> Fraction:
    """Read a float as the number that was most plausibly typed.

    That is the shortest decimal that rounds to it, unless some fraction that rounds to it is
    clearly shorter to write.

    Examples
    --------
    >>> [str(as_typed(number)) for number in (0.7, 4 / 3, 0.123456789)]
    ['7/10', '4/3', '123456789/1000000000']
    """
    number = float(number)
    decimal = Decimal(repr(number))
    if number.is_integer():
        return Fraction(decimal)
    neighbours = (math.nextafter(number, side) for side in (-math.inf, math.inf))
    fraction = simplest_between(*((Fraction(number) + Fraction(n)) / 2 for n in neighbours))
    fraction_digits = len(f"{abs(fraction.numerator)}{fraction.denominator}")
    is_shorter = fraction_digits + _FEWER_DIGITS <= len(decimal.as_tuple().digits)
    return fraction if is_shorter else Fraction(decimal)


def as_computed(number: float) -> Fraction:
    """Read a sum or a product of typed numbers, without the rounding in its last two digits.

    Examples
    --------
    >>> [str(as_computed(number)) for number in (0.1 + 0.2, 0.7 * 0.1, 1 / 3)]
    ['3/10', '7/100', '1/3']
    """
    rounded = float(f"{number:.15g}")
    is_shorter = len(repr(rounded)) + 2 + _FEWER_DIGITS <= len(repr(float(number)))
    return as_typed(rounded if is_shorter else number)


def simplest_between(low: Fraction, high: Fraction) -> Fraction:
    """Give the fraction with the least denominator in an interval, by continued fractions."""
    (a, b), (c, d) = low.as_integer_ratio(), high.as_integer_ratio()  # the interval is [a/b, c/d]
    p, q, p_before, q_before = 1, 0, 0, 1  # the last two convergents
    while (ceiling := -(-a // b)) * d > c:  # no whole number lies in the interval
        whole = ceiling - 1
        p, q, p_before, q_before = whole * p + p_before, whole * q + q_before, p, q
        a, b, c, d = d, c - whole * d, b, a - whole * b
    return Fraction(ceiling * p + p_before, ceiling * q + q_before)


def simplified(number: Decimal | float, digits: int) -> Fraction:
    """Give the simple fraction that a number equals to so many significant digits, if any does."""
    exact = Fraction(number)
    error = abs(exact) / 10**digits
    simplest = simplest_between(exact - error, exact + error)
    if simplest.denominator**3 <= 10**digits:  # by chance alone it would have half the digits
        return simplest
    return Fraction(Decimal(f"{number:.{digits + 2}e}"))


def to_decimal(number: Fraction) -> Decimal:
    """Round a fraction to the precision of the current decimal context."""
    return Decimal(number.numerator) / number.denominator


def require_short(number: Fraction) -> None:
    """Refuse a fraction that is too long for a proof file."""
    if max(map(int.bit_length, number.as_integer_ratio())) > MAX_DIGITS * math.log2(10) - 1:
        raise TooLargeError(
            f"a fraction in this proof would have over {MAX_DIGITS:,} digits. Shorten the horizon, "
            "or round the dynamics, the discount and the features to a few digits"
        )


def to_text(number: Fraction) -> str:
    """Write a fraction exactly: as a decimal if it has one of moderate length, and else as p/q."""
    require_short(number)
    numerator, denominator = number.as_integer_ratio()
    if denominator == 1 or pow(10, _MOST_PLACES, denominator):
        return str(number)
    twos = (denominator & -denominator).bit_length() - 1
    fives = round(math.log(denominator >> twos, 5))
    places = max(twos, fives)
    digits = str(abs(numerator) * 10**places // denominator).zfill(places + 1)
    return f"{'-' * (numerator < 0)}{digits[:-places]}.{digits[-places:]}"


def converted(tree: Any, convert: Callable[[Fraction], Any]) -> Any:
    """Convert every fraction in some nested dictionaries."""
    if isinstance(tree, dict):
        return {key: converted(value, convert) for key, value in tree.items()}
    return convert(tree) if isinstance(tree, Fraction) else tree
