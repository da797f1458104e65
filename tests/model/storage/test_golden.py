"""Files of each format version, which every later release must open with the same answers.

The files and `answers.json` were written once. Never write them again: add new ones instead.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import genlearn as gl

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


SECOND = json.loads(gzip.decompress((GOLDEN / "format_2.json.gz").read_bytes()))


@pytest.mark.parametrize("name", SECOND["files"])
def test_a_file_of_format_2_gives_its_old_answers(name, tmp_path):
    (path := tmp_path / "model.json").write_text(json.dumps(SECOND["files"][name]))
    model, rows = gl.load(path), pl.DataFrame(SECOND["rows"])
    for method, expected in SECOND["answers"][name].items():
        own = rows.select(SECOND["columns"][name])
        assert_allclose(getattr(model, method)(own), expected, rtol=1e-7, atol=1e-10)
    if name == "density":
        new = model.sample(50, rng=0)
        assert (new["parts"] + new["labour"] == new["total"]).all()
        assert model.impute(rows)["length"].null_count() == 0


def test_the_files_hold_every_released_kind_of_record():
    """Records that no release has written are saved and loaded by their own tests."""
    text = "".join(path.read_text() for path in GOLDEN.glob("*.json")) + json.dumps(SECOND)
    released = (GOLDEN / "released_records.txt").read_text().split()
    assert [name for name in released if f'"type": "{name}"' not in text] == []
