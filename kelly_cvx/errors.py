"""The errors that the package raises. No call returns a status to be checked."""


class KellyError(Exception):
    """The base of every error that the package raises."""


class ModelError(KellyError, ValueError):
    """An argument is malformed. The message names it, the position and the value."""


class InfeasibleError(KellyError):
    """No law of the outcomes meets the constraints.

    Attributes
    ----------
    constraints : tuple of int
        Positions in ``problem.constraints`` of those in conflict.
    achievable : tuple of float or None
        When one constraint fails alone, the least and greatest value of its statistic.
    """

    def __init__(
        self,
        message: str,
        constraints: tuple[int, ...] = (),
        achievable: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(message)
        self.constraints = constraints
        self.achievable = achievable


class TooLargeError(KellyError):
    """The input is past a stated size. The message says what fits."""


class ConvergenceError(KellyError):
    """No answer could be certified to the tolerance."""
