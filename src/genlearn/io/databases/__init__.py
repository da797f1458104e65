"""SQLite files and PostgreSQL servers. Only `addresses` does without SQLAlchemy."""
