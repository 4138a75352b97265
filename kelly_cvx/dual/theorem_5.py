"""Theorem 5: at multipliers θ, the worst law and the best bets follow from one backward pass.

    Q_t(s, x) = θ·f(s, x) + discount * E[V_{t+1}(s') | s, x]
    V_t(s)    = log Σ_x P_odds(x | s) e^(Q_t(s, x))                the relative softmax
    P(x | s)  = P_odds(x | s) e^(Q_t(s, x) - V_t(s))               the law, and the bet

The state s is all that the bettor knows, and V is zero after the last round. The last two lines
are the book's *backup*: ``books/odds.py`` has the paper's, and other books have their own.

For the knowledge E[Σ f] = C, the dual function is g(θ) = θ·C - E[V_0]. Its gradient is C - E[Σ f],
which one forward pass gives.
"""

from collections.abc import Sequence

from kelly_cvx.books.book import Backup, Reply
from kelly_cvx.flow.flow import Flow
from kelly_cvx.flow.layers import Field
from kelly_cvx.flow.sweep import Sweep


def backward_pass(
    flow: Flow, reward: Field, book: Sequence[Backup], smoothing: float = 0.0
) -> tuple[Sweep, list[Reply]]:
    """Give V, and the adversary's reply in each layer, for the reward θ·f.

    ``t`` counts layers, which are rounds unless the horizon is long enough to be folded. The sweep
    stores V up to a constant, which changes no bet. The paper's book ignores ``smoothing``.
    """
    sweep, replies = flow.begin_sweep(smoothing), {}
    for t in sweep:  # from the last round to the first
        Q = reward[t] + sweep.expect_next(t)  # which is discount * E[V_{t+1}]
        V, replies[t] = book[t].backup(Q, smoothing)
        sweep.record(t, V, replies[t].law)
    return sweep, [replies[t] for t in range(len(flow))]
