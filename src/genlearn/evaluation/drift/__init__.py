"""Drift: which columns of a batch have moved away from a reference."""
