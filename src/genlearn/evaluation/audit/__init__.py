"""Whether two tables could have come from one source, and whether one copies the other."""
