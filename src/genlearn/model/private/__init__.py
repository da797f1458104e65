"""Differential privacy: a latent class mixture that is fitted to noisy counts."""
