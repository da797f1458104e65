"""Matplotlib figures of bare arrays."""
