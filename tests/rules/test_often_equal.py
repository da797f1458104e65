import numpy as np
import polars as pl
import pytest

import genlearn as gl
from tests.rules.test_links import texts

RNG, N = np.random.default_rng(0), 600
SAME = RNG.random(N) < 0.7
BILLED = RNG.lognormal(5, 1, N).round(2)
TOWNS = np.char.add("town ", RNG.integers(40, size=(2, N)).astype(str))
TABLES = {
    "part payments": (BILLED, np.where(SAME, BILLED, (BILLED * RNG.random(N)).round(2))),
    "corrections": (BILLED, np.where(SAME, BILLED, (BILLED * RNG.lognormal(0, 0.3, N)).round(2))),
    "towns": (TOWNS[0], np.where(SAME, TOWNS[0], TOWNS[1])),
}


def share(rows):
    return (rows["first"].cast(str) == rows["second"].cast(str)).mean()


@pytest.mark.parametrize(
    ("name", "trees"), [("part payments", True), ("corrections", False), ("towns", True)]
)
def test_new_rows_and_draws_are_equal_as_often(name, trees, tmp_path):
    table = pl.DataFrame(dict(zip(["first", "second"], TABLES[name], strict=True)))
    gl.save(gl.AutoDensity(trees=trees, random_state=0).fit(table), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert "second often equals first" in model.links_
    assert sorted(texts(table, model.links_)) == sorted(model.links_)
    assert share(model.sample(2000, rng=0)) == pytest.approx(share(table), abs=0.05)
    holed = table.with_columns(second=pl.when(pl.int_range(N) >= 250).then("second"))
    assert share(gl.impute(holed, draws=1, rng=0)[0][:250]) == pytest.approx(0.7, abs=0.1)


def test_close_or_often_zero_is_not_equal():
    age = RNG.integers(20, 80, N)
    amounts = np.where(SAME, 0, RNG.lognormal(3, 1, (2, N))).round(2)
    table = {"age": age, "spouse": age + RNG.normal(0, 1, N).round(), "a": amounts[0]}
    assert texts(table | {"b": amounts[1]}) == []
