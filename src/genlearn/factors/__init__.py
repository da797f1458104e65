"""Factors: distributions over a group of columns, with the component as an array axis."""

from genlearn.factors.base import CellFactor, Factor, take_columns
from genlearn.factors.categorical import Tabulated
from genlearn.factors.family.independent import Independent
from genlearn.factors.normal.diagonal import DiagonalGaussian
from genlearn.factors.normal.full import Gaussian

__all__ = [
    "CellFactor",
    "DiagonalGaussian",
    "Factor",
    "Gaussian",
    "Independent",
    "Tabulated",
    "take_columns",
]
