"""The parts of the models that choose for themselves."""
