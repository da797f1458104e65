"""Factors: distributions over a group of columns, with the component as an array axis."""

from genlearn.mixture.factors.base import CellFactor, Factor, take_columns
from genlearn.mixture.factors.categorical import Tabulated
from genlearn.mixture.factors.family import Independent
from genlearn.mixture.factors.normal import DiagonalGaussian, Gaussian

__all__ = [
    "CellFactor",
    "DiagonalGaussian",
    "Factor",
    "Gaussian",
    "Independent",
    "Tabulated",
    "take_columns",
]
