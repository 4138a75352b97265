"""Climb the dual function of one instance, at one smoothing after another."""

from functools import partial
from typing import Generic, Protocol

import numpy as np

from kelly_cvx.ascent.collinear import Collinearity
from kelly_cvx.ascent.cost import Cost
from kelly_cvx.ascent.distance import Distance, Ruler
from kelly_cvx.ascent.domain import finite_start
from kelly_cvx.ascent.line_search import LineSearch
from kelly_cvx.ascent.newton import Newton
from kelly_cvx.ascent.objective import Evaluation, Objective, Result, Trace, dual_value
from kelly_cvx.ascent.stopping import NewtonStopping, SecantStopping, Stopping
from kelly_cvx.ascent.watch import NewtonWatch, SecantWatch, Watch
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

_MAX_DRIFT = 1e-7  # past this, the moments are no longer the gradient of the total
_MAX_RELATIVE_MISS = 1e-4  # a certificate cannot see a rare row, so this is checked apart
# A miss in this range is too small to be lack of progress, and too large to be rounding.
_SUSPECT_MISS = (1e-13, 1e-7)


class Steps(Protocol):
    """A rule for the next step."""

    def step(self, evaluation: Evaluation, distance: Distance) -> Array:
        """Propose one."""

    def learn(self, before: Evaluation, after: Evaluation) -> None:
        """See what was taken."""

    def restart(self) -> bool:
        """Tell whether another can be proposed, now that one has failed."""


class Climb(Generic[Result]):
    """Puts the parts together: a step, a line search, a stopping rule and a watch."""

    def __init__(
        self, objective: Objective[Result], instance: Instance, trace: Trace, max_steps: int | None
    ) -> None:
        self.objective, self.instance = objective, instance
        self._trace, self._max_steps = trace, max_steps
        kinked = objective.kinked(instance)
        self.cost = Cost.of(instance, kinked=kinked)
        self.first_smoothing = 1.0 if kinked else 0.0
        self.origin = finite_start(instance, partial(self.evaluate, smoothing=self.first_smoothing))
        self.distance = Ruler(instance, self.origin, resolves_rare_rows=self.cost.dense)
        self._broad_law = self.origin.law

    def evaluate(self, theta: Array, smoothing: float) -> Evaluation:
        """Evaluate the objective."""
        return self.objective.evaluate(self.instance, theta, smoothing)

    def best(self, *starts: Evaluation) -> Evaluation:
        """Pick the highest of some evaluations."""
        return max(starts, key=partial(dual_value, self.instance))

    def run(self, here: Evaluation, smoothing: float, aim: float) -> Evaluation:
        """Climb until the miss is within ``aim``, or stops falling."""
        if not len(here.theta):
            return here
        instance, cost = self.instance, self.cost
        first = smoothing == self.first_smoothing
        converged = False
        if not cost.dense or not (cost.cheap or smoothing):
            from kelly_cvx.ascent.secant import Secant  # loads SciPy's solvers, which takes a while

            stopping: Stopping = SecantStopping(aim, self._max_steps, trial=cost.dense)
            watch = (SecantWatch if first else Watch)(instance)
            here, distance = self._ascend(
                here, smoothing, Secant(instance.knowledge), stopping, watch
            )
            converged = stopping.converged
        if cost.dense and not converged:
            newton = Newton(instance.knowledge, _unit(smoothing), bounded=not first)
            stopping = NewtonStopping(aim, self._max_steps, _unit(smoothing))
            watch = (NewtonWatch if first else Watch)(instance)
            here, distance = self._ascend(here, smoothing, newton, stopping, watch)
            if first:
                self._broad_law = here.law
            if newton.flat and _SUSPECT_MISS[0] <= distance.relative < _SUSPECT_MISS[1]:
                self.collinearity(here).refuse_hidden(distance.miss)
        return here

    def require_matched(self, here: Evaluation) -> None:
        """Refuse a miss that is large for its own row, even if that row is too rare to matter."""
        if (relative := self.distance(here).relative) > _MAX_RELATIVE_MISS:
            raise ConvergenceError(
                f"the fit of the multipliers stopped with a constraint missed by {relative:.1e} of "
                "its own size. The targets may be almost infeasible: widen equalities with between"
            )

    def _ascend(
        self, here: Evaluation, smoothing: float, steps: Steps, stopping: Stopping, watch: Watch
    ) -> tuple[Evaluation, Distance]:
        evaluate = partial(self.evaluate, smoothing=smoothing)
        search = LineSearch(self.instance, evaluate, _unit(smoothing))
        while True:
            distance = self.distance(here)
            self._trace.record(self.instance, here, distance.residual)
            if here.drift > _MAX_DRIFT:
                raise ConvergenceError(
                    "the values do not settle: the process mixes or ends too slowly for floating "
                    "point. Give a finite horizon, or a smaller discount"
                )
            step = steps.step(here, distance)
            if stopping(here.theta, distance, float(np.abs(step).max())):
                break
            watch.see(here.theta, step, stopping)
            if (after := search(here, step)) is not None:
                steps.learn(here, after)
                here = after
            elif not steps.restart():
                break
        return here, distance

    def collinearity(self, here: Evaluation) -> Collinearity:
        """Examine the rows that bind at an evaluation."""
        distance = self.distance(here)
        binding = (here.theta != 0) | (distance.miss != 0)
        linear = binding.copy()
        linear[list(self.instance.features.yardsticks)] = False  # a deviation repeats no feature
        binding = linear if linear.any() else binding
        return Collinearity(self.instance, self._broad_law, binding, distance.size)


def _unit(smoothing: float) -> float:
    """Give the change in θ over which the law changes: Q is divided by the smoothing at a kink."""
    return smoothing or 1.0
