"""The parts of a CVXPY program."""

from dataclasses import dataclass

import cvxpy as cp

from kelly_cvx.primal.auxiliary import Auxiliary, Point
from kelly_cvx.primal.knowledge_rows import KnowledgeRows


@dataclass(frozen=True, eq=False)
class Form:
    """A divergence over one variable, and the constraints on it."""

    variable: cp.Variable
    divergence: cp.Expression
    structure: list[cp.Constraint]
    """What makes the variable a law, and the adversary's other choices allowed."""
    auxiliaries: list[Auxiliary]
    knowledge: KnowledgeRows

    @classmethod
    def of(
        cls,
        variable: cp.Variable,
        divergence: cp.Expression,
        is_a_law: cp.Constraint,
        knowledge: KnowledgeRows,
        *choices: Auxiliary,
    ) -> "Form":
        """Gather the constraints."""
        auxiliaries = [*knowledge.deviations.values(), *choices]
        structure = [is_a_law, *(row for part in auxiliaries for row in part.constraints)]
        return cls(variable, divergence, structure, auxiliaries, knowledge)

    @property
    def constraints(self) -> list[cp.Constraint]:
        """All of them."""
        return [*self.structure, *self.knowledge.constraints]

    def assign(self, point: Point) -> None:
        """Set every variable."""
        self.variable.value = point.variable
        for part in self.auxiliaries:
            part.assign(point)
