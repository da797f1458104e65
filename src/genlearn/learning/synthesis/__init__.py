"""Fitting what draws whole rows: a chain of conditionals, or a mixture."""
