"""The values that everything else is made of: distributions, factors, Joint and statistics."""

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.distribution import (
    BINARY,
    NONNEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    Univariate,
    parameter,
)

__all__ = [
    "BINARY",
    "NONNEGATIVE",
    "POSITIVE",
    "PROBABILITY",
    "REAL",
    "Bools",
    "Domain",
    "Floats",
    "Ints",
    "Univariate",
    "parameter",
]
