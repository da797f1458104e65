"""Keeping what few people hold out of a model and its new rows."""
