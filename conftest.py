"""Doctests import every module, and those of the GAN need the `gan` extra."""

from importlib.util import find_spec

NEED_TORCH = ["src/genlearn/model/gan/training.py", "src/genlearn/estimators/gan.py"]
collect_ignore = [] if find_spec("torch") else NEED_TORCH
