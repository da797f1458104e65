"""Doctests import every module, and one needs the `gan` extra."""

from importlib.util import find_spec

collect_ignore = [] if find_spec("torch") else ["src/genlearn/learning/gan/training.py"]
