"""Monte Carlo studies of estimators, and learning curves."""
