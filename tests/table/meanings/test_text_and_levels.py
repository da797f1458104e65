"""Text that is dates or numbers, flags and ordered categories."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from genlearn.table.meanings import base

N = 120
RNG = np.random.default_rng(0)
TIMES = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 10**6, N), "min")
AMOUNTS = RNG.normal(0, 3000, N).round(2)
CLASSES = np.arange(N) % 2
SWAPPED = str.maketrans(",.", ".,")
WRITTEN = {
    r"\d{4}-\d\d-\d\d": TIMES.strftime("%Y-%m-%d"),
    r"\d\d/\d\d/\d{4} \d\d:\d\d": TIMES.strftime("%d/%m/%Y %H:%M"),
    r"[A-Z][a-z]{2} \d\d, \d{4}": TIMES.strftime("%b %d, %Y"),
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ": TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"),
    r"-?\d+\.\d\d?": [str(x) for x in AMOUNTS],
    r"\$\d{1,3}(,\d{3})*\.\d\d": [f"${abs(x):,.2f}" for x in AMOUNTS],
    r"-?\d{1,3}(\.\d{3})*,\d\d €": [f"{x:,.2f} €".translate(SWAPPED) for x in AMOUNTS],
    r"\d+\.\d%": [f"{abs(x) / 100:.1f}%" for x in AMOUNTS],
}


@pytest.mark.filterwarnings("ignore:Read as numbers")
@pytest.mark.parametrize("form", WRITTEN)
def test_text_in_a_frame_means_what_it_does_in_a_file(form, tmp_path):
    frame, path = pd.DataFrame({"x": WRITTEN[form], "n": np.arange(N)}), tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    expected = gl.NaiveBayes().fit(path, CLASSES).predict_proba(path)
    np.testing.assert_allclose(gl.NaiveBayes().fit(path, CLASSES).predict_proba(frame), expected)
    gl.save(gl.NaiveBayes().fit(frame, CLASSES), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    for rows in (frame, path, gl.read_table(path)):
        np.testing.assert_allclose(model.predict_proba(rows), expected)
    assert model.sample(50, rng=0)[0]["x"].str.contains(f"^{form}$").all()


def test_a_later_file_has_the_order_of_days_of_the_first(tmp_path):
    frame = pd.DataFrame({"day": TIMES.strftime("%d/%m/%Y")})
    model = gl.NaiveBayes().fit(frame, TIMES > "2021-12-01")
    (path := tmp_path / "later.csv").write_text("day\n02/03/2022\n")
    expected = model.predict_proba(pd.DataFrame({"day": [pd.Timestamp("2022-03-02")]}))
    np.testing.assert_allclose(model.predict_proba(path), expected)
    with pytest.raises(ValueError, match=r"'day' must hold dates.*'soon'"):
        model.predict({"day": ["soon"]})


def test_text_is_filled_with_text_of_its_form():
    days = pd.date_range("2021-01-01", periods=N)
    frame = pd.DataFrame({"day": days.strftime("%d.%m.%Y"), "n": np.arange(N) + 0.5})
    filled = gl.impute(frame.assign(day=frame["day"].mask(frame.index % 9 == 4)))["day"]
    assert abs(pd.to_datetime(filled, format="%d.%m.%Y") - days).max() <= pd.Timedelta(days=2)


def test_text_dates_put_a_groups_rows_in_order():
    frame = pd.DataFrame({"patient_id": np.arange(N) // 4, "x": AMOUNTS})
    frame["seen"] = TIMES.sort_values().strftime("%d/%m/%Y %H:%M")
    with pytest.warns(UserWarning, match="key of groups"):
        assert gl.Imputer(trees=False).fit(frame).time_ == "seen"


def test_kinds_keeps_text_as_levels():
    frame = pd.DataFrame({"grade": ["1", "2", "4"] * 10})
    model = gl.AutoClassifier(kinds={"grade": "category"}).fit(frame, ["a", "b", "a"] * 10)
    with pytest.warns(UserWarning, match="Unseen categories"):
        model.predict({"grade": ["3"]})
    with pytest.raises(ValueError, match="'n' holds no dates"):
        gl.AutoDensity(kinds={"n": "date"}).fit({"n": AMOUNTS})


@pytest.mark.parametrize("levels", [(0, 1), (1.5, 4.0)])
def test_a_flag_is_filled_with_a_level_unless_for_a_model(levels):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    rows = np.column_stack([x, np.where(x + rng.normal(size=300) > 0, levels[1], levels[0])])
    rows[::4, 1] = np.nan
    assert set(gl.impute(rows)[:, 1]) == set(gl.impute(rows, draws=1)[0][:, 1]) == set(levels)
    means = gl.Imputer(random_state=0).fit_transform(rows)[::4, 1]
    assert ((means > levels[0]) & (means < levels[1])).mean() > 0.8


@pytest.mark.parametrize("first", [0, 1])
def test_independent_coins_are_one_cluster(first):
    coins = first + np.random.default_rng(first).integers(2, size=(400, 4))
    model = gl.MixtureModel(random_state=0).fit(pl.DataFrame(coins, schema=list("abcd")))
    assert model.n_components_ == 1
    plain = gl.MixtureModel(n_components=1, shrinkage=0).fit(coins)
    np.testing.assert_allclose(plain.means_[0], coins.mean(axis=0))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_category_keeps_its_order(library, tmp_path):
    order = ["none", "mild", "moderate", "severe"]
    levels = [order[k] for k in np.arange(N) % 4]
    frame = pd.DataFrame({"pain": pd.Categorical(levels, order, ordered=True), "x": AMOUNTS})
    if library == "polars":
        frame = pl.DataFrame({"pain": pl.Series(levels, dtype=pl.Enum(order)), "x": AMOUNTS})
    density = gl.AutoDensity(trees=False, random_state=0).fit(frame)
    assert density.conditional("pain").classes_.tolist() == order
    gl.save(density, tmp_path / "model.json")
    assert gl.load(tmp_path / "model.json").sample(9, rng=0)["pain"].dtype == pl.Enum(order)


def test_a_new_meaning_is_one_class(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Parity(base.Meaning):
        @classmethod
        def of_cells(cls, column, profile):
            return cls() if column.name == "house" else None

        def parts(self):
            return (base.ColumnPart("side", 2),)

        def split(self, cells):
            return [cells % 2]

    monkeypatch.setattr("genlearn.io.sources.meanings.MEANINGS", [*base.MEANINGS, Parity])
    houses = np.random.default_rng(0).permutation(300)
    model = gl.AutoClassifier(random_state=0).fit({"house": houses[:200]}, houses[:200] % 2)
    assert model.score({"house": houses[200:]}, houses[200:] % 2) == 1
