"""What the optimiser asks of a method, and what it records."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from kelly_cvx.audit.certificate import Audited
from kelly_cvx.flow.layers import Field
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.progress import Progress

Result = TypeVar("Result", bound=Audited, covariant=True)


class Evaluation(Protocol):
    """The adversary's best reply to some multipliers."""

    theta: Array
    law: Field
    total: float
    """E[V] at the start."""
    drift: float
    """How far V is from a fixed point, where a layer stands for many rounds."""
    moments: Array
    """The gradient of ``total``."""
    magnitudes: Array

    def curvature(self, directions: Array) -> Array:
        """Give DᵀHD, where H is the Hessian of ``total``."""

    def sketch(self, rows: Array) -> Array | None:
        """Approximate the Hessian over some rows, if that can be done in a few passes' time."""


class Objective(Protocol[Result]):
    """A way to evaluate the dual function."""

    def kinked(self, instance: Instance) -> bool:
        """Tell whether the function has kinks, and so must be approached through smoothing."""

    def evaluate(self, instance: Instance, theta: Array, smoothing: float) -> Evaluation:
        """Find the adversary's best reply."""

    def conclude(self, instance: Instance, theta: Array, last: Evaluation, law: Field) -> Result:
        """Have the audit judge these multipliers, unsmoothed, and a law at or near the last one."""


def dual_value(instance: Instance, evaluation: Evaluation) -> float:
    """Give the dual function."""
    return instance.knowledge.support(evaluation.theta) - evaluation.total


class Iterate(NamedTuple):
    """One step of the fit: multipliers (one a component), dual function and residual."""

    theta: Array
    value: float
    residual: float


class Trace:
    """The steps so far, which a progress bar follows."""

    def __init__(self, progress: Progress) -> None:
        self.iterates: list[Iterate] = []
        self._progress = progress

    def record(self, instance: Instance, evaluation: Evaluation, residual: float) -> None:
        """Keep a step, with its multipliers in the user's units."""
        theta = evaluation.theta / instance.features.scale
        self.iterates.append(Iterate(theta, dual_value(instance, evaluation), residual))
        self._progress.advance(remark=f"residual {residual:.0e}")


@dataclass(frozen=True, eq=False)
class Fit(Generic[Result]):
    """A certified result, and how it was reached."""

    result: Result
    trace: tuple[Iterate, ...] = ()
