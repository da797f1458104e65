"""Synthetic rows that keep a table's links, missing cells and identifiers."""
