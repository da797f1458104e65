"""Finding and repairing the wrong cells of a table, with no clean table to compare it to."""
