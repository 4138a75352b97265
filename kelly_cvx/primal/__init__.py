"""Equation 12 as a conic program, and its polish. It shares no evaluation with the dual."""
