import numpy as np
import pandas as pd
import pytest

import genlearn as gl

SIGNS = {"income": -1, "debt": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|beyond)")


def loans(n=500):
    """The true risk waves, and so breaks both constraints."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["income", "debt", "age"])
    table["home"] = rng.choice(["owns", "rents", "other"], n)
    rents = table["home"] == "rents"
    risk = 2 * np.sin(3 * table["income"]) - table["income"] + table["debt"] * (2 - 3 * rents)
    risk += table["age"] * table["debt"] + rng.normal(size=n) * np.exp(table["income"] / 3)
    return table.mask(rng.random(table.shape) < 0.08), risk.to_numpy()


def least_steps(predict, table):
    """For each constraint, the worst step along a grid, under all patterns of empty cells."""
    rows = table.dropna().head(32)
    rows = rows.mask((np.arange(32)[:, None] >> np.arange(4)) % 2 == 1)
    grid = np.concatenate([[-1e6, -30, -6], np.linspace(-3, 3, 19), [6, 30, 1e6]])
    for name, sign in SIGNS.items():
        swept = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, 32)})
        steps = sign * np.diff(predict(swept).reshape(32, len(grid), -1), axis=1)
        assert steps.sum() > 1
        yield steps.min()


@pytest.mark.parametrize("missing", ["ignore", "evidence"])
def test_a_probability_moves_one_way(missing, tmp_path):
    table, risk = loans()
    model = gl.AutoClassifier(monotone=SIGNS, missing=missing, random_state=0).fit(table, risk > 0)
    assert min(least_steps(lambda rows: model.predict_proba(rows)[:, 1], table)) > -1e-12
    if missing == "ignore":
        gl.save(model, tmp_path / "model.json")
        loaded = gl.load(tmp_path / "model.json")
        assert loaded.monotone == SIGNS
        np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))


def test_the_free_model_breaks_the_constraints():
    table, risk = loans()
    model = gl.AutoClassifier(random_state=0).fit(table, risk > 0)
    assert min(least_steps(lambda rows: model.predict_proba(rows)[:, 1], table)) < -0.01


@pytest.mark.parametrize("shape", [np.asarray, lambda risk: np.maximum(risk, 0).round(1) ** 2])
def test_a_mean_and_quantiles_move_one_way(shape):
    table, risk = loans()
    model = gl.AutoRegressor(monotone=SIGNS, random_state=0).fit(table, shape(risk))
    for predict in model.predict, model.predict_quantiles:
        assert min(least_steps(predict, table)) > -1e-9


def test_every_column_may_be_constrained():
    x = np.random.default_rng(0).normal(size=(200, 1))
    model = gl.AutoClassifier(monotone={0: 1}, random_state=0).fit(x, x[:, 0] > 0)
    low, high = model.predict_proba([[-1.0], [1.0]])[:, 1]
    assert low < 0.1 and high > 0.9


@pytest.mark.parametrize(
    ("options", "classes", "message"),
    [
        ({"monotone": {"home": 1}}, 2, "is a category"),
        ({"monotone": {"dept": 1}}, 2, "no column"),
        ({"monotone": {"debt": 2}}, 2, "the sign 2"),
        ({"monotone": ["debt"]}, 2, "maps columns"),
        ({"monotone": SIGNS}, 3, "two classes"),
        ({"monotone": SIGNS, "trees": False}, 2, "boosted trees"),
    ],
)
def test_what_cannot_be_promised_is_refused(options, classes, message):
    with pytest.raises(ValueError, match=message):
        gl.AutoClassifier(**options).fit(loans(60)[0], np.arange(60) % classes)
