"""Find multipliers at which the dual function is finite.

It is finite everywhere, except over episodes: there a law that never ends may earn something each
round. Such a law is a cutting plane, and the relaxation method steps to beyond it.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from kelly_cvx.ascent.objective import Evaluation
from kelly_cvx.errors import ModelError
from kelly_cvx.model.instance import Instance
from kelly_cvx.numerics.arrays import Array

E = TypeVar("E", bound=Evaluation)

_MAX_STEPS = 200
_FIRST_MARGIN = 1.0  # nats a round by which a step aims past the plane. It shrinks as 1 / steps
_NO_SLOPE = 1e-8  # features that a loop moves by less than this each round cannot make it cost


def finite_start(instance: Instance, evaluate: Callable[[Array], E]) -> E:
    """Evaluate at zero, or else at the first finite point that can be found from there."""
    knowledge, theta = instance.knowledge, np.zeros(instance.knowledge.size)
    for count in range(1, _MAX_STEPS):
        here = evaluate(theta)
        if math.isfinite(here.total):
            return here
        rounds = instance.flow.forward(here.law).nodes[0].sum()
        downhill = -here.moments / rounds
        downhill = np.where(theta != 0, downhill, knowledge.admissible(downhill))
        if np.abs(downhill).max(initial=0) < _NO_SLOPE:
            break
        excess = here.drift + _FIRST_MARGIN / count
        theta = knowledge.admissible(theta + excess * downhill / (downhill @ downhill))
    raise no_value("no multipliers or weights make every loop")


def no_value(cause: str) -> ModelError:
    """Give the error for episodes whose value is infinite."""
    return ModelError(
        f"these episodes have no finite value: {cause} cost more than the entropy that it "
        "earns, so it pays never to end. Put a cost on each step, or give a discount or a finite "
        "horizon. (Episodes of more than 1e10 rounds cannot be told from endless ones.)"
    )
