"""Probabilities, distributions and dependence of any columns, as a model's own draws have them."""
