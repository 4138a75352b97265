"""Exact bounds on the best guaranteed growth, which a short separate program checks.

``verify.py`` is that program, and states the mathematics. It is the only file that has to be
trusted, with the problem as ``tabulate.py`` writes it down. The rest searches for witnesses.
"""
