"""Maximise a concave function of the multipliers, σ(θ) - E[V](θ), whoever evaluates it.

This is the optimiser, in the way that SciPy's would be: it knows nothing of bets. The primal's
polish and the dual each bring their own :class:`Objective`. Start reading at ``maximise``.
"""
