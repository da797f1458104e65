"""`genlearn impute` with no model."""

from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import genlearn as gl


def test_it_fits_and_fills_and_carries_what_it_ignores(genlearn, penguins):
    penguins.assign(ring="007").to_csv("ringed.csv", index=False)
    genlearn("impute ringed.csv --ignore ring,sex --output filled.csv")
    filled = pd.read_csv("filled.csv", dtype={"ring": str})
    assert set(filled.pop("ring")) == {"007"}
    assert filled.columns[filled.isna().any()].tolist() == ["sex"]
    assert filled.mask(penguins.isna()).equals(penguins)


def test_it_numbers_its_draws(genlearn, penguins):
    drawn = genlearn("impute penguins.csv --draws 2 --seed 1").rows
    assert drawn.draw.tolist() == [1, 2] * len(penguins)
    assert drawn.notna().all().all()
    assert drawn.equals(genlearn("impute penguins.csv --draws 2 --seed 1").rows)


def test_mistakes_are_named_and_lose_nothing(genlearn):
    before = Path("penguins.csv").read_bytes()
    assert "Name the table" in genlearn("impute model.json").error
    assert "would overwrite" in genlearn("impute penguins.csv --output penguins.csv").error
    assert Path("penguins.csv").read_bytes() == before


def test_it_fills_without_trees_as_the_library_does(genlearn, penguins):
    filled = genlearn("impute penguins.csv --no-trees").rows
    expected = gl.impute(penguins, trees=False)
    assert_allclose(filled.bill_length_mm, expected.bill_length_mm)
    assert "to train" in genlearn("impute model.json penguins.csv --no-trees").error
