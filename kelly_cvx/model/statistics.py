"""Statistics: linear functions of the unknown law, and conditional probabilities."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from kelly_cvx.errors import ModelError
from kelly_cvx.model import layouts
from kelly_cvx.model.axes import VOCABULARY, Labels
from kelly_cvx.model.base import Array, Quantity, require, whole_number
from kelly_cvx.model.constraints import Constraint
from kelly_cvx.model.labelled import arrange, by_label, floats
from kelly_cvx.model.quantity import FEATURE, parameters
from kelly_cvx.model.table import Table
from kelly_cvx.model.values import Needs, Values, align, dense, multiply

if TYPE_CHECKING:
    from kelly_cvx.model.market import Market


class Term(NamedTuple):
    """``factor * values``, summed with discount weights over all rounds, or in round ``at``."""

    values: Values
    at: int | None
    factor: Array


@dataclass(frozen=True, eq=False, repr=False)
class Comparable:
    """What statistics and conditional probabilities share: they make constraints."""

    market: "Market"
    name: str
    terms: tuple[Term, ...]

    # These make NumPy and pandas hand `array <= statistic` to the methods below.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    @property
    def size(self) -> int:
        """The number of components."""
        return self.terms[0].values.width

    @property
    def components(self) -> tuple[Any, ...]:
        """The labels of the components, in order: those that the feature gave, or 0, 1, 2, ..."""
        return self._labels.names

    @property
    def _named(self) -> Labels | None:
        return next((t.values.components for t in self.terms if t.values.components), None)

    @property
    def _labels(self) -> Labels:
        return self._named or Labels(self.size, f"components of {self.name}")

    @property
    def _is_vector(self) -> bool:
        return any(term.values.last for term in self.terms)

    @property
    def _needs(self) -> Needs:
        needs = Needs()
        for values, at, _ in self.terms:
            if at is None:
                needs |= values.needs
            else:
                nearest_end = min(at, int(self.market.horizon) - 1 - at)
                needs |= replace(values.needs, timed=False, depth=nearest_end + 16)
        return needs

    def between(self, lower: Any, upper: Any) -> Constraint:
        """Bound each component on both sides."""
        return Constraint.read(self, lower, upper)

    def _compare(self, other: Any, *, low: bool, high: bool) -> Constraint:
        if isinstance(other, Comparable):
            return (self - other)._compare(0, low=low, high=high)  # type: ignore[operator, no-any-return]
        return self.between(other if low else -np.inf, other if high else np.inf)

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
        return f"Statistic: {self.name}" + f", {self.size} components" * self._is_vector


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(Comparable):
    """An expectation under the unknown law: a number, or a vector of them.

    Statistics of one market add, subtract and scale by numbers. Compare one with a bound, or use
    :meth:`between` or :meth:`within`, to make a constraint.
    """

    constant: Array | float = 0.0

    def within(self, centre: Any, radius: float) -> Constraint:
        """Keep the components inside a Euclidean ball."""
        return Constraint.read(self, centre, centre, radius)

    def _number(self, value: Any) -> Array:
        argument = f"a number combined with {self.name}"
        if isinstance(value, Comparable):
            raise ModelError(f"{self.name} times or over {value.name} is not linear")
        array = by_label(value, [self._labels], argument)
        if array.shape not in ((), (self.size,)):
            raise ModelError(f"{argument} has shape {array.shape}, not {(self.size,)}")
        require(np.isfinite(array), array, argument, "it must be finite")
        return array

    def __add__(self, other: Any) -> "Statistic":
        if isinstance(other, Conditional):
            other._not_linear()
        if not isinstance(other, Statistic):
            number = self._number(other)
            name = f"{self.name} + {_brief(number)}" if number.any() else self.name
            return Statistic(
                self.market, name.replace("+ -", "- "), self.terms, self.constant + number
            )
        if other.market._identity != self.market._identity:
            raise ModelError(f"{self.name} and {other.name} belong to different markets")
        if other.size != self.size:
            raise ModelError(f"{self.name} has {self.size} component(s), {other.name} {other.size}")
        name = f"{self.name} + {other.name}".replace("+ -", "- ")
        order = _component_order(other._named, self._named, other.name)
        terms = tuple(
            Term(_reordered(values, order, self._named), at, factor[order])
            for values, at, factor in other.terms
        )
        constant = np.broadcast_to(other.constant, other.size)[order]
        return Statistic(self.market, name, self.terms + terms, self.constant + constant)

    def __mul__(self, other: Any) -> "Statistic":
        factor = self._number(other)
        inner = f"({self.name})" if " + " in self.name or " - " in self.name else self.name
        name = f"-{inner}" if np.all(factor == -1) else f"{_brief(factor)} * {inner}"
        terms = tuple(term._replace(factor=term.factor * factor) for term in self.terms)
        return Statistic(self.market, name, terms, self.constant * factor)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Statistic":
        return self * -1

    def __sub__(self, other: Any) -> "Statistic":
        return self.__add__(
            -other if isinstance(other, Statistic | Conditional) else -self._number(other)
        )

    def __rsub__(self, other: Any) -> "Statistic":
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> "Statistic":
        divisor = self._number(other)
        require(divisor != 0, divisor, f"the divisor of {self.name}", "it cannot be zero")
        return self * (1 / divisor)


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Comparable):
    """A ratio of two expectations, such as a conditional probability. It takes bounds only.

    Its two terms, on the same rows, are the numerator and the denominator.
    """

    def _part(self, which: int) -> Statistic:
        return Statistic(self.market, self.name, (self.terms[which],))

    def _excess(self, bound: Array) -> Statistic:
        """Multiply through: the numerator, less the bound times the denominator."""
        joint, given = self.terms
        matrix = joint.values.matrix - multiply(given.values.matrix, bound[None])
        # A bound of 1 + 1e-16 on a probability is a bound of 1.
        matrix = multiply(matrix, abs(matrix) > 4e-15 * abs(joint.values.matrix))
        return Statistic(
            self.market, self.name, (joint._replace(values=joint.values.having(matrix)),)
        )

    def _not_linear(self, *arguments: Any) -> NoReturn:
        raise ModelError(
            f"{self.name} is conditional, so it is not linear: it cannot be added, scaled or put "
            "in a ball. Bound it by ==, <=, >= or between"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _not_linear
    __truediv__ = __neg__ = within = _not_linear


def pooled(market: "Market", kind: str, feature: Quantity, name: str | None) -> Statistic:
    """Build ``total`` or ``mean``."""
    if kind == "total" and market._average:
        raise ModelError(
            "an undiscounted total over an infinite horizon has no value: use mean, or a discount"
        )
    term = _term(market, _feature(market, feature, "feature", None), None, kind == "mean")
    return Statistic(market, _name(name, f"{kind}({_called(feature)})"), (term,))


def single(market: "Market", feature: Quantity, at: int, name: str | None) -> Statistic:
    """Build ``expect``."""
    at = _round(market, at)
    term = _term(market, _feature(market, feature, "feature", at), at)
    return Statistic(market, _name(name, f"expect({_called(feature)}, at={at})"), (term,))


def probability(
    market: "Market", event: Quantity, given: Quantity, at: int | None, name: str | None
) -> Statistic | Conditional:
    """Build ``prob``."""
    at = None if at is None else _round(market, at)
    condition = "" if given is None else f" | {_called(given)}"
    name = _name(name, f"prob({_called(event)}{condition}{'' if at is None else f', at={at}'})")
    happens = _event(market, event, "event", at)
    if given is None:
        return Statistic(market, name, (_term(market, happens, at),))
    holds = _event(market, given, "given", at)
    if not holds.matrix.sum():
        raise ModelError(
            f"given is false in every case, so {name} has no meaning: check its labels"
        )
    happens, holds = align(happens, holds)
    if 1 != happens.width != holds.width != 1:
        raise ModelError(f"event has {happens.width} components, but given has {holds.width}")
    if holds.width == happens.width:
        order = _component_order(holds.components, happens.components, "given")
        holds = _reordered(holds, order, happens.components)
    if holds.width < happens.width:
        holds = happens.having(np.repeat(dense(holds.matrix), happens.width, axis=1))
    return ratio(market, name, holds.having(multiply(holds.matrix, happens.matrix)), holds, at)


def ratio(
    market: "Market", name: str, joint: Values, given: Values, at: int | None = None
) -> Conditional:
    """Build the ratio of the means of two quantities on the same rows."""
    return Conditional(market, name, (_term(market, joint, at), _term(market, given, at)))


def linear(market: "Market", coefficients: Any, name: str | None) -> Statistic:
    """Build ``linear``, as the expectation of coefficient / P(y^T‖x^{T-1}) in the last round."""
    tree = layouts.tree(market)
    level, array = tree.levels[-1], floats(coefficients, "coefficients")
    if array.shape[: len(level.shape)] != level.shape or array.ndim > len(level.shape) + 1:
        raise ModelError(
            f"coefficients has shape {array.shape}, where the axes y0 x0 y1 x1 ... need "
            f"{level.shape}"
        )
    require(np.isfinite(array), array, "coefficients", "it must be finite")
    occurs = np.zeros(array.shape, dtype=bool)
    possible = np.isfinite(tree.log_q[-1]).T
    occurs[tuple(level.paths)] = possible if array.ndim == len(level.shape) else possible[..., None]
    require(occurs | (array == 0), array, "coefficients", "that path cannot occur, so it must be 0")
    cells = array[tuple(level.paths)].reshape(len(level), level.shape[1], -1).transpose(1, 0, 2)
    last = "k" if array.ndim > len(level.shape) else None
    values = Values.on_levels([cells / level.weight[:, None]], [level], last)
    return Statistic(market, _name(name, "linear(...)"), (_term(market, values, level.t),))


def _component_order(given: Labels | None, wanted: Labels | None, argument: str) -> Array | slice:
    """Match one vector's components with another's: by label if both have some."""
    if given is None or wanted is None:
        return slice(None)
    return arrange(np.arange(len(given)), 0, list(given.names), wanted, argument)


def _reordered(values: Values, order: Array | slice, names: Labels | None) -> Values:
    return replace(values, matrix=values.matrix[:, order], components=names or values.components)


def _term(market: "Market", values: Values, at: int | None, per_round: bool = True) -> Term:
    weight = market._weight if at is None else market.discount**at
    if weight < 1e-100:
        raise ModelError(f"at={at} is so heavily discounted that it has no weight ({weight:.3g})")
    return Term(values, at, np.full(values.width, 1 / weight if per_round else 1.0))


def _feature(market: "Market", quantity: Quantity, argument: str, at: int | None) -> Values:
    values = market._read(quantity, argument, FEATURE, at)
    values.require(np.isfinite, market._axes, argument, "it must be a finite number")
    return values


def _event(market: "Market", quantity: Quantity, argument: str, at: int | None) -> Values:
    if isinstance(quantity, str):
        raise ModelError(
            f"{argument} is a bare label: write lambda x: x == {quantity!r}, or y for x"
        )
    if isinstance(quantity, int) and not isinstance(quantity, bool):
        raise ModelError(f"{argument} is the number {quantity}: write lambda x: x == {quantity}")
    values = _feature(market, quantity, argument, at)
    rule = "an event is true or false; use mean for other values"
    values.require(lambda v: (v == 0) | (v == 1), market._axes, argument, rule)
    return values


def _round(market: "Market", at: Any) -> int:
    if math.isinf(market.horizon):
        raise ModelError(
            "a statistic of one round needs a finite horizon: use mean or a pooled prob"
        )
    return whole_number(at, "at", -market.horizon, market.horizon - 1) % int(market.horizon)


def _name(given: str | None, default: str) -> str:
    return default if given is None else str(given)


def _called(quantity: Quantity) -> str:
    """Name a quantity: a function by its own name, and the rest by what they depend on."""
    if isinstance(quantity, Table):
        return f"table[{' '.join(quantity.axes)}]"
    if not callable(quantity):
        return "values"
    name = getattr(quantity, "__name__", "")
    return (
        name
        if name.isidentifier()
        else f"f({', '.join(parameters(quantity, 'a function', VOCABULARY))})"
    )


def _brief(number: Array) -> str:
    return "[...]" if number.ndim else f"{number:.6g}"
