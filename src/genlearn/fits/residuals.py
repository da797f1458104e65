"""Dunn and Smyth's quantile residuals, and the test of a regression's fit by them."""

import dataclasses

import numpy as np
import scipy

from genlearn.core.arrays import Floats
from genlearn.distributions import Univariate
from genlearn.distributions.families import Normal
from genlearn.distributions.likelihood.regression import Coefficients
from genlearn.distributions.likelihood.sample import Sample, log_between
from genlearn.fits.goodness import (
    Goodness,
    as_recorded,
    compare,
    default_repeats,
    distances_for,
    quantile_within,
    replicate,
    rows_like,
    windows,
)
from genlearn.fits.rounding import grid_of_ties

STANDARD = Normal(mean=np.zeros(()), variance=np.ones(()))


@np.errstate(all="ignore")
def normal_scores(sample: Sample, members: Univariate, rng: np.random.Generator) -> Sample:
    """Each value's place in its own row's distribution, censored as the value is.

    A count, or a point mass at zero, has a range of places, and takes one of them at random.
    """
    floor, ceiling = windows(sample)
    whole = log_between(members, floor, ceiling)

    def above(x: Floats) -> Floats:
        return np.fmax(log_between(members, x, ceiling), -np.inf)

    def score(logs: Floats) -> Floats:
        return np.asarray(np.clip(-scipy.special.ndtri_exp(np.minimum(logs - whole, 0)), -38, 38))

    logs, upper, exact = above(sample.x), sample.upper_bounds, sample.exact
    if members.support.whole or members.has_atom:
        exact &= members.support.whole | (sample.x == 0)
        part = members.log_prob(sample.x) + np.log(rng.random(logs.shape))
        logs = np.where(exact, np.logaddexp(logs, part), logs)
    if sample.upper is None:
        return Sample(score(logs), sample.weights)
    lower = np.where(np.isneginf(sample.x), -np.inf, score(logs))
    upper = np.select([sample.x == upper, upper >= ceiling], [lower, np.inf], score(above(upper)))
    return Sample(lower, sample.weights, upper)


def residuals(top: Coefficients, rng: np.random.Generator | None = None) -> Sample:
    return normal_scores(top.objective.sample, top.members, rng or np.random.default_rng(0))


@np.errstate(all="ignore")
def check_regression(
    top: Coefficients, main: str | None, repeats: int | None, rng: np.random.Generator
) -> Goodness:
    sample, observed = top.objective.sample, residuals(top, rng)
    names, measure = distances_for(observed)
    rows = rows_like(sample.frequencies[:, 0])
    like, grid = top.objective.take(rows), grid_of_ties(sample, top.objective.family.support)
    members = like.members(top.point[None], like.rows)

    def draw(count: int) -> Floats:
        x = quantile_within(members, *windows(like.sample), rng.random((len(rows), count)))
        x, upper = as_recorded(x, sample, rows, grid, members.support, rng)
        drawn = dataclasses.replace(like.sample, x=x, weights=None, upper=upper)
        points, found = top.refitted(dataclasses.replace(like, sample=drawn), count)
        scores = normal_scores(drawn, like.members(points, like.rows), rng)
        return np.where(found[:, None], measure(scores, STANDARD), np.nan)

    repeats = default_repeats(10 * len(rows), 499) if repeats is None else repeats
    return compare(
        names, measure(observed, STANDARD)[0], replicate(draw, repeats, like.cells), main
    )
