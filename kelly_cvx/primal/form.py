"""The parts of a CVXPY program."""

from dataclasses import dataclass

import cvxpy as cp

from kelly_cvx.primal.book_rows import Prices
from kelly_cvx.primal.knowledge_rows import KnowledgeRows


@dataclass(frozen=True, eq=False)
class Form:
    """A divergence over one variable, and the constraints on it."""

    variable: cp.Variable
    divergence: cp.Expression
    structure: list[cp.Constraint]
    """What makes the variable a law, and the prices affordable."""
    prices: Prices
    knowledge: KnowledgeRows

    @property
    def constraints(self) -> list[cp.Constraint]:
        """All of them."""
        return [*self.structure, *self.knowledge.constraints]
