"""What every other package is made of: arrays, levels, messages, threads and limits."""

from genlearn.core.arrays import Bools, Floats, Ints, Seed

__all__ = ["Bools", "Floats", "Ints", "Seed"]
