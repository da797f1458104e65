"""What every kind of factor promises."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from genlearn.core.membership import everywhere
from genlearn.core.records import RECORDS, built
from genlearn.io.codec import decode, encode
from genlearn.mixture.factors import (
    CellFactor,
    DiagonalGaussian,
    Factor,
    Gaussian,
    Independent,
    Tabulated,
)
from genlearn.mixture.factors.base import take_columns
from genlearn.mixture.factors.forms import EEE, EEI
from genlearn.mixture.factors.multinomial import Proportions
from genlearn.mixture.factors.stated import StatedColumn, StatedCounts
from genlearn.model.private.histograms import Histograms

COLUMNS, MEAN = np.arange(2), np.array([[0.0, 1.0], [2.0, -1.0]])
COVARIANCE = np.array([[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.2], [-0.2, 1.0]]])
LEVELS = np.array([[0.2, 0.8, 0.5, 0.3, 0.2], [0.6, 0.4, 0.1, 0.2, 0.7]])
EDGES = np.array([-0.5, 0.5, 2.5, -0.5, 0.5, 1.5, 4.5])
# With the number of its free parameters, counted by hand.
FACTORS = {
    "full": (Gaussian(COLUMNS, MEAN, COVARIANCE), 10),
    "shared": (Gaussian(COLUMNS, MEAN, COVARIANCE[:1], EEE), 7),
    "diagonal": (DiagonalGaussian(COLUMNS, MEAN, MEAN + 2), 8),
    "shared diagonal": (DiagonalGaussian(COLUMNS, MEAN, MEAN[:1] + 2, EEI), 6),
    "levels": (Tabulated(COLUMNS, np.array([2, 3]), LEVELS), 6),
    "histograms": (Histograms(COLUMNS, np.array([2, 3]), LEVELS, EDGES, np.full(2, 1e-3)), 6),
    "gamma": (Independent(COLUMNS, gl.Gamma(shape=MEAN + 3, rate=MEAN + 2)), 8),
    "poisson": (Independent(COLUMNS, gl.Poisson(rate=MEAN + 2)), 4),
    "proportions": (Proportions(COLUMNS, LEVELS[:, :2]), 2),
    "stated": (
        StatedColumn(np.array([1]), (gl.Exponential(rate=1), gl.Normal(mean=1, variance=2))),
        0,
    ),
    "stated counts": (StatedCounts(COLUMNS, np.array([4.0, 4.0]), LEVELS[:, :2]), 0),
}
every_factor = pytest.mark.parametrize("name", FACTORS)
by_cell = pytest.mark.parametrize(
    "factor", [own for own, _ in FACTORS.values() if isinstance(own, CellFactor)]
)
N = 20_000


def scores(factor, x):
    out = np.zeros((factor.k, len(x)))
    factor.add_log_prob(
        take_columns(np.array(x, order="C"), factor.columns), everywhere(len(x), 2), out
    )
    return out


def drawn(factor, c, given=None):
    return factor.conditional(c, given or {}).draw(N, np.random.default_rng(0))[0].T


def test_no_kind_of_factor_escapes():
    stored = {kind for kind in RECORDS.values() if issubclass(kind, Factor)}
    assert stored == {type(factor) for factor, _ in FACTORS.values()}


@every_factor
def test_it_counts_its_parameters_is_named_and_is_saved(name):
    factor, count = FACTORS[name]
    assert factor.n_parameters == count and factor.family
    assert factor.distance(decode(encode(factor), built)) == 0


@every_factor
def test_an_empty_row_has_probability_one(name):
    assert_allclose(scores(FACTORS[name][0], np.full((1, 2), np.nan)), 0, atol=1e-12)


@by_cell
def test_draws_follow_the_cdf(factor):
    values = np.array([0.0, 1.0, 2.0])
    for c, at in np.ndindex(2, len(factor.columns)):
        found = (drawn(factor, c)[:, [at]] <= values).mean(axis=0)
        assert_allclose(found, factor.cdf(at, values)[c], atol=2 / N**0.5)


@by_cell
def test_the_density_is_that_of_the_draws(factor):
    # Under either component, the other's share of a row averages to the same overlap.
    first, second = (np.exp(scores(factor, drawn(factor, c))) for c in range(2))
    overlaps = (first[1] / first.sum(axis=0)).mean(), (second[0] / second.sum(axis=0)).mean()
    assert overlaps[0] == pytest.approx(overlaps[1], abs=2 / N**0.5)


@by_cell
def test_independent_cells_add_up_and_marginals_agree(factor):
    x = drawn(factor, 0)[:20]
    x[:, factor.columns == 0] = np.nan
    reduced, out = factor.without(factor.columns == 0), np.zeros((2, 20))
    reduced.add_log_prob(take_columns(x.copy("C"), reduced.columns), everywhere(20, 2), out)
    assert_allclose(out, scores(factor, x))
    if factor.independent:
        assert_allclose(factor.cell_log_prob(1, x).sum(axis=1), out[1])
