"""Files of format version 1, which every later release must open with the same answers.

The files and `answers.json` were written once. Never write them again: add new ones instead.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl
from genlearn.storage.legacy import FORMAT_1

GOLDEN = Path(__file__).parent / "golden"
ANSWERS = json.loads((GOLDEN / "answers.json").read_text())
ROWS = pl.DataFrame(ANSWERS["rows"])


@pytest.mark.parametrize("name", ANSWERS["models"])
def test_a_released_file_gives_its_old_answers(name):
    model = gl.load(GOLDEN / f"{name}.json")
    for method, expected in ANSWERS["models"][name].items():
        found = getattr(model, method)(ROWS)
        if found.dtype.kind == "f":
            assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
        else:
            assert found.tolist() == expected


def test_a_released_generator_still_samples():
    X, y = gl.load(GOLDEN / "gan.json").sample(200, rng=0)
    assert X.columns == ROWS.columns
    assert set(np.asarray(y)) == {"ash", "birch", "cedar"}


def test_released_statistics_still_add_up():
    model = gl.load(GOLDEN / "pure_qda.json")
    # Twice the rows outweigh the smoothing of levels more, so only the numbers are compared.
    rows = ROWS.with_columns(colour=None, insured=None)
    assert_allclose(gl.merge([model, model]).predict_proba(rows), model.predict_proba(rows))


def test_the_files_hold_every_record_that_has_changed():
    text = "".join(path.read_text() for path in GOLDEN.glob("*.json"))
    assert [name for name in FORMAT_1 if f'"type": "{name}"' not in text] == []
