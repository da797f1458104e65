"""A new kind of model needs no change to the package, and all densities keep the same promises."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from genlearn.model.abilities import Density, Filler, RowDrawer
from genlearn.model.model import Model, Training, UnableError
from genlearn.model.queries import decisions, imputation, sampling
from genlearn.model.queries.description import describe
from genlearn.model.queries.rows import Rows


@dataclass(frozen=True, eq=False)
class Box(Density, RowDrawer, Filler):
    """The toy: uniform between two corners."""

    low: np.ndarray
    high: np.ndarray

    def check(self, widths, n_classes):
        assert len(widths) == len(self.low)

    def families(self, width):
        return dict.fromkeys(range(width), "uniform")

    def facts(self):
        return {"volume": np.prod(self.high - self.low)}

    def log_prob(self, cells):
        outside = ((cells < self.low) | (cells > self.high)).any(axis=1)
        return np.where(outside, -np.inf, ~np.isnan(cells) @ -np.log(self.high - self.low))

    def sampler(self, given):
        low, high = self.low.copy(), self.high.copy()
        for j, condition in given.conditions.items():
            low[j], high[j] = np.clip(condition.allowed, low[j], high[j])
        return lambda n, rng: (rng.uniform(low, high, (n, len(low))), np.zeros(n, np.int64))

    def guess(self, cells, classes):
        return np.tile((self.low + self.high) / 2, (len(cells), 1))

    def draws(self, cells, classes, streams):
        return [rng.uniform(self.low, self.high, cells.shape) for rng in streams]


def table():
    rng = np.random.default_rng(0)
    a = rng.normal(size=400)
    return pl.DataFrame({"a": a, "b": a + rng.normal(size=400)})


def toy():
    like = gl.MixtureModel(n_components=1).fit(table())._fitted
    box = Box(np.array([-1.0, -2.0]), np.array([3.0, 3.0]))
    return Model(like.schema, None, like.survey, Training(np.array([400.0])), (box,))


def test_the_toy_gets_the_ordinary_queries():
    model, rows = toy(), pl.DataFrame({"a": [0.0, None, 9.0], "b": [1.0, 1.0, None]})
    assert_allclose(decisions.log_density(Rows(model, rows)), [-np.log(20), -np.log(5), -np.inf])
    assert imputation.fill_rows(Rows(model, rows)).rows() == [(0, 1), (1, 1), (9, 0.5)]
    drawn = sampling.sample(model, 500, given={"a": (2, None)}, rng=0)[0]
    assert drawn.columns == ["a", "b"] and drawn["a"].is_between(2, 3).all()
    record = describe(model)
    assert (record["rows"], record["volume"], record["columns"][0]["name"]) == (400, 20, "a")
    assert model.families == {0: "uniform", 1: "uniform"}


def test_a_missing_ability_is_one_clear_error():
    with pytest.raises(UnableError, match="This model cannot give probabilities of classes"):
        _ = toy().scorer
    rule = gl.ThresholdClassifier().fit(table(), table()["a"] > 0)._fitted
    with pytest.raises(UnableError, match="has no likelihood, so it cannot draw rows"):
        sampling.sample(rule, 1)


def _classifier(estimator):
    return lambda: estimator.fit(table(), table()["a"] > 0.3)._fitted


DENSITIES = {
    "toy": toy,
    "mixture": lambda: gl.MixtureModel(n_components=2, random_state=0).fit(table())._fitted,
    "families": _classifier(gl.NaiveBayes(families="student_t")),
    "discriminant": _classifier(gl.GaussianDiscriminant()),
    "warped": _classifier(gl.AutoClassifier(random_state=0)),
}


@pytest.fixture(scope="module", params=DENSITIES)
def model(request):
    return DENSITIES[request.param]()


def test_a_marginal_integrates_to_one_and_draws_follow_it(model):
    grid = np.linspace(-12, 12, 24_001)
    rows = np.column_stack([np.full_like(grid, np.nan), grid])
    cdf = np.exp(model.part(Density).log_prob(rows)).cumsum() * 1e-3
    assert cdf[-1] == pytest.approx(1, abs=2e-3)
    drawn = np.sort(sampling.sample(model, 4000, rng=0)[0]["b"].to_numpy())
    # Kolmogorov's 99.9% point.
    assert abs(np.interp(drawn, grid, cdf) - np.linspace(0, 1, 4000)).max() < 1.95 / 4000**0.5


def test_a_guess_is_the_mean_of_the_draws_and_observed_cells_stay(model):
    rows = Rows(model, pl.DataFrame({"a": [0.5] * 20, "b": [None] * 20}))
    guess, tables = imputation.fill_rows(rows), imputation.fill_rows(rows, draws=100, rng=0)
    assert (guess["a"] == 0.5).all() and (pl.concat(tables)["a"] == 0.5).all()
    means = np.array([table["b"].mean() for table in tables])
    assert abs(guess["b"][0] - means.mean()) < 4 * means.std() / 100**0.5
