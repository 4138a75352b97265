"""Judges answers and finds none. Nothing here trusts what a solver reports."""
