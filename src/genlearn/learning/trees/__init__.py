"""Fitting boosted conditionals. Only `boosting` imports LightGBM, and only to train."""
