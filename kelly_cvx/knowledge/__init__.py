"""What the adversary must respect: convex sets of moments, each with its multipliers."""
