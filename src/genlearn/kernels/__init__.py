"""Compiled loops over bare arrays. They hold no lock and start no thread."""
