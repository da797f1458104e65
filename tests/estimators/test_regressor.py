"""AutoRegressor against distributions that are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import r2_score

import genlearn as gl
from genlearn.core.limits import BUDGETS


def houses(n, seed=0):
    """A table, and the true distribution of its price, whose spread grows with the area."""
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(30, 150, n), rng.choice(["Ash", "Elm", "Oak"], n)
    truth = stats.norm(area * np.where(town == "Oak", 4, 2), area / 8)
    table = {"area": area, "town": town, "noise": rng.normal(size=n)}
    return pd.DataFrame(table | {"price": truth.rvs(random_state=rng)}), truth


def fit(X, y, weights=None, **options):
    return gl.AutoRegressor(**{"random_state": 0, "n_threads": 1} | options).fit(X, y, weights)


@pytest.fixture(scope="module")
def model():
    return fit(houses(2000)[0], "price")


def test_the_distribution_is_near_the_true_one(model):
    new, truth = houses(2000, seed=1)
    assert np.sqrt(np.mean(((model.predict(new) - truth.mean()) / truth.std()) ** 2)) < 0.3
    quantiles = model.predict_quantiles(new, [0.1, 0.5, 0.9])
    assert_allclose(truth.cdf(quantiles.T).mean(axis=1), [0.1, 0.5, 0.9], atol=0.025)
    assert stats.kstest(model.predict_cdf(new, "price"), "uniform").statistic < 0.04
    widths = np.diff(model.predict_interval(new))[:, 0]
    assert widths[new.area > 120].mean() > 2 * widths[new.area < 60].mean()
    assert model.score(new, "price") == pytest.approx(r2_score(new.price, model.predict(new)))


def test_intervals_widen_for_cells_that_were_never_empty(model):
    new = houses(1500, seed=1)[0].assign(area=np.nan)
    low, high = model.predict_interval(new, level=0.8).T
    assert new.price.between(low, high).mean() == pytest.approx(0.8, abs=0.04)


def test_decisions_are_the_best_under_their_loss(model):
    new = houses(50, seed=1)[0]
    chosen = model.decide(new, loss={"under": 4, "over": 1})
    assert_allclose(model.predict_cdf(new, chosen), 0.8)
    assert_allclose(model.predict_cdf(new, model.decide(new, loss="absolute")), 0.5)
    assert_array_equal(model.decide(new), model.predict(new))


def test_explanations_add_up_and_find_the_columns_that_matter(model):
    new = houses(40, seed=1)[0]
    shares = model.explain(new)
    assert list(shares) == ["area", "town", "noise", "baseline"]
    assert_allclose(shares.sum(axis=1), model.predict(new))
    assert shares.noise.abs().mean() < 0.1 * shares.area.abs().mean()
    assert (shares.town[new.town == "Oak"] > 0).all()


def test_tails_reach_beyond_the_training_range():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 1)), rng.normal(size=300)
    low, high = fit(x, y).predict_interval([[0.0]], level=0.99999)[0]
    assert low < y.min() and high > y.max()


def test_counts_get_whole_quantiles_and_the_right_probabilities():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, (2000, 1))
    y = rng.poisson(np.exp(x[:, 0]))
    model, new = fit(x, y), np.array([[-0.5], [0.5], [1.5]])
    quantiles = model.predict_quantiles(new, [1e-6, 0.3, 0.9, 1 - 1e-9])
    assert (quantiles % 1 == 0).all() and quantiles.min() == 0 and quantiles.max() > y.max()
    assert_allclose(model.predict_cdf(new, 2), stats.poisson.cdf(2, np.exp(new[:, 0])), atol=0.05)
    assert_array_equal(model.predict_cdf(new, 2), model.predict_cdf(new, 2.9))
    # Three standard errors of a mean over the 300 nearest rows.
    assert (
        abs(model.predict(new) - np.exp(new[:, 0])) < 3 * np.sqrt(np.exp(new[:, 0]) / 300)
    ).all()


def test_claims_that_are_mostly_zero_and_else_skewed():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.05, 0.6, (3000, 1))
    y = (rng.random(3000) < x[:, 0]) * rng.lognormal(7, 1, 3000)
    model, new = fit(x, y), np.array([[0.15], [0.5]])
    assert_allclose(model.predict_cdf(new, 0), [0.85, 0.5], atol=0.05)
    assert_array_equal(model.predict_cdf(new, -0.01), 0)
    assert_array_equal(model.predict_quantiles(new, 0.3), 0)
    assert_allclose(model.predict(new), new[:, 0] * np.exp(7.5), rtol=0.25)


@pytest.fixture(scope="module")
def small():
    table = houses(150)[0].round(2)
    return table, fit(table, "price", loss="absolute")


def test_files_pickles_threads_and_streams_give_the_same_answers(small, tmp_path):
    table, model = small
    gl.save(model, tmp_path / "model.json")
    table.to_csv(tmp_path / "rows.csv", index=False)
    new = pd.concat([table, table.assign(area=np.nan)])
    for other in (
        gl.load(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        fit(gl.scan_table(tmp_path / "rows.csv"), "price", loss="absolute", n_threads=3),
    ):
        assert_array_equal(other.decide(new), model.predict_quantiles(new, 0.5)[:, 0])


def test_dask_gives_the_same_answers(small):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    (table, model), parts = small, dd.from_pandas(small[0], npartitions=3)
    with dask.config.set(scheduler="synchronous"):
        other = fit(parts.drop(columns="price"), parts.price)
        assert_array_equal(other.predict_interval(parts).compute(), model.predict_interval(table))
        assert_allclose(
            other.predict_cdf(parts, "price").compute(), model.predict_cdf(table, "price")
        )
        assert other.score(parts, "price") == pytest.approx(model.score(table, "price"))


def test_a_long_table_is_sampled(monkeypatch):
    monkeypatch.setattr(BUDGETS, "tree_cells", 100 * (10 + len(houses(3)[0].columns) - 1))
    facts = fit(houses(3000)[0], "price")._fitted.parts[0].facts()
    assert facts["rows_learnt_from"] == pytest.approx(100, abs=30)


def test_weights_shift_the_distribution():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400) * 10.0
    model = fit(rng.normal(size=(400, 1)), y, np.where(y > 0, 0.3, 0.1))
    assert model.predict([[np.nan]])[0] == pytest.approx(np.average(y, weights=1 + y / 5), abs=0.5)


def test_rows_without_a_target_are_left_out(small):
    table, model = small
    with pytest.warns(UserWarning, match="'price' is empty in 5 row"):
        other = fit(pd.concat([table, table[:5].assign(price=np.nan)]), "price")
    assert_array_equal(other.predict(table), model.predict(table))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["low", "high", "low"], "holds text, such as '(low|high)'"),
        ([4, 4, 4], "is constant: it is 4 in all 3 rows"),
        ([1, np.inf, 2], "infinite value .* in row 1"),
        ([np.nan] * 3, "is empty .* in every row"),
        (np.arange(3).astype("M8[D]"), "holds times"),
    ],
)
def test_a_wrong_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        fit([[1.0], [2.0], [3.0]], y)


def test_wrong_options_are_refused(small):
    table, model = small
    for ask, message in (
        (lambda: model.predict_interval(table, level=90), "level must lie above 0 and below 1"),
        (lambda: model.predict_quantiles(table, [0.5, 1]), "levels must lie"),
        (lambda: model.predict_cdf(table, [1, 2]), "has 2 values, but the table has 150"),
        (lambda: model.decide(table, loss={"under": 4}), '"squared", "absolute"'),
        (lambda: model.decide(table, loss={"under": -1, "over": 1}), "number above 0, not -1"),
    ):
        with pytest.raises(ValueError, match=message):
            ask()
