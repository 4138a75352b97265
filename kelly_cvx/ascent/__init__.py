"""Maximise a concave function of the multipliers, σ(θ) - value(θ), whoever evaluates it.

This is the optimiser, in the way that SciPy's would be: it knows nothing of odds or bets. The
primal's polish and the dual each bring their own :class:`Game` for it to evaluate.
"""
