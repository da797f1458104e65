"""Probability distributions: the base classes, and all that a family's file needs of them."""

from genlearn.distributions.base import (
    BINARY,
    COUNTS,
    NONNEGATIVE,
    POSITIVE,
    POSITIVE_COUNTS,
    POSITIVE_OR_INFINITE,
    PROBABILITY,
    REAL,
    UNIT_INTERVAL,
    Distribution,
    Domain,
    parameter,
)
from genlearn.distributions.newton import Derivatives
from genlearn.distributions.univariate import Univariate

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
    "Derivatives",
    "Distribution",
    "Domain",
    "Univariate",
    "parameter",
]
