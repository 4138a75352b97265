"""The dual as an objective for the optimiser, and its two ways to be maximised."""

from collections.abc import Callable
from functools import partial

from kelly_cvx.ascent.boundary import on_narrowest_face
from kelly_cvx.ascent.domain import finite_start
from kelly_cvx.ascent.objective import Evaluation, Fit, Trace
from kelly_cvx.dual.algorithm_1 import algorithm_1
from kelly_cvx.dual.passes import Passes
from kelly_cvx.dual.schedule import GivenSchedule, Monitor, Schedule
from kelly_cvx.errors import ModelError
from kelly_cvx.flow.layers import Field, marking_repeats
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.results.answer import Answer


class Betting:
    """The game of the bettor against the adversary."""

    def kinked(self, instance: Instance) -> bool:
        """Tell whether the backup has kinks."""
        return instance.kinked

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Passes:
        """Run both passes."""
        return Passes(instance, theta, smoothing)

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Answer:
        """Audit the unsmoothed bets at ``theta`` against a law and the last prices."""
        assert isinstance(last, Passes)
        exact = Passes(instance, theta) if instance.kinked else last
        log_prices = marking_repeats([reply.log_prices for reply in last.replies])
        return Answer.audit(instance, theta, exact.sweep, exact.bets(), law, log_prices)


def by_gradient(
    instance: Instance,
    tol: float,
    learning_rate: float | Callable[[int], float] | None,
    max_steps: int | None,
) -> Fit[Answer]:
    """Run Algorithm 1, again on any face that it runs into, and certify its answer."""
    if instance.kinked:
        raise ModelError(
            "method='gradient' is the paper's algorithm, which stakes everything at odds, under "
            "known dynamics. For a margin with cash, a payoff matrix, limits, uncertain signals "
            "or a transport, use method='dual'"
        )

    def attempt(face: Instance, trace: Trace) -> Fit[Answer]:
        schedule = Schedule(face) if learning_rate is None else GivenSchedule(face, learning_rate)
        monitor = Monitor(face, trace, tol, max_steps)
        last = algorithm_1(face, finite_start(face, partial(Passes, face)), schedule, monitor)
        answer = Betting().conclude(face, last.theta, last, last.law)
        steps = len(trace.iterates) - 1
        advice = f"Algorithm 1 took {steps:,} steps: raise max_steps, or use method='dual'"
        answer.require(tol, advice, monitor.relative_error)
        return Fit(answer, tuple(trace.iterates))

    return on_narrowest_face(instance, attempt, "gradient")
