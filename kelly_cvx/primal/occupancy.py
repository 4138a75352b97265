"""Equation 12 for a Markov problem, over the discounted mass μ of each state and outcome.

minimise     Σ μ(s, x) log( μ(s, x) / (P_odds(x | s) μ(s)) ),    where μ(s) = Σ_x μ(s, x)
subject to   μ(s) = initial(s) + discount * Σ μ(s', x') P(s | s', x')
"""

import cvxpy as cp

from kelly_cvx.primal.book_rows import priced_mass_of
from kelly_cvx.primal.cells import Cells
from kelly_cvx.primal.expressions import relative_entropy
from kelly_cvx.primal.form import Form
from kelly_cvx.primal.knowledge_rows import KnowledgeRows
from kelly_cvx.primal.signal_rows import arrivals_of


def occupancy(chain: Cells) -> Form:
    """Write the program, whose size is linear in the horizon."""
    mass = cp.Variable(chain.count, name="mass")
    states = chain.sum_over_x(mass)
    arrivals = arrivals_of(chain, mass)
    balance = states == chain.initial + chain.discount * arrivals.expression
    priced_mass = priced_mass_of(chain, states)
    divergence = cp.sum(relative_entropy(mass, chain.log_p_odds, priced_mass.expression))
    return Form.of(mass, divergence, balance, KnowledgeRows(chain, mass), arrivals, priced_mass)
