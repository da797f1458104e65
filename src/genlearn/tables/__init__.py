"""Users' tables in memory: their schema, and their encoding into cells and back."""
