"""Identifiers and free text are left out, and nothing else is."""

import numpy as np
import pytest

import genlearn as gl
from tests.support import mixed_table

N = 120
X, Y = mixed_table(n=N)
CODES = [f"P{i:04}" for i in range(N)]


def used(model):
    return [column.name for column in model._model.schema.columns]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("barcode", CODES),
        ("patient_id", np.arange(N) + 1000),
        ("PassengerId", np.arange(N)),
        ("Unnamed: 0", np.arange(N)),
        ("history", [f"seen {i % 70} times before today" for i in range(N)]),
    ],
)
def test_left_out_with_a_note(name, values):
    with pytest.warns(UserWarning, match=f"Left out.*'{name}'"):
        model = gl.NaiveBayes().fit(X.assign(**{name: values}), Y)
    np.testing.assert_array_equal(
        model.predict_proba(X), gl.NaiveBayes().fit(X, Y).predict_proba(X)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(N) + 1900),
        ("lipid", np.arange(N) * 7),
        ("clinic_id", np.arange(N) % 12),
        ("country", [f"c{i % 80}" for i in range(N)]),
        ("answer", ["I do not agree at all", "I agree with it a lot"] * (N // 2)),
        ("zip", ["01234", "02345", "03456", "EC1"] * (N // 4)),
    ],
)
def test_real_features_stay(name, values):
    assert name in used(gl.NaiveBayes().fit(X.assign(**{name: values}), Y))


def test_small_tables_and_tables_of_counts_keep_their_levels():
    table = X.assign(town=CODES)
    assert "town" in used(gl.NaiveBayes().fit(table[:30], Y[:30]))
    assert "town" in used(gl.NaiveBayes().fit(table, Y, sample_weight=np.full(N, 20)))


def test_rows_of_zero_weight_do_not_count():
    towns = [f"t{i % 3}" if i < 12 else code for i, code in enumerate(CODES)]
    table = X.assign(town=towns, length=[x if i < 12 else None for i, x in enumerate(X.length)])
    assert "town" in used(gl.NaiveBayes().fit(table, Y, sample_weight=np.arange(N) < 12))


def test_later_batches_follow_the_first():
    table = X.assign(id=CODES)
    with pytest.warns(UserWarning, match="Left out"):
        model = gl.NaiveBayes().partial_fit(table[:100], Y[:100])
    model.partial_fit(table[100:103], Y[100:103]).partial_fit(table[103:], Y[103:])
    np.testing.assert_allclose(model.predict_proba(X), gl.NaiveBayes().fit(X, Y).predict_proba(X))


def test_overrides(tmp_path):
    table = X.assign(id=CODES)
    assert "id" in used(gl.NaiveBayes().fit(table.astype({"id": "category"}), Y))
    assert "id" in used(gl.NaiveBayes(families={"id": "categorical"}).fit(table, Y))
    table.assign(row_id=range(N), y=Y).to_csv(tmp_path / "t.csv", index=False)
    for read in (gl.read_table, gl.scan_table):
        rows = read(tmp_path / "t.csv", kinds={"id": "category", "row_id": "number"})
        assert {"id", "row_id"} <= set(used(gl.NaiveBayes().fit(rows, "y")))


@pytest.mark.parametrize("convert", [float, str])
def test_a_word_among_a_frame_s_numbers_is_refused(convert):
    table = X.assign(length=["n.d." if i == 7 else convert(x) for i, x in enumerate(X.length)])
    with pytest.raises(ValueError, match=r"'length' holds 'n\.d\.' in row 7.*categorical"):
        gl.NaiveBayes().fit(table, Y)
