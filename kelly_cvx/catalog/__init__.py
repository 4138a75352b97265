"""Problems to test a solver on: some with known answers, and any number of random ones."""

from collections.abc import Iterator

from kelly_cvx.catalog.generator import random
from kelly_cvx.catalog.known import Entry, get, names
from kelly_cvx.model.problem import Problem

__all__ = ["Entry", "get", "names", "problems", "random"]


def problems(count: int = 20) -> Iterator[tuple[str, Problem]]:
    """Yield the name and problem of every known answer, and then of ``count`` random problems.

    Examples
    --------
    >>> [name for name, problem in kc.catalog.problems(2)][-3:]
    ['place_bets_ball', 'random(0)', 'random(1)']
    """
    yield from ((name, get(name).problem) for name in names())
    yield from ((f"random({seed})", random(seed)) for seed in range(count))
