"""Boosted conditionals: the distribution of one column given others."""
