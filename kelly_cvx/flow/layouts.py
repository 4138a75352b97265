"""Choose the flow that serves a computation, within the stated sizes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from kelly_cvx.errors import ModelError, TooLargeError
from kelly_cvx.flow.branches import Branches
from kelly_cvx.flow.chain import Chain
from kelly_cvx.flow.cycle import Cycle
from kelly_cvx.flow.decoupled import MAX_FOLDED_SIGNALS, Decoupled
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.fold import NO_WEIGHT, Fold
from kelly_cvx.flow.process import Process
from kelly_cvx.flow.tree import Tree
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.values import Dependence
from kelly_cvx.numerics.matrices import pattern

T = TypeVar("T")

MAX_HISTORY_CELLS = 1_500_000
MAX_HISTORY_ROUNDS = 500
MAX_CELLS = 100_000_000
MAX_ROUNDS = 250_000
DEPTHS = (16, 24, 36, 54, 81, 122, 244, 488, 976, 1952, 3904)
"""The folds that are tried. Most processes mix within the shallow ones, so those lie close."""
_MAX_FOLD_CELLS = 40_000_000
_MAX_CYCLE_NODES = 40  # past this its linear program is slow


class Layouts:
    """The flows of one process. Each is built once."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._built: dict[Dependence, Chain] = {}
        self._decoupled: dict[tuple[Chain, bool], Decoupled] = {}

    def smallest(self, depends: Dependence) -> Flow:
        """Give the smallest flow that can hold quantities with this dependence."""
        if depends.period > 1 and (cycle := self.cycle(depends)):
            return cycle
        depths = self._depths(depends)
        return self._fold(depends, depths[0]) if depths else self.exact(depends)

    def has_every_round(self, depends: Dependence) -> bool:
        """Tell whether every flow that can serve this dependence has a layer for each round."""
        return self._process.horizon <= MAX_ROUNDS and not self._depths(depends)

    def decoupled(self, depends: Dependence) -> Flow | None:
        """Give all the rounds as one, if no outcome changes what follows it."""
        process, depends = self._process, depends | self._process.depends
        if depends.history or depends.previous or process.bounds or depends.period > 1:
            return None
        if process.horizon == 1 or not process.signals_ignore_outcomes:
            return None
        rounds = self.smallest(depends)
        assert isinstance(rounds, Chain)
        if isinstance(rounds, Fold) and rounds.sizes[0] > MAX_FOLDED_SIGNALS:
            return None
        key = rounds, not (depends.timed or depends.depth)
        if key not in self._decoupled:
            self._decoupled[key] = Decoupled(*key)
        return self._decoupled[key]

    def cycle(self, depends: Dependence) -> Flow | None:
        """Give the flow that repeats a period, if each outcome fixes the signal that follows it."""
        process, depends = self._process, depends | self._process.depends
        if depends.history or depends.timed or process.bounds or process.discount < 1:
            return None
        nodes = self._cells_a_round(depends) // len(process.axes.outcomes)
        depth = max(depends.depth, DEPTHS[0], 2 * nodes)  # time to reach any cycle, in any phase
        if (
            nodes > _MAX_CYCLE_NODES
            or not 4 * (depth + depends.period) < process.horizon < math.inf
        ):
            return None
        if not np.isin(process.markov_dynamics.array, (0, 1)).all():
            return None
        return self._chain(replace(depends, depth=depth))

    def search(
        self,
        depends: Dependence,
        attempt: Callable[[Flow], tuple[T, bool] | None],
        patience: float = math.inf,
    ) -> T:
        """Attempt ever deeper folds, and then the exact flow, until one stands for all the rounds.

        ``attempt`` gives a result and whether it has settled, or None to pass over a fold that is
        plainly too shallow. After ``patience`` results that have not, no fold that needs mixing is
        tried.
        """
        depths = self._depths(depends)
        while depths:
            depth = depths.pop(0)
            if (found := attempt(self._fold(depends, depth))) is None:
                continue
            if found[1]:
                return found[0]
            depths = [deeper for deeper in depths if deeper >= 2 * depth] or depths[-1:]
            patience -= 1
            if patience <= 0:  # a fold whose middle is discounted to nothing needs no mixing
                depths = [deep for deep in depths if self._process.discount**deep < NO_WEIGHT][:1]
        found = attempt(self.exact(depends))
        assert found is not None
        return found[0]

    def exact(self, depends: Dependence) -> Flow:
        """Give the flow that is not folded."""
        process, depends = self._process, depends | self._process.depends
        if depends.history:
            return self.tree
        if math.isinf(process.horizon):
            return self._chain(Dependence(previous=depends.previous))
        cells = self.markov_cells(depends)
        if process.horizon > MAX_ROUNDS or cells > MAX_CELLS:
            cause = (
                "something depends on the round"
                if depends.timed or depends.period > 1 or depends.depth > DEPTHS[-1]
                else "the process does not settle: it is periodic, multichain, slow to mix or "
                "too wide"
            )
            raise TooLargeError(
                f"every round needs its own pass, because {cause}. That is {process.horizon:,} "
                f"rounds and {cells:,} cells; the limits are {MAX_ROUNDS:,} and {MAX_CELLS:,}. "
                "Shorten the horizon, or give horizon=math.inf"
            )
        return self._chain(Dependence(timed=True, previous=depends.previous))

    @cached_property
    def tree(self) -> Tree:
        """The flow over histories."""
        self.require_small_tree(MAX_HISTORY_CELLS)
        return Tree(self._process)

    def require_small_tree(self, limit: int, advice: str | None = None) -> None:
        """Refuse a tree with more cells than the limit, before any of it is built."""
        require_small_tree(self._process.axes, partial(self._tree_cells, limit), limit, advice)

    def markov_cells(self, depends: Dependence) -> int:
        """Count the cells of the exact Markov flow without building it."""
        horizon = self._process.horizon
        return self._cells_a_round(depends) * (1 if math.isinf(horizon) else int(horizon))

    def _depths(self, depends: Dependence) -> list[int]:
        horizon, depends = self._process.horizon, depends | self._process.depends
        if depends.history or depends.timed or depends.period > 1 or math.isinf(horizon):
            return []
        # A fold that does not halve the layers is not worth the risk of its not settling.
        deepest = min((horizon - 1) / 4, _MAX_FOLD_CELLS / (2 * self._cells_a_round(depends)))
        return [depth for depth in DEPTHS if depends.depth <= depth <= deepest]

    def _fold(self, depends: Dependence, depth: int) -> Flow:
        previous = depends.previous or self._process.depends.previous
        return self._chain(Dependence(previous=previous, depth=depth))

    def _chain(self, depends: Dependence) -> Chain:
        if depends not in self._built:
            process, previous = self._process, depends.previous
            if depends.period > 1:
                self._built[depends] = Cycle(process, previous, depends.depth, depends.period)
            elif depends.depth:
                self._built[depends] = Fold(process, previous, depends.depth)
            elif depends.timed:
                self._built[depends] = Chain(process, previous, int(process.horizon))
            elif process.episodic:
                from kelly_cvx.flow.episodes import Episodes  # loads SciPy's solvers

                self._built[depends] = Episodes(process)
            else:
                from kelly_cvx.flow.loop import Loop  # loads SciPy's solvers

                self._built[depends] = Loop(process, previous)
        return self._built[depends]

    def _cells_a_round(self, depends: Dependence) -> int:
        outcomes, signals = len(self._process.axes.outcomes), len(self._process.axes.signals)
        return signals * outcomes * (outcomes if depends.previous else 1)

    def _tree_cells(self, enough: int) -> float:
        """Count the tree's cells by counting the histories in each state, up to ``enough``."""
        process = self._process
        outcomes = len(process.axes.outcomes)
        if isinstance(process.dynamics, Branches):
            return outcomes * sum(map(len, process.dynamics.levels))
        chain = Chain(process, process.depends.previous, int(process.horizon))
        histories = (chain.initial > 0).astype(float)
        cells = outcomes * histories.sum()
        for transition, log_p_odds in zip(chain.transitions, chain.log_p_odds):
            if cells > enough:
                break
            leaving = (np.isfinite(log_p_odds) * histories).ravel()
            histories = pattern(transition.matrix).T @ np.bincount(
                transition.points.ravel(), leaving
            )
            cells += outcomes * histories.sum()
        return float(cells)


def require_small_tree(
    axes: Axes, count_cells: Callable[[], float], limit: int, advice: str | None = None
) -> None:
    """Refuse a tree of too many rounds, and then one of too many cells."""
    if math.isinf(axes.horizon) and advice is None:
        raise ModelError("nothing may read ys, xs or xs_prev when the horizon is infinite")
    if axes.horizon > MAX_HISTORY_ROUNDS or count_cells() > limit:
        advice = advice or (
            "Write the problem with t, x_prev, y and x alone, carrying what must be remembered "
            "in the signal, and use method='dual'"
        )
        raise TooLargeError(
            f"the tables over all histories of {axes.horizon:,} rounds are past the limit of "
            f"{limit:,} cells and {MAX_HISTORY_ROUNDS} rounds. {advice}"
        )
