"""The values that everything else is made of: distributions, factors, Joint and statistics."""

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.differences import Derivatives
from genlearn.core.distribution import Univariate
from genlearn.core.domains import (
    BINARY,
    COUNTS,
    NONNEGATIVE,
    POSITIVE,
    POSITIVE_COUNTS,
    POSITIVE_OR_INFINITE,
    PROBABILITY,
    REAL,
    UNIT_INTERVAL,
    Domain,
)
from genlearn.core.parameters import Distribution, Seed, parameter

__all__ = [
    "BINARY",
    "COUNTS",
    "NONNEGATIVE",
    "POSITIVE",
    "POSITIVE_COUNTS",
    "POSITIVE_OR_INFINITE",
    "PROBABILITY",
    "REAL",
    "UNIT_INTERVAL",
    "Bools",
    "Derivatives",
    "Distribution",
    "Domain",
    "Floats",
    "Ints",
    "Seed",
    "Univariate",
    "parameter",
]
