"""The command line."""

from genlearn.cli.app import main

__all__ = ["main"]
