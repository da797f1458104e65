"""Keeping every direction of a covariance matrix above a least variance for each column."""

import numpy as np

from genlearn.core.arrays import Bools, Floats, ratio
from genlearn.distributions.normal_densities import symmetric, whiten


def reaches(covariance: Floats, least: Floats) -> Bools:
    """Whether some direction's variance is at or below the floor, which has zeros for constants."""
    excess = covariance - np.diag(least)
    at_floor = (np.diagonal(excess, axis1=1, axis2=2) <= 0) & (least > 0)
    return np.asarray(np.isnan(whiten(excess)[1]) | at_floor.any(axis=1))


def floored(covariance: Floats, least: Floats) -> Floats:
    """Raise the eigenvalues that are below the floor, which is the constrained maximum."""
    if not least.all():
        covariance = covariance * np.outer(least > 0, least > 0)
    if (low := reaches(covariance, least)).any():
        unit = np.outer(np.sqrt(least), np.sqrt(least))
        values, vectors = np.linalg.eigh(ratio(covariance[low], unit))
        raised = (vectors * np.maximum(values, 1.0)[:, None]) @ vectors.mT
        covariance[low] = symmetric(raised) * unit
    return covariance
