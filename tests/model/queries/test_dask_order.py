"""An answer on a Dask frame stays with its row, or is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import genlearn as gl

dd = pytest.importorskip("dask.dataframe")

rng = np.random.default_rng(0)
y = rng.integers(2, size=120)
TABLE = pd.DataFrame(
    {"x": 20 * y + rng.normal(size=120), "y": y, "site": rng.integers(6, size=120)}
).assign(key=rng.permutation(120))
SITES = pd.DataFrame({"site": range(6), "beds": range(6)})
REORDERED = {
    "ties": lambda frame: frame.sort_values("site"),
    "tied index": lambda frame: frame.set_index("site"),
    "merge": lambda frame: frame.merge(dd.from_pandas(SITES, 3), on="site").assign(more=1),
    "sorted, then shuffled": lambda frame: frame.sort_values("key").shuffle("site"),
}
FIXED = {
    "distinct keys": lambda frame: frame.shuffle("site").sort_values("key")[["x", "y"]],
    "distinct index": lambda frame: frame.set_index("key"),
    "lookup": lambda frame: frame.merge(SITES, on="site"),
    "two levels of index": lambda frame: frame.groupby(["site", "key"]).first(),
}


@pytest.fixture(scope="module")
def model():
    return gl.NaiveBayes().fit(TABLE[["x"]], y)


@pytest.mark.parametrize("name", FIXED)
def test_answers_follow_an_order_that_is_fixed(model, name):
    frame = FIXED[name](dd.from_pandas(TABLE, 3))
    assert_array_equal(model.predict(frame).compute(), frame.compute().y)


@pytest.mark.parametrize("name", REORDERED)
def test_an_order_left_to_chance_is_refused_and_the_remedy_works(model, name):
    frame = REORDERED[name](dd.from_pandas(TABLE, 3))
    with pytest.raises(ValueError, match=r"another order.*X\.persist\(\)"):
        model.predict(frame)
    frame = frame.persist()
    assert_array_equal(model.predict(frame).compute(), frame.y.compute())


def test_labels_in_memory_are_not_matched_to_shuffled_rows(model):
    frame = dd.from_pandas(TABLE, 3).sort_values("site")
    with pytest.raises(ValueError, match=r"values of y.*column's name"):
        gl.NaiveBayes().fit(frame[["x"]], y)
    assert model.score(frame, "y") == 1
