"""Equation 12: the best guaranteed growth is the least relative causal entropy from the odds.

    minimise     Σ P(y^T‖x^{T-1}) P(x^T‖y^T) log( P(x^T‖y^T) / P_odds(x^T‖y^T) )
    subject to   Σ_{x_t} P(x^t‖y^t) = P(x^{t-1}‖y^{t-1})     for every t and every y_t
                 the knowledge of Equation 13: expected features, linear in P, lie in a convex set

The first constraint is causality. Since it holds for each y_t, no outcome can depend on a signal
that comes after it. The signals' own law P(y^T‖x^{T-1}) is known, and enters as a fixed weight.

Beyond the paper, a bettor with cash or a payoff matrix has more choices. The adversary then picks
*prices*, within limits, to stand in the place of P_odds (see ``books/book.py``).
"""

import cvxpy as cp

from kelly_cvx.primal.book_rows import priced_mass_of
from kelly_cvx.primal.cells import TreeCells
from kelly_cvx.primal.expressions import relative_entropy
from kelly_cvx.primal.form import Form
from kelly_cvx.primal.knowledge_rows import KnowledgeRows
from kelly_cvx.primal.signal_rows import arrivals_of


def equation_12(cells: TreeCells) -> Form:
    """Write the program. ``P`` holds each round's table P(x^t‖y^t), one entry for each cell."""
    P = cp.Variable(cells.count, name="P")
    onward = arrivals_of(cells, P)  # entries of P, unless the adversary may steer the signals
    P_before = cells.parent_table(onward.expression)  # 1 at first, so that each table sums to one
    causality = cells.sum_over_x(P) == P_before
    priced = priced_mass_of(cells, P_before)

    if cells.discount == 1 and not (priced.constraints or onward.constraints):  # as in the paper
        last = cells.last_round  # its table is P(x^T‖y^T)
        log_P_odds_of_paths = cells.sum_along_paths(cells.log_p_odds)[last]
        terms = cells.relative_entropy_of_paths(P[last], log_P_odds_of_paths)
        divergence = terms @ cells.P_signals[last]
    else:
        # The same sum round by round (the chain rule): P log(P / (P_before * the round's price)).
        terms = relative_entropy(P, cells.log_p_odds, priced.expression)
        divergence = terms @ (cells.P_signals * cells.discount**cells.layer)

    return Form.of(P, divergence, causality, KnowledgeRows(cells, P), onward, priced)
