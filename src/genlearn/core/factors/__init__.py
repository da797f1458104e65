"""Factors: distributions over a group of columns, with the component as an array axis."""

from genlearn.core.factors.base import Factor, take_columns
from genlearn.core.factors.diagonal import DiagonalGaussian
from genlearn.core.factors.gaussian import Gaussian
from genlearn.core.factors.independent import Independent
from genlearn.core.factors.tabulated import Tabulated

__all__ = ["DiagonalGaussian", "Factor", "Gaussian", "Independent", "Tabulated", "take_columns"]
