"""The frozen arrays that a flow is built from."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kelly_cvx.flow.branches import Branches
from kelly_cvx.inputs.axes import Axes
from kelly_cvx.inputs.values import Dependence, Values
from kelly_cvx.numerics.arrays import Array
from kelly_cvx.numerics.matrices import absolute


@dataclass(frozen=True, eq=False)
class Process:
    """What is known for sure about the rounds."""

    axes: Axes
    discount: float
    initial: Array
    """The law of the first signal."""
    p_odds: Values
    """The paper's P_odds, which is 1/odds. It is zero for an outcome that cannot happen."""
    dynamics: Values | Branches
    """The law of the next signal, or the whole tree if the market reads the history."""
    depends: Dependence
    terminal: Array | None = None
    """Marks the signals that are terminal states, if there are any."""
    bounds: tuple[Values, Values] | None = None
    """The least and greatest chances of uncertain dynamics. ``dynamics`` lies between them."""

    @property
    def markov_dynamics(self) -> Values:
        """The law of the next signal, of a market that does not read the history."""
        assert isinstance(self.dynamics, Values)
        return self.dynamics

    @cached_property
    def signals_ignore_outcomes(self) -> bool:
        """Whether Markov dynamics do not read x.

        A decision process always has that axis. Without a horizon or a discount its rows are
        compared, since a recursion there can need values too large for floats.
        """
        dynamics = self.markov_dynamics
        outcomes = dynamics.shape[1]
        if outcomes == 1 or not self.endless:
            return outcomes == 1 and (self.terminal is None or self.endless)
        points = np.arange(dynamics.matrix.shape[0])
        for_first_outcome = dynamics.matrix[points % (len(points) // outcomes)]
        return not absolute(dynamics.matrix - for_first_outcome).sum()

    @property
    def horizon(self) -> float:
        """The number of rounds."""
        return self.axes.horizon

    @property
    def endless(self) -> bool:
        """Whether the horizon is infinite and undiscounted."""
        return math.isinf(self.horizon) and self.discount == 1

    @property
    def long_run(self) -> bool:
        """Whether nothing ends the rounds, so that totals are rates."""
        return self.endless and self.terminal is None

    @property
    def episodic(self) -> bool:
        """Whether only a terminal state ends the rounds."""
        return self.endless and self.terminal is not None

    @cached_property
    def weight(self) -> float:
        """What "per round" divides by. A long-run rate and an episode count as one."""
        return 1.0 if self.endless else rounds_weight(self.discount, self.horizon)

    def weight_of(self, at: int | None) -> float:
        """Give the weight of one round, or of them all."""
        return self.weight if at is None else self.discount**at


def rounds_weight(discount: float, rounds: float) -> float:
    """Sum the discount weights of the first so many rounds."""
    if discount == 1:
        return float(rounds)
    return float(np.expm1(rounds * np.log(discount)) / np.expm1(np.log(discount)))
