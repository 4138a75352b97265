"""What the bettor may do in a node: a convex set of payout vectors."""
