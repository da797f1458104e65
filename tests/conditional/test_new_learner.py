"""A kind of conditional is one file: this one is a histogram for each level of the first input."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import genlearn as gl
from genlearn.conditional.bins import OrderedBins, level_bins, number_bins
from genlearn.conditional.forecast import Forecast
from genlearn.core.arrays import Floats, Ints
from genlearn.core.records import record


@record("toy_histograms", shares="levels cells >=0")
@dataclass(frozen=True, eq=False)
class Histograms:
    column: int
    inputs: Ints
    bins: OrderedBins
    shares: Floats

    n_trees = 0

    def check(self, widths):
        self.bins.check(widths[self.column])

    def forecast(self, cells):
        n = len(cells)
        levels = np.nan_to_num(cells[:, self.inputs].sum(axis=1)).astype(int)
        return Forecast(self.bins, self.shares[levels], np.zeros(n), np.zeros(n), np.ones(n))

    def draw(self, cells, rng, *, balanced=False):
        return self.forecast(cells).draw(rng)


class Learnt(NamedTuple):
    conditional: Histograms
    held: Ints = np.empty(0, int)

    def log_prob(self):
        return np.empty(0)


def fit_histograms(cells, widths, column, inputs, weights, *advice, groups=None):
    cells, weights = (array[~np.isnan(cells[:, column])] for array in (cells, weights))
    values, inputs = cells[:, column], np.arange(min(column, 1) * bool(widths[0]))
    if widths[column]:
        bins = level_bins(values, weights, widths[column], np.empty((len(values), 0)))
    else:
        bins = number_bins(values, weights, 32)
    counts = np.zeros((widths[0] if column else 1, len(bins.shares)))
    np.add.at(counts, (np.nansum(cells[:, inputs], 1).astype(int), bins.locate(values)), weights)
    return Learnt(Histograms(column, inputs, bins, counts / counts.sum(axis=1, keepdims=True)))


class Regressor(gl.AutoRegressor):
    _learner = staticmethod(fit_histograms)


class Density(gl.AutoDensity):
    _learner = staticmethod(fit_histograms)


RNG = np.random.default_rng(0)
LARGE = RNG.random(2000) < 0.5
TABLE = {"size": np.where(LARGE, "large", "small").tolist(), "price": RNG.normal(10 + 20 * LARGE)}


def saved_again(model, tmp_path):
    gl.save(model, path := tmp_path / "model.json")
    assert '"toy_histograms"' in path.read_text() and '"forest"' not in path.read_text()
    return gl.load(path)


def test_it_predicts_and_saves(tmp_path):
    model = saved_again(Regressor().fit(TABLE, "price"), tmp_path)
    assert model.predict({"size": ["small", "large"]}) == pytest.approx([10, 30], abs=0.4)


def test_it_draws_and_saves(tmp_path):
    new = saved_again(Density(trees=True, random_state=0).fit(TABLE), tmp_path).sample(2000, rng=0)
    assert new.filter(size="large")["price"].mean() == pytest.approx(30, abs=0.4)
