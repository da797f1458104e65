import datetime
import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import genlearn as gl
from genlearn.core import limits
from genlearn.io.codec import encode_array
from genlearn.model.file import _checksum
from tests.support import mixed_table

X, y = mixed_table(holes=0.1)
LOSS = {
    label: {"fell": cost, "keep": 1} for label, cost in [("ash", 0), ("birch", 2), ("cedar", 3)]
}


@pytest.fixture
def path(tmp_path):
    gl.save(gl.NaiveBayes().fit(X, y), tmp_path / "model.json")
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "model",
    [
        gl.NaiveBayes(families={"visits": "categorical", 4: "bernoulli"}, missing="evidence"),
        gl.GaussianDiscriminant(loss=LOSS, priors=[0.5, 0.5, 0]),
        gl.GaussianDiscriminant(shared=False, shrinkage=0.1),
    ],
)
def test_a_loaded_model_is_the_same(model, path):
    gl.save(model.fit(X.assign(blank=np.nan), y), path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    loaded, rows = gl.load(path), X.assign(blank=1.0)
    assert loaded.get_params() == model.get_params()
    for method in ("predict_proba", "decide", "score_samples"):
        assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))


@pytest.mark.parametrize(
    "labels",
    [[-1, 1], [False, True], ["1", "é\n"], [0.5, 2.0], [datetime.time(1), datetime.time(2)]],
)
def test_labels_keep_their_types(labels, path):
    gl.save(gl.NaiveBayes().fit([[0.0], [1.0]], labels), path)
    loaded = gl.load(path).classes_.tolist()
    assert [(type(label), label) for label in loaded] == [(type(label), label) for label in labels]


def test_intervals_are_saved_as_their_text(path):
    banded = X.assign(length=pd.cut(X.length, 4))
    model = gl.NaiveBayes().fit(banded, y)
    gl.save(model, path)
    assert_array_equal(gl.load(path).predict_proba(banded), model.predict_proba(banded))


def test_a_loaded_model_takes_more_rows(path):
    twice = gl.NaiveBayes().fit(pd.concat([X, X]), np.tile(y, 2))
    assert_allclose(gl.load(path).partial_fit(X, y).predict_proba(X), twice.predict_proba(X))


def rewritten(change, seal=False):
    def damage(text):
        document = json.loads(text)
        change(document)
        return json.dumps(document | {"checksum": _checksum(document)} if seal else document)

    return damage


def widths(document):
    return document["model"]["parts"][0]["joint"]["factors"][1]["widths"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:500], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[1, 2]", "not a genlearn model file"),
        (lambda text: text.replace("0.", "1.", 1), "checksum"),
        (rewritten(lambda document: document.update(version=99)), "newer genlearn"),
        (rewritten(lambda document: document.pop("model")), "damaged. It lacks"),
        (rewritten(lambda document: document.update(estimator="os.system"), True), "does not know"),
        (rewritten(lambda document: widths(document).update(values=[2, 4]), True), "damaged"),
        (rewritten(lambda document: document["model"].update(type="code"), True), "damaged"),
    ],
)
def test_a_bad_file_names_its_fault(path, damage, cause):
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=cause):
        gl.load(path)


def test_other_indentation_and_a_byte_order_mark_do_no_harm(path):
    expected = gl.load(path).predict_proba(X)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(gl.load(path).predict_proba(X), expected)


def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    before = path.read_bytes()
    with pytest.raises(ValueError, match="not fitted"):
        gl.save(gl.NaiveBayes(), path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        gl.save(gl.GaussianDiscriminant().fit(X, y), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def part(document):
    return document["model"]["parts"][0]["joint"]


def first_value(find, value):
    return lambda document: find(part(document))["values"].__setitem__(0, value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document: document["model"].update(parts=[]), "no parts"),
        (lambda document: part(document).update(factors=[]), "each column once"),
        (lambda document: part(document)["factors"].pop(), "each column once"),
        (first_value(lambda joint: joint["weights"], -1.0), "weights has a value of -1.0"),
        (first_value(lambda joint: joint["priors"], 0.99), "priors do not add up"),
        (first_value(lambda joint: joint["factors"][0]["mean"], "inf"), "mean has a value of inf"),
        (
            first_value(lambda joint: joint["factors"][0]["variance"], -2.0),
            "variance has a value of -2.0",
        ),
        (
            first_value(lambda joint: joint["factors"][1]["probabilities"], "nan"),
            "probabilities has a value of nan",
        ),
    ],
)
def test_impossible_values_are_refused_despite_a_valid_checksum(path, change, cause):
    path.write_text(rewritten(change, seal=True)(path.read_text()))
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        gl.load(path)


def test_packed_arrays_are_limited_in_their_sum(path, monkeypatch):
    megabyte = encode_array(np.zeros(125_000))
    add = rewritten(lambda document: document["options"].update(more=[megabyte] * 3), seal=True)
    path.write_text(add(path.read_text()))
    monkeypatch.setattr(limits, "FILE_BYTES", 2_000_000)
    with pytest.raises(ValueError, match="arrays claim 3,00"):
        gl.load(path)
