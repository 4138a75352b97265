"""Labels, tables and quantities: the only code that reads what users pass."""
