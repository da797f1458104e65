"""Users' tables: their schema, their encoding into blocks, files and sources."""
