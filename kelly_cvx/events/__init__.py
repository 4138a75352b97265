"""From a table of results to stakes."""
