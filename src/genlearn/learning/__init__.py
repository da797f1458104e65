"""From a source of rows to a model: learners, the driver, starts and selection."""
