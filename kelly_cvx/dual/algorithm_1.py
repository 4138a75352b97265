"""Algorithm 1: fit the multipliers by gradient steps.

    repeat:  find P_θ by Theorem 5, and E[Σ f] under it
             θ ← θ - λ_t (E[Σ f] - C)

That is ascent on the dual function, whose gradient is C - E[Σ f]. The paper's loop never advances
t and stops only on equality, so here it has a counter and a tolerance.

Where C may be anywhere in a set (the paper's footnote 2), each step takes the allowed C nearest to
E[Σ f] - θ/λ. This is the proximal gradient method. For an equality it is the target itself.

``method="gradient"`` runs this. The default climbs the same function faster: see ``ascent/``.
"""

from kelly_cvx.dual.passes import Passes
from kelly_cvx.dual.schedule import Monitor, Schedule
from kelly_cvx.model.instance import Instance


def algorithm_1(instance: Instance, start: Passes, schedule: Schedule, monitor: Monitor) -> Passes:
    """Step on from θ = 0. The last passes hold P_θ, which is the worst law and the bets."""
    passes, t = start, 0
    while not monitor.finished(t, passes):
        theta, expected_f = passes.theta, passes.moments
        learning_rate = schedule.learning_rate(t)  # λ_t, in each feature's own units
        C_if_slack = expected_f - theta / learning_rate  # this C would take θ to zero
        C = instance.knowledge.project(C_if_slack)

        theta = theta - learning_rate * (expected_f - C)

        theta[C == C_if_slack] = 0  # exactly, and not just to rounding
        stepped = Passes(instance, theta)  # P_θ by Theorem 5, and then E[Σ f]
        if schedule.overshot(t, passes, stepped):  # never, with a learning rate of the user's
            schedule.halve()
        else:
            passes = stepped
        t += 1
    return passes
