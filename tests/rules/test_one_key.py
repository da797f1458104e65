"""Tables in which every column follows from one key, so that nearly all rows are repeats."""

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from tests.rules.test_links import texts


def places(town):
    return pl.DataFrame(
        {
            "town": [f"town {i}" for i in town],
            "county": [f"county {i % 10}" for i in town],
            "size": 1000 + town * 7919 % 9000,
            "region": [f"region {i % 10 % 3}" for i in town],
        }
    )


@pytest.mark.parametrize(
    "town", [np.random.default_rng(0).integers(40, size=800), np.arange(900) % 90]
)
def test_new_rows_keep_the_lookups_and_the_audit_sees_others_break_them(town):
    table = places(town)
    model = gl.AutoDensity(random_state=0).fit(table)
    assert {"town -> county", "town -> size", "county -> region"} == set(model.links_)
    assert set(model.sample(1000, rng=0).rows()) <= set(table.rows())
    wrong = table.with_columns(county=pl.col("county").shuffle(0))
    assert "town -> county" in " ".join(gl.audit(table, wrong, rng=0).warnings)


def test_the_label_of_copied_rows_is_no_key():
    assert texts(places(np.arange(400) % 100)) == ["county -> region"]
