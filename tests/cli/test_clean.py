import io
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def spoilt(genlearn, penguins):
    table = penguins[["species", "bill_length_mm", "body_mass_g"]].copy()
    table.loc[4, "body_mass_g"] *= 100
    table.to_csv("spoilt.csv", index=False)
    return table


def test_a_copy_is_repaired(genlearn, penguins, spoilt):
    result = genlearn("clean spoilt.csv -o new.csv --changes changes.csv --report page.html")
    assert result.status == 0 and "100 times too large" in result.out
    pd.testing.assert_frame_equal(pd.read_csv("new.csv"), penguins[spoilt.columns])
    assert pd.read_csv("changes.csv")["row"].tolist() == [4] and Path("page.html").exists()


def test_an_ignored_column_is_left_alone(genlearn, spoilt):
    result = genlearn("clean spoilt.csv --ignore body_mass_g")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.out)), spoilt)


@pytest.mark.parametrize("flag", ["--output", "--changes", "--doubtful"])
def test_the_input_is_never_written(genlearn, spoilt, flag):
    assert "overwrite" in genlearn(f"clean spoilt.csv {flag} spoilt.csv").error


def test_anomalies_need_no_model(genlearn, spoilt):
    found = pd.read_csv(io.StringIO(genlearn("anomalies spoilt.csv --threshold 0.99").out))
    assert found[["row", "blame_1"]].to_numpy().tolist() == [[5, "body_mass_g"]]
