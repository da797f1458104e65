"""Models with known parameters, for which answers can be worked out by hand."""

import dataclasses

import numpy as np

import genlearn as gl
from genlearn.mixture.factors import DiagonalGaussian, Gaussian
from genlearn.mixture.factors.forms import plain_form
from genlearn.mixture.joint import Joint
from genlearn.mixture.transforms import Curve, Warp
from tests.support import gaussian_classes

OWNERS, WEIGHTS, PRIORS = np.array([0, 0, 1]), np.array([0.3, 0.7, 1.0]), np.array([0.6, 0.4])
SHARES = PRIORS[OWNERS] * WEIGHTS
STRUCTURES = ["full", "shared", "diagonal", "shared diagonal"]


def with_parts(estimator, **changes):
    mixture = dataclasses.replace(estimator._model.mixture, **changes)
    return estimator._adopt(dataclasses.replace(estimator._model, summary=None, parts=(mixture,)))


def with_factors(estimator, *factors):
    """The estimator with three components in two classes."""
    return with_parts(estimator, joint=Joint(PRIORS, OWNERS, WEIGHTS, factors))


def normal_mixture(structure="full", d=4):
    """A classifier of unbounded columns, and the means and covariances of its components."""
    rng = np.random.default_rng(d)
    means = rng.normal(size=(3, d))
    roots = np.eye(d) + 0.8 * rng.normal(size=(1 if "shared" in structure else 3, d, d)) / d**0.5
    covariances = roots @ roots.mT
    form = plain_form("shared" in structure, "diagonal" in structure)
    if "diagonal" in structure:
        factor = DiagonalGaussian(np.arange(d), means, covariances.diagonal(0, 1, 2).copy(), form)
        covariances = covariances * np.eye(d)
    else:
        factor = Gaussian(np.arange(d), means, covariances, form)
    model = with_factors(gl.NaiveBayes().fit(*gaussian_classes(d=d, k=2)), factor)
    return model, means, np.broadcast_to(covariances, (3, d, d))


def warped(model):
    """Column 0 becomes 0 up to the score -0.5 and then rises with a kink; column 1 is skewed."""
    scores = np.array([-0.5, 1.0, 2.0]), np.array([-2.0, 0.0, 2.0])
    spiked = Curve(np.array([0.0, 1.0, 6.0]), np.array([-np.inf, 1.0, 2.0]), scores[0], 0.2)
    skewed = Curve(np.array([-1.0, 0.0, 5.0]), scores[1], scores[1], 1.0)
    return with_parts(model, warp=Warp(np.array([0, 1]), (spiked, skewed)))


def conditional_normal(mean, covariance, row):
    """The textbook mean and covariance of a row's empty cells."""
    empty = np.isnan(row)
    seen = ~empty
    slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, empty)]).T
    spread = covariance[np.ix_(empty, empty)] - slopes @ covariance[np.ix_(seen, empty)]
    return mean[empty] + slopes @ (row - mean)[seen], spread


def component_densities(means, covariances, row):
    """Each component's share times its density at a row's observed cells."""
    from scipy.stats import multivariate_normal

    seen = ~np.isnan(row)
    if not seen.any():
        return SHARES
    pairs = zip(means[:, seen], covariances[:, seen][:, :, seen], strict=True)
    return SHARES * [multivariate_normal(*pair).pdf(row[seen]) for pair in pairs]


def conditional_mixture(means, covariances, row, label=None):
    """The components' posterior, and the mean and covariance of a row's empty cells."""
    shares = component_densities(means, covariances, row) * (label is None or label == OWNERS)
    shares = shares / shares.sum()
    parts = [conditional_normal(*pair, row) for pair in zip(means, covariances, strict=True)]
    mean = shares @ np.array([own for own, _ in parts])
    second = [spread + np.outer(own - mean, own - mean) for own, spread in parts]
    return shares, mean, np.tensordot(shares, second, 1)


def assert_moments(draws, mean, covariance):
    """To within five standard errors."""
    centred, root = draws - mean, np.sqrt(len(draws))
    products = centred[:, :, None] * centred[:, None, :]
    assert (abs(centred.mean(axis=0)) < 5 * centred.std(axis=0) / root).all()
    assert (abs(products.mean(axis=0) - covariance) < 5 * products.std(axis=0) / root).all()
