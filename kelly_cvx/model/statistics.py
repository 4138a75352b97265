"""Statistics: linear functions of the unknown law, and conditional probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.inputs.scalars import require
from kelly_cvx.knowledge.ball import Ball
from kelly_cvx.knowledge.convex_set import ConvexSet
from kelly_cvx.knowledge.interval import Interval
from kelly_cvx.model.constraints import Constraint, read_bounds
from kelly_cvx.model.terms import Expectation, component_order, reordered
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import cancelled, multiply

_ROUNDING = 4e-15


@dataclass(frozen=True, eq=False, repr=False)
class Comparable(Expectation):
    """What statistics and conditional probabilities share: they make constraints."""

    # These make NumPy and pandas hand `array <= statistic` to the methods below.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def between(self, lower: Any, upper: Any) -> Constraint:
        """Bound each component on both sides."""
        return Constraint(self, Interval(*read_bounds(self, lower, upper)))

    def _compare(self, other: Any, *, low: bool, high: bool) -> Constraint:
        subject, bound = (self - other, 0) if isinstance(other, Comparable) else (self, other)
        return subject.between(bound if low else -np.inf, bound if high else np.inf)

    def __sub__(self, other: Any) -> "Comparable":
        raise NotImplementedError

    def __eq__(self, other: object) -> Constraint:  # type: ignore[override]
        return self._compare(other, low=True, high=True)

    def __le__(self, other: Any) -> Constraint:
        return self._compare(other, low=False, high=True)

    def __ge__(self, other: Any) -> Constraint:
        return self._compare(other, low=True, high=False)

    def _strict(self, other: Any) -> NoReturn:
        raise ModelError(f"{self.name}: <, > and != make no constraint; use <=, >= or ==")

    __lt__ = __gt__ = __ne__ = _strict

    def __repr__(self) -> str:
        return f"Statistic: {self.name}" + f", {self.size} components" * self.is_vector


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(Comparable):
    """An expectation under the unknown law: a number, or a vector of them.

    Statistics of one market add, subtract and scale by numbers. Compare one with a bound, or use
    :meth:`between` or :meth:`within`, to make a constraint.
    """

    def within(self, centre: Any, radius: float) -> Constraint:
        """Keep the components inside a Euclidean ball."""
        return Constraint(self, Ball.around(read_bounds(self, centre, centre)[0], radius))

    def _number(self, value: Any) -> Array:
        argument = f"a number combined with {self.name}"
        if isinstance(value, Comparable):
            raise ModelError(f"{self.name} times or over {value.name} is not linear")
        array = self.numbers(value, argument)
        require(np.isfinite(array), array, argument, "it must be finite")
        return array

    def __add__(self, other: Any) -> "Statistic":
        if isinstance(other, Nonlinear):
            other.refuse_arithmetic()
        if not isinstance(other, Statistic):
            number = self._number(other)
            name = f"{self.name} + {_brief(number)}" if number.any() else self.name
            return replace(self, name=name.replace("+ -", "- "), constant=self.constant + number)
        if other.owner.identity != self.owner.identity:
            raise ModelError(f"{self.name} and {other.name} belong to different markets")
        if other.size != self.size:
            raise ModelError(f"{self.name} has {self.size} component(s), {other.name} {other.size}")
        name = f"{self.name} + {other.name}".replace("+ -", "- ")
        order = component_order(other.given_labels, self.given_labels, other.name)
        terms = tuple(
            term._replace(
                values=reordered(term.values, order, self.given_labels), factor=term.factor[order]
            )
            for term in other.terms
        )
        constant = np.broadcast_to(other.constant, other.size)[order]
        return Statistic(self.owner, name, self.terms + terms, self.constant + constant)

    def __mul__(self, other: Any) -> "Statistic":
        factor = self._number(other)
        inner = f"({self.name})" if " + " in self.name or " - " in self.name else self.name
        name = f"-{inner}" if np.all(factor == -1) else f"{_brief(factor)} * {inner}"
        terms = tuple(term._replace(factor=term.factor * factor) for term in self.terms)
        return Statistic(self.owner, name, terms, self.constant * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Statistic":
        return self * -1

    def __sub__(self, other: Any) -> "Statistic":
        return self.__add__(
            -other if isinstance(other, Statistic | Nonlinear) else -self._number(other)
        )

    def __rsub__(self, other: Any) -> "Statistic":
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> "Statistic":
        divisor = self._number(other)
        require(divisor != 0, divisor, f"the divisor of {self.name}", "it cannot be zero")
        return self * (1 / divisor)


@dataclass(frozen=True, eq=False, repr=False)
class Nonlinear(Comparable):
    """A statistic that is not linear in the law, and so takes bounds only."""

    nature: ClassVar[str]
    """What it is, and how to constrain it."""

    def refuse_arithmetic(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise the error for any use but a bound."""
        raise ModelError(f"{self.name} is {self.nature}")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = refuse_arithmetic
    __truediv__ = __neg__ = within = refuse_arithmetic


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Nonlinear):
    """A ratio of two expectations, such as a conditional probability.

    Its two terms, on the same points, are the numerator and the denominator.
    """

    nature = (
        "conditional, so it is not linear: it cannot be added, scaled or put in a ball. Bound it "
        "by ==, <=, >= or between"
    )

    @property
    def joint(self) -> Expectation:
        """The numerator."""
        return Expectation(self.owner, self.name, self.terms[:1])

    @property
    def condition(self) -> Expectation:
        """The denominator."""
        return Expectation(self.owner, self.name, self.terms[1:])

    def excess(self, bound: Array) -> Expectation:
        """Multiply through: the numerator, less the bound times the denominator."""
        joint, given = self.terms
        matrix = joint.values.matrix - multiply(given.values.matrix, bound[None])
        # A bound of 1 + 1e-16 on a probability is a bound of 1.
        matrix = cancelled(matrix, joint.values.matrix, _ROUNDING)
        term = joint._replace(values=joint.values.having(matrix))
        return Expectation(self.owner, self.name, (term,))

    def linear_parts(self, allowed: ConvexSet) -> Iterator[tuple[Expectation, ConvexSet]]:
        """Multiply each side of an interval through by itself."""
        equal, endless = allowed.lower == allowed.upper, np.full(self.size, np.inf)
        low, high = np.isfinite(allowed.lower), np.isfinite(allowed.upper) & ~equal
        if low.any() or not high.any():
            at_least_zero = Interval(np.where(low, 0, -endless), np.where(equal, 0, endless))
            yield self.excess(np.where(low, allowed.lower, 0)), at_least_zero
        if high.any():
            at_most_zero = Interval(-endless, np.where(high, 0, endless))
            yield self.excess(np.where(high, allowed.upper, 0)), at_most_zero


def _brief(number: Array) -> str:
    return "[...]" if number.ndim else f"{number:.6g}"
