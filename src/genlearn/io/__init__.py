"""Reading and writing: tables in files, rows as sources of blocks, and values as JSON."""
