"""From a source of rows to a model: plans, EM, starts and selection."""
