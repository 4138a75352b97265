"""Equation 12 for a Markov problem, over the discounted mass μ of each state and outcome.

minimise     Σ μ(s, x) log( μ(s, x) / (P_odds(x | s) μ(s)) ),    where μ(s) = Σ_x μ(s, x)
subject to   μ(s) = initial(s) + discount * Σ μ(s', x') P(s | s', x')
"""

import cvxpy as cp

from kelly_cvx.primal.book_rows import prices_of
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import relative_entropy
from kelly_cvx.primal.form import Form
from kelly_cvx.primal.knowledge_rows import KnowledgeRows


def occupancy(chain: Cells) -> Form:
    """Write the program, whose size is linear in the horizon."""
    mass = cp.Variable(chain.count, name="mass")
    states = chain.sum_over_x(mass)
    balance = states == chain.initial + chain.discount * chain.inflow(mass)
    prices = prices_of(chain, states)
    divergence = cp.sum(relative_entropy(mass, chain.log_p_odds, prices.priced_mass))
    knowledge = KnowledgeRows(chain.knowledge, chain.expected_features, mass)
    return Form(mass, divergence, [balance, *prices.limits], prices, knowledge)
