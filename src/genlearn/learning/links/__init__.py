"""Finding links in rows, and reading those that users state."""
