"""The standard errors of a model of a table."""
