"""One model of the table, and the estimators that are its views."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.metrics import log_loss

import genlearn as gl
from genlearn.model.automatic import table as table_module
from genlearn.model.automatic.neighbours import MOST_INPUTS
from genlearn.model.synthesis.synthesizer import Synthesizer
from tests.support import case


def shop(n, seed=0):
    """A price that is normal given area and town, and a sale that is logistic in the area."""
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(30, 150, n), rng.choice(["Ash", "Elm", "Oak"], n)
    mean, chance = area * np.where(town == "Oak", 3, 2), special.expit((area - 90) / 20)
    sold = np.where(rng.random(n) < chance, "yes", "no")
    table = {"area": area, "sold": sold, "price": rng.normal(mean, 10), "town": town}
    return pd.DataFrame(table), mean, chance


@pytest.fixture(scope="module")
def density():
    return gl.AutoDensity(random_state=0, n_threads=1).fit(shop(800)[0])


@pytest.fixture(scope="module")
def regressor():
    return gl.AutoRegressor(random_state=0, n_threads=1).fit(shop(800)[0], "price")


def test_conditionals_are_near_the_truth_and_are_what_fills(density):
    new, mean, chance = shop(600, seed=1)
    price, sold = density.conditional("price"), density.conditional(1)
    assert np.sqrt(np.mean((price.predict(new) - mean) ** 2)) < 5
    assert new.price.between(*price.predict_interval(new).T).mean() == pytest.approx(0.9, abs=0.05)
    assert log_loss(new.sold, sold.predict_proba(new)) < log_loss(new.sold, chance) + 0.03
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.3)
    assert_allclose(density.impute(new.assign(price=np.nan)).price, price.predict(new))
    assert_array_equal(density.impute(new.assign(sold=None)).sold, sold.predict(new))


@pytest.mark.parametrize("name", ["sold", "price"])
def test_a_conditional_is_a_full_estimator(density, name, tmp_path):
    view, X = density.conditional(name), shop(30, seed=1)[0].drop(columns=name)
    gl.save(view, tmp_path / "view.json")
    for again in (gl.load(tmp_path / "view.json"), pickle.loads(pickle.dumps(view))):
        assert_array_equal(again.decide(X), view.decide(X))
    assert_allclose(view.score_samples(X), density.score_samples(X.assign(**{name: None})), 0.01)
    assert view.explain(X).shape == (30, 4) and view.anomaly_blame(X).shape == (30, 3)
    assert view.impute(X.assign(area=np.nan)).area.between(30, 150).all()
    rows, targets = view.sample(20, given={"town": "Oak"}, rng=0)
    assert list(rows) == list(X) and (rows.town == "Oak").all() and len(targets) == 20
    assert view.probability({"town": "Oak"}) == pytest.approx(1 / 3, abs=0.05)
    gl.report(view, tmp_path / "view.html", shop(30, seed=1)[0], name)
    assert len(view.summary()) and name in (tmp_path / "view.html").read_text()


def test_the_conditional_of_a_flag_is_a_classifier(tmp_path):
    table, (new, _, chance) = shop(800)[0], shop(600, seed=1)
    table["sold"], sold = (1 * (each.sold == "yes") for each in (table, new))
    density, X = gl.AutoDensity(random_state=0, n_threads=1).fit(table), new.drop(columns="sold")
    gl.save(density.conditional("sold"), tmp_path / "view.json")
    view = gl.load(tmp_path / "view.json")
    assert view.classes_.tolist() == [0, 1]
    assert log_loss(sold, view.predict_proba(X)) < log_loss(sold, chance) + 0.03
    X, unknown = X[:30], X[:30].assign(sold=np.nan)
    assert_array_equal(density.impute(unknown).sold, view.predict(X))
    assert_allclose(view.score_samples(X), density.score_samples(unknown), 0.01)
    rows, labels = view.sample(300, given={"area": (130, 150)}, rng=0)
    assert rows.columns == list(X) and 0.8 < labels.mean() < 1
    assert (
        view.explain(X).shape == (30, 4)
        and view.impute(X.assign(area=np.nan), sold[:30]).area.between(30, 150).all()
    )
    gl.report(view, tmp_path / "view.html", X, sold[:30])


def test_a_column_that_cannot_be_predicted_is_named(density):
    with pytest.raises(ValueError, match=r"no column 'prize'.*'price'"):
        density.conditional("prize")
    with pytest.raises(ValueError, match=r"'same'.*never varied"):
        gl.AutoDensity().fit({"a": [1, 2, 3], "same": [5, 5, 5]}).conditional("same")


def test_a_regressor_draws_fills_and_scores(regressor):
    X, y = regressor.sample(2000, rng=0)
    assert (y - X.area * np.where(X.town == "Oak", 3, 2)).std() < 14
    new = shop(300, seed=1)[0]
    filled = regressor.impute(new.assign(area=np.nan), "price")
    assert (filled.area - new.area).std() < 7
    wrong = regressor.score_samples(new, new.price + 80)
    assert (regressor.score_samples(new, "price") > wrong).mean() > 0.95
    assert (regressor.anomaly_scores(new) > 0.95).mean() < 0.08
    assert regressor.anomaly_scores(new.assign(area=190.0)).min() > 0.99


def test_a_regressors_shares_are_the_shapley_values_of_its_predictions(regressor):
    row, names = shop(1, seed=1)[0], ["area", "sold", "town"]

    def worth(*known):
        return regressor.predict(row.assign(**{n: None for n in names if n not in known}))[0]

    gains = [worth("area", *rest) - worth(*rest) for rest in ([], ["sold"], ["town"], names[1:])]
    assert regressor.explain(row).area[0] == pytest.approx(np.dot(gains, [2, 1, 1, 2]) / 6)


def test_drawing_learns_nothing_else_and_no_rows_are_stored(monkeypatch):
    table, used = shop(120)[0], []
    with monkeypatch.context() as patch:
        for name in ("fit_density", "lazy_pools"):
            patch.setattr(table_module, name, lambda *_, name=name: used.append(name))
        gl.AutoDensity().fit(table).sample(5)
    assert not used
    model = gl.AutoDensity(random_state=0).fit(table)
    content = pickle.dumps(model)
    cells = model._rows(table).encoder.cells(slice(0, 120))
    assert not any(part.tobytes() in content for part in (*cells, *cells.T))
    assert pickle.loads(content).sample(9, rng=0).equals(model.sample(9, rng=0))


def test_a_lone_cell_gives_the_share_of_the_rows_that_have_it():
    rng, y = np.random.default_rng(0), np.arange(2000) % 4 == 0
    plan = np.where(rng.random(2000) < np.where(y, 0.05, 0.5), "long", "short")
    X = pd.DataFrame(rng.normal(size=(2000, 1)) + y[:, None] + rng.normal(size=(2000, 7)) / 9)
    X = X.add_prefix("x").assign(plan=plan)
    model = gl.AutoClassifier(trees=False, random_state=0).fit(X, y)
    row = pd.DataFrame(dict.fromkeys(X, np.nan) | {"plan": ["long"]})
    assert model.predict_proba(row)[0, 1] == pytest.approx(y[plan == "long"].mean(), abs=0.006)


def test_an_unseen_level_is_odd(density):
    new = shop(5, seed=1)[0].assign(town="Oka")
    with pytest.warns(UserWarning, match="Unseen"):
        scores, blame = density.anomaly_scores(new), density.anomaly_blame(new)
    assert scores.min() > 0.99 and set(blame.idxmax(axis=1)) == {"town"}
    assert density.anomaly_scores(new.assign(town=None)).min() < 0.9


def test_what_a_link_empties_stays_empty_except_for_the_imputer():
    rng = np.random.default_rng(0)
    dead = rng.random(200) < 0.4
    table = pd.DataFrame({"status": np.where(dead, "dead", "alive"), "age": rng.normal(60, 9, 200)})
    table["cause"] = np.where(dead, rng.choice(["heart", "lung"], 200), None)
    table.loc[:19, "age"] = np.nan
    for filled in (gl.impute(table), *gl.impute(table, draws=1, rng=0)):
        assert_array_equal(filled.cause.isna(), ~dead)
        assert filled.age.notna().all()
    assert gl.Imputer(random_state=0).fit_transform(table).notna().all(axis=None)


@pytest.mark.parametrize("kind", [gl.AutoDensity, gl.MixtureModel])
def test_a_fitted_models_draws_carry_the_uncertainty_of_a_mean(kind):
    """With nothing else to go by, 40 values know the mean no better for 160 drawn ones."""
    values = np.append(np.random.default_rng(0).normal(size=40), [np.nan] * 160)[:, None]
    tables = np.array(kind(random_state=0).fit(values).impute(values, draws=150, rng=0))[..., 0]
    pooled = gl.pool(tables.mean(axis=1), tables.var(axis=1, ddof=1) / 200)
    assert 0.9 < pooled["stderr"].item() / (np.nanstd(values) / np.sqrt(40)) < 1.35


def test_one_row_is_drawn_from_what_the_model_knows(density):
    row = pd.DataFrame({"area": [100.0], "sold": "yes", "price": np.nan, "town": "Oak"})
    prices = [table.price[0] for table in density.impute(row, draws=40, rng=0)]
    assert np.mean(prices) == pytest.approx(300, abs=10) and 5 < np.std(prices) < 22


def test_a_number_keeps_to_the_scale_of_its_category():
    table = case("range_by_type")
    by_test = table.groupby("test").result.agg(["mean", "std"])

    def far(rows):
        usual = by_test.loc[rows.test].to_numpy().T
        return (abs(rows.result - usual[0]) > 8 * usual[1]).mean()

    assert far(gl.impute(table)[table.result.isna()]) <= 0.02
    assert far(gl.AutoDensity(random_state=0).fit(table).sample(4000, rng=0)) <= 0.002


def test_fractional_weights_say_only_how_rows_compare():
    table, weights = shop(200)[0], np.random.default_rng(0).uniform(0.5, 1.5, 200)
    fits = (
        gl.AutoClassifier(trees=False, random_state=0).fit(table, "sold", weights * scale)
        for scale in (1, 1 / 256)
    )
    assert_allclose(*(model.predict_proba(table) for model in fits))


def test_a_wide_table_has_conditionals_of_bounded_width():
    rng = np.random.default_rng(0)
    truth = np.tile(rng.normal(size=(50, 3)), 30) + rng.normal(0, 0.3, (50, 90))
    missing = rng.random(truth.shape) < 0.1
    filled = gl.impute(np.where(missing, np.nan, truth))
    assert (filled - truth)[missing].std() < 0.42
    chain = gl.AutoDensity(trees=True, links=None).fit(truth[:12, :60])._fitted.part(Synthesizer)
    assert max(len(step.value.inputs) for step in chain.chain) <= MOST_INPUTS


def test_too_much_is_refused_before_the_work():
    with pytest.raises(ValueError, match="100,000 columns; the limit for imputing is 4,000"):
        gl.impute(np.full((2, 100_000), np.nan))
    with pytest.raises(ValueError, match="10,000 draws of 200,000 cells"):
        gl.impute(np.zeros((200_000, 1)), draws=10_000)


def test_formulas_among_other_columns_do_not_cost_the_mixture_its_components():
    rng = np.random.default_rng(0)
    minutes, plan = rng.normal(200, 50, (4, 1500)).round(1), rng.random(1500) < 0.3
    table = {f"minutes_{j}": x for j, x in enumerate(minutes)}
    table |= {f"charge_{j}": (0.17 * x).round(2) for j, x in enumerate(minutes)}
    table |= {"plan": plan, "messages": plan * rng.integers(10, 50, 1500)}
    new = gl.AutoDensity(trees=False, random_state=0).fit(table).sample(2000, rng=0)
    assert (new["plan"] == (new["messages"] > 0)).mean() > 0.9
