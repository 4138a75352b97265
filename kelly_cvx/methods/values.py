"""The values V and Q at given multipliers: where they need a recursion, and if it is accurate."""

import math
from functools import partial

import numpy as np

from kelly_cvx.audit.allowance import expected_rounds
from kelly_cvx.dual.passes import Passes
from kelly_cvx.errors import ConvergenceError
from kelly_cvx.flow.flow import Flow, Mass
from kelly_cvx.flow.sweep import Sweep
from kelly_cvx.model.instance import Instance
from kelly_cvx.model.problem import CompiledProblem
from kelly_cvx.numerics.arrays import EPSILON, Array
from kelly_cvx.results.rounds import ValueFunction

_VALUES_TOL = 1e-7  # relative to the size of the rewards that the values sum


def decoupled_without_end(problem: CompiledProblem) -> Flow | None:
    """Give the rounds as one if they never end, since V may then be too large for floats."""
    market = problem.market
    return market.layouts.decoupled(problem.depends) if market.process.endless else None


def value_function(
    problem: CompiledProblem, instance: Instance, theta: Array, sweep: Sweep
) -> ValueFunction:
    """Keep a pass. If it was decoupled, the recursion runs only when V or Q is read."""
    is_decoupled = instance.flow.by_round is not instance.flow
    later = partial(_recursed, problem, instance) if is_decoupled else None
    return ValueFunction(instance, theta, sweep, recurse=later)


def _recursed(problem: CompiledProblem, decoupled: Instance, theta: Array) -> ValueFunction:
    def attempt(flow: Flow) -> tuple[Passes, bool]:
        log_p_odds = decoupled.flow.restate(decoupled.log_p_odds, flow)
        passes = Passes(problem.on(flow).narrowed(log_p_odds, flow.reachable), theta)
        return passes, passes.sweep.settled

    passes = problem.market.layouts.search(problem.depends, attempt)
    require_accurate(passes.instance, theta, passes.sweep, passes.mass)
    return ValueFunction(passes.instance, theta, passes.sweep)


def require_accurate(instance: Instance, theta: Array, sweep: Sweep, mass: Mass) -> None:
    """Refuse the values of an infinite horizon if their error, over all its rounds, is large.

    Each round adds what V lacks of a fixed point, and at least the rounding of V itself.
    """
    flow = instance.flow
    if not (math.isinf(flow.process.horizon) and flow.transitions):
        return
    largest = float(np.abs(sweep.values[0][flow.reachable[0]]).max())
    rounds = expected_rounds(instance, mass)
    error = (sweep.drift + EPSILON * largest) * rounds
    rewards = np.abs(theta) @ instance.features.measure(flow, mass)[1]
    if not error <= _VALUES_TOL * (rounds + abs(sweep.total) + rewards):
        raise ConvergenceError(
            f"the values V reach {largest:.1e}, because the process mixes or ends so slowly, and "
            f"floating point then leaves an error of {error:.1e}. Give a finite horizon, or a "
            "smaller discount"
        )
