"""Estimators that release 1 pickled, which every later release must load with the same answers.

The pickles and `answers.json` were written once, at commit 6ecfb85, after the estimators had been
used. Never write them again: add new ones instead.
"""

import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import genlearn as gl

# scikit-learn warns of its own Pipeline under any version but the one that pickled it.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

PICKLES = Path(__file__).parent / "pickles"
ANSWERS = json.loads((PICKLES / "answers.json").read_text())
ROWS = pl.DataFrame(ANSWERS["rows"])
METHODS = {
    name: answers
    for name, answers in ANSWERS["models"].items()
    if name not in ("gan", "imputer", "pipeline")
}


def released(name):
    return pickle.loads(gzip.decompress((PICKLES / f"{name}.pickle.gz").read_bytes()))


def assert_same(found, expected):
    if np.asarray(found).dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    else:
        assert list(found) == expected


@pytest.mark.parametrize("name", METHODS)
def test_it_gives_its_old_answers_also_when_saved_again(name, tmp_path):
    model = released(name)
    gl.save(model, tmp_path / "model.json")
    for again in (model, pickle.loads(pickle.dumps(model)), gl.load(tmp_path / "model.json")):
        for method, expected in METHODS[name].items():
            assert_same(getattr(again, method)(ROWS), expected)


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_it_has_every_option_of_today(name):
    model = released(name)
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"multinomial", "threshold"}))
def test_it_still_generates(name):
    model = released(name)
    assert model.sample(5, rng=0)[0].columns == ROWS.columns
    assert not any(model.impute(ROWS).null_count().row(0))
    assert (abs(model.anomaly_scores(ROWS) - 0.5) <= 0.5).all()
    assert len(model.sample(5, given={"length": (0, 1)}, rng=0)[0]) == 5


def test_a_pipeline_with_an_imputer():
    numbers = ROWS.select("length", "width", "visits").to_numpy().astype(float)
    expected = ANSWERS["models"]["pipeline"]["predict_proba"]
    assert_same(released("pipeline").predict_proba(numbers), expected)


def test_an_imputer_and_a_generator():
    tables = released("imputer").transform(ROWS), released("gan").sample(4, rng=0)[0]
    expected = ANSWERS["models"]["imputer"]["transform"], ANSWERS["models"]["gan"]["sample"]
    for table, columns in zip(tables, expected, strict=True):
        for name, values in columns.items():
            assert_same(table[name].to_numpy(), values)


def test_it_takes_more_rows_by_its_old_rule():
    more = ANSWERS["more"]
    model = released("qda").partial_fit(pl.DataFrame(more["rows"]), more["labels"])
    assert_same(model.predict_proba(ROWS), more["predict_proba"])


def test_it_loads_before_anything_else_is_imported():
    script = "import gzip, pickle, sys; print(pickle.load(gzip.open(sys.argv[1])).classes_)"
    command = [sys.executable, "-c", script, PICKLES / "families.pickle.gz"]
    assert "birch" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
