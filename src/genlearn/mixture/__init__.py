"""Finite mixtures over a table's cells: factors, their kernels, EM, model search and information."""
