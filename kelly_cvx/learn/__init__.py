"""From observed sequences to constraints and dynamics."""
