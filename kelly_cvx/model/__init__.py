"""What a problem and an answer are. Nothing here solves anything."""
