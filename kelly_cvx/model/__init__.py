"""What users write, and its compilation to a flow, a book and knowledge."""
