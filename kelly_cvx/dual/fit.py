"""Fit the multipliers on the smallest flow that is exact for the answer."""

from collections.abc import Callable

import numpy as np

from kelly_cvx.ascent.game import Answer
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.model.base import Array
from kelly_cvx.model.chain import SETTLED
from kelly_cvx.model.flow import Field, Flow, Sweep
from kelly_cvx.model.problem import Instance, Problem
from kelly_cvx.model.values import Needs


def on_settled_flow(
    problem: Problem,
    attempt: Callable[[Instance, Array | None], Answer],
    needs: Needs | None = None,
    patience: float = np.inf,
) -> Answer:
    """Attempt ever deeper folds, each from the last multipliers, until one stands for all rounds.

    After ``patience`` folds have failed, only the exact flow is tried.
    """
    start, least_depth = None, 0.0
    for flow in problem.market._layouts(problem._needs | (needs or Needs())):
        if (flow.middle or np.inf) < least_depth or not flow.settled(flow.implied):
            continue
        try:
            answer = attempt(Instance.on(problem, flow), start)
        except ConvergenceError:
            if flow.middle is None:
                raise
        else:
            if is_exact(answer.instance.flow, answer.sweep, answer.law):
                break
            start = answer.theta
        patience -= 1
        least_depth = 2 * flow.needs.depth if patience > 0 else np.inf
    return answer


def is_exact(flow: Flow, sweep: Sweep, law: Field) -> bool:
    """Tell whether both the values and the mass have settled where the flow is folded."""
    if flow.middle is None:
        return True
    size = 1 + np.ptp(sweep.values[flow.middle][flow.reachable[flow.middle]])
    return sweep.drift <= SETTLED * size and flow.settled(law)
