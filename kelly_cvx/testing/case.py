"""One problem for a solver under test."""

from dataclasses import dataclass

from kelly_cvx.numerics.arrays import Array
from kelly_cvx.testing.demonstrations import Demonstrations


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """One problem for a solver, in NumPy arrays that are the solver's own to change.

    The right policy is proportional to ``allowed * prior * exp(Q)``, where
    ``Q[t] = reward + discount * transitions @ V[t + 1]`` and ``V[horizon] = 0``.
    :meth:`Market.from_mdp` rebuilds it from these arrays.

    Attributes
    ----------
    name, task : str
    transitions : numpy.ndarray, shape (S, A, S)
        ``transitions[s, a, s']``.
    initial : numpy.ndarray, shape (S,)
    horizon : int or math.inf
        The number of actions taken, and of states rewarded.
    discount : float
    prior : numpy.ndarray, shape (S, A)
    allowed : numpy.ndarray of bool, shape (S, A)
    terminal : numpy.ndarray of bool, shape (S,)
        These states already absorb in ``transitions``, allow one action and earn nothing. What a
        solver returns for them is not judged.
    features : numpy.ndarray, shape (S, A, K)
    reward : numpy.ndarray, shape (S, A), or None
        For the tasks ``"policy"`` and ``"occupancy"``.
    targets : numpy.ndarray, shape (K,), or None
        For the task ``"fit"``: the expected sum of ``discount**t * features``.
    demonstrations : Demonstrations or None
        For the task ``"fit"``, unless it is infeasible: trajectories that state the same targets.
    """

    name: str
    task: str
    transitions: Array
    initial: Array
    horizon: float
    discount: float
    prior: Array
    allowed: Array
    terminal: Array
    features: Array
    reward: Array | None
    targets: Array | None
    demonstrations: Demonstrations | None = None

    def __repr__(self) -> str:
        return f"kc.testing.get_case({self.name!r}, {self.task!r})"
