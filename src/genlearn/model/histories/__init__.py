"""Whole histories: the rows of a group, drawn in order given those before them."""
