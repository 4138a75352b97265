"""Equation 12: the best guaranteed growth is the least relative causal entropy from the odds.

    minimise     Σ P(y^T‖x^{T-1}) P(x^T‖y^T) log( P(x^T‖y^T) / P_odds(x^T‖y^T) )
    subject to   Σ_{x_t} P(x^t‖y^t) = P(x^{t-1}‖y^{t-1})     for every t and every y_t
                 the knowledge of Equation 13, which is linear in P

The first constraint is causality. Since it holds for each y_t, no outcome can depend on a signal
that comes after it. The signals' own law P(y^T‖x^{T-1}) is known, and enters as a fixed weight.
"""

import cvxpy as cp

from kelly_cvx.primal.book_rows import prices_of
from kelly_cvx.primal.cells import TreeCells
from kelly_cvx.primal.expressions import relative_entropy
from kelly_cvx.primal.form import Form
from kelly_cvx.primal.knowledge_rows import KnowledgeRows


def equation_12(tree: TreeCells) -> Form:
    """Write the program. ``P`` holds each round's table P(x^t‖y^t): an entry a history and x_t."""
    P = cp.Variable(tree.count, name="P")
    P_before = tree.parent_table(P)
    causality = tree.sum_over_x(P) == P_before
    prices = prices_of(tree, P_before)

    if tree.discount == 1 and prices.are_the_odds:
        last = tree.last_round  # its table is P(x^T‖y^T)
        log_P_odds = tree.sum_along_paths(tree.log_p_odds)[last]
        terms = tree.relative_entropy_of_paths(P[last], log_P_odds)
        divergence = terms @ tree.P_signals[last]
    else:
        # The chain rule: the same sum round by round, where a discount and other prices can enter.
        terms = relative_entropy(P, tree.log_p_odds, prices.reference)
        divergence = terms @ tree.weight  # P(y^t‖x^{t-1}) * discount^t

    knowledge = KnowledgeRows(tree.knowledge, tree.expected_features, P)
    return Form(P, divergence, [causality, *prices.limits], prices, knowledge)
