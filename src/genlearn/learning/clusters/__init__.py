"""Choosing the form, the size and the start of a mixture."""
