"""Strategies, laws and solutions, as users receive them."""
