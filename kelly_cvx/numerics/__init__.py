"""Array, sparse and statistical helpers that know nothing of betting."""
