"""A generative adversarial network for tables. Only `training` imports PyTorch."""
