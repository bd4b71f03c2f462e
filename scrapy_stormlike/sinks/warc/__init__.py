"""Writing, repairing and reading web archives."""
