"""From records to constraints and stakes. Nothing here reads a file."""
