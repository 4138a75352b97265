"""The public ways to solve: each picks a method, and reports what it certified."""
