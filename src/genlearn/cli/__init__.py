"""The command line."""

from genlearn.cli.frame import main

__all__ = ["main"]
