"""Theorem 5: the dual, by dynamic programming. It shares no evaluation with the primal."""
