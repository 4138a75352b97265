"""A proof, as users receive it."""

import os
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from kelly_cvx.display import Printable, Summary
from kelly_cvx.errors import ModelError
from kelly_cvx.immutable import Immutable
from kelly_cvx.inputs.values import at
from kelly_cvx.model.problem import Problem
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.proof.stakes import payouts
from kelly_cvx.proof.tabulate import Tabulated
from kelly_cvx.proof.verify import Tree
from kelly_cvx.results.bet import Bet
from kelly_cvx.results.lookup import NodeTable


class Proof(Immutable, Printable):
    """Exact bounds on the best guaranteed growth, made by :func:`prove`.

    Attributes
    ----------
    problem : Problem
    lower : fractions.Fraction
        The proof's stakes grow at least this much, in nats, under every law that meets the
        constraints.
    upper : fractions.Fraction
        No stakes can guarantee more.
    digits : int
        The decimal places to which both bounds round alike, up to those that were asked for. The
        printed proof shows just these.
    """

    problem: Problem
    lower: Fraction
    upper: Fraction
    digits: int
    _stakes: "_ExactStakes"
    _content: bytes

    def __init__(
        self,
        problem: Problem,
        lower: Fraction,
        upper: Fraction,
        digits: int,
        table: Tabulated,
        stakes: Tree,
        content: bytes,
    ) -> None:
        while round(lower, digits) != round(upper, digits):
            digits -= 1
        self._set(problem=problem, lower=lower, upper=upper, digits=digits)
        self._set(_stakes=_ExactStakes(problem, table, stakes), _content=content)

    def bet(
        self,
        t: int | None = None,
        y: Any = None,
        x_prev: Any = None,
        *,
        ys: Sequence[Any] | None = None,
        xs_prev: Sequence[Any] | None = None,
    ) -> Bet:
        """Look up the stakes that earn ``lower``, as fractions. See :meth:`Strategy.bet`."""
        return self._stakes.bet(t, y, x_prev, ys, xs_prev)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof as a JSON file, which ``kelly-cvx verify`` or ``verify.py`` checks."""
        Path(path).write_bytes(self._content)

    def _summary(self) -> Summary:
        places, nodes = max(self.digits, 0), self._stakes.table.problem["nodes"]
        whole, decimals = divmod(int(abs(round(self.lower, self.digits)) * 10**places), 10**places)
        sign = "-" * (round(self.lower, self.digits) < 0)
        growth = f"{sign}{whole}" + f".{decimals:0{places}}" * bool(places)
        cells = sum(map(len, nodes.values()))
        facts = [
            ("growth", f"{growth} nats"),
            ("digits", f"{places} decimal places are proved"),
            ("size", f"{len(nodes):,} node{'s' * (len(nodes) > 1)}, {cells:,} cells"),
        ]
        return Summary("Proof", facts)


class _ExactStakes(NodeTable):
    """The stakes of a proof, found by the same arguments as those of a strategy."""

    def __init__(self, problem: Problem, table: Tabulated, stakes: Tree) -> None:
        names = {tuple(place.values()): node for node, place in table.places.items()}
        flow = problem.compiled.market.layouts.exact(problem.compiled.depends)
        self._set(market=problem.market, table=table, _flow=flow, _stakes=stakes, _names=names)

    table: Tabulated
    _stakes: Tree
    _names: dict[tuple[Any, ...], str]

    def bet(self, *where: Any) -> Bet:
        layer, position = self._find(*where)
        node, market = self._name(layer, position), self.market.compiled
        stakes = self._stakes[node]
        paid = payouts(self.table.problem["nodes"][node], stakes)
        by_outcome = [paid.get(x, Fraction(0)) for x in self.table.outcomes]
        amounts = np.array(list(stakes.values()), dtype=object)
        binding = market.offer.binding(amounts.astype(float)[:, None])
        cash = 1 - sum(stakes.values())
        book = market.book(self._flow)[layer].at(np.array([position]))
        exact = np.array(by_outcome, dtype=object)
        return Bet(amounts, cash, exact, self.market.assets, binding, (market.offer, book))

    def _name(self, layer: int, node: int) -> str:
        place = self._flow.describe(layer, node)
        if (name := self._names.get(tuple(place.values()))) is None:
            raise ModelError(f"the proof has no bet{at(place)}, which cannot occur")
        return name

    def _numbers(self, layer: int) -> Array:
        nodes = (self._name(layer, node) for node in range(self._flow.sizes[layer]))
        return np.array([list(self._stakes[node].values()) for node in nodes], dtype=float).T
