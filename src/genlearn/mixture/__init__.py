"""Finite mixtures: factors, their kernels, EM, model search and observed information."""
