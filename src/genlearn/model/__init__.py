"""A fitted model of a table: its parts, how they are learnt, its queries and its file."""
