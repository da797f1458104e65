"""The commands sample, impute and anomalies."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import genlearn as gl
from genlearn.cli import main
from tests.support import mixed_table


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = mixed_table(holes=0.1)
    X.assign(tree=np.where(y == "ash", "<=ash", y)).to_csv("rows.csv", index=False)
    gl.save(gl.GaussianDiscriminant().fit(gl.read_table("rows.csv"), "tree"), "model.json")
    return gl.load("model.json")


@pytest.fixture
def run(capsysbinary):
    def run(command, *words):
        assert main([command, "model.json", *words]) == 0
        out = capsysbinary.readouterr().out
        return pl.read_csv(io.BytesIO(out), infer_schema_length=None) if out else None

    return run


def test_sample_streams_the_rows_that_python_draws(model, run):
    run("sample", "--rows", "70000", "--seed", "4", "--output", "new.parquet")
    new, labels = model.sample(70_000, rng=4)
    assert_frame_equal(pl.read_parquet("new.parquet"), new.with_columns(tree=labels))


def test_sample_meets_conditions_and_bounds(model, run):
    given = [
        "tree=<=ash",
        "colour=red",
        "colour=grey",
        "visits=3..4",
        "length=..-1",
        "insured=true",
    ]
    new = run("sample", "--rows=900", "--bounds=width=1..2", *(f"--given={word}" for word in given))
    assert len(new) == 900
    assert (set(new["tree"]), set(new["visits"]), set(new["insured"])) == (
        {"<=ash"},
        {3, 4},
        {True},
    )
    assert set(new["colour"]) <= {"red", "grey"}
    assert new["length"].max() <= -1
    assert new["width"].is_between(1, 2).all()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("colur=red", "Did you mean 'colour'"),
        ("colour=pink", "no level 'pink'"),
        ("visits=5..2", "is empty"),
        ("visits=-4", "probability zero"),
        ("visits", "takes COL=VALUE"),
    ],
)
def test_a_wrong_condition_is_one_message(model, capsys, given, cause):
    assert main(["sample", "model.json", "--rows", "5", "--given", given]) != 0
    out, error = capsys.readouterr()
    assert not out
    assert cause in " ".join(error.split())


def test_impute_uses_known_classes_and_carries_other_columns(model, run):
    table = gl.read_table("rows.csv")
    known = table.with_columns(pl.when(pl.int_range(300) % 2 == 0).then("tree"), id=pl.lit("007"))
    known.write_csv("known.csv", null_value="NA")
    run("impute", "known.csv", "--output", "filled.parquet")
    filled, numbers = pl.read_parquet("filled.parquet"), ["length", "width", "visits"]
    assert_allclose(filled[numbers], model.impute(known, "tree")[numbers])
    assert set(filled["id"]) == {"007"}
    blind = run("impute", "known.csv", "--ignore", "tree")
    assert_allclose(blind[numbers], model.impute(known)[numbers])


def test_impute_leaves_whole_numbers_as_they_were_written(model, run):
    Path("few.csv").write_text("count\n-3\nNA\n4\n")
    gl.save(gl.MixtureModel(n_components=1).fit("few.csv"), "model.json")
    run("impute", "few.csv", "--output", "filled.csv")
    assert Path("filled.csv").read_text() == "count\n-3\n0.5\n4\n"


def test_impute_numbers_its_draws(model, run):
    drawn = run("impute", "rows.csv", "--draws", "3", "--seed", "1")
    assert drawn["draw"].to_list() == [1, 2, 3] * 300
    assert drawn["tree"][::3].equals(gl.read_table("rows.csv")["tree"])
    assert drawn.null_count().sum_horizontal().item() == 0
    assert drawn.equals(run("impute", "rows.csv", "--draws", "3", "--seed", "1"))


def test_anomalies_names_the_odd_row_and_cell(model, run):
    table = gl.read_table("rows.csv")
    table[6, "length"] = 40.0
    table.write_csv("odd.csv")
    scored = run("anomalies", "odd.csv", "--keep", "tree")
    assert scored.columns == ["tree", "anomaly_score", "blame_1", "blame_2", "blame_3"]
    assert_allclose(scored["anomaly_score"], model.anomaly_scores(table))
    flagged = run("anomalies", "odd.csv", "--threshold", "0.99", "--blame", "1")
    assert len(flagged) == (scored["anomaly_score"] >= 0.99).sum()
    assert flagged.filter(row=7)["blame_1"].item() == "length"
    assert run("anomalies", "odd.csv", "--threshold", "1").is_empty()


def test_no_command_imports_scikit_learn(model):
    script = """
import sys
from genlearn.cli import main
for words in ("sample", "--rows=2"), ("impute", "rows.csv"), ("anomalies", "rows.csv"):
    assert main([words[0], "model.json", words[1]]) == 0
assert not {"sklearn", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("text", ["30-40", "30:40"])
def test_a_range_in_another_notation_is_told_the_right_one(genlearn, text):
    assert (
        "LOW..HIGH" in genlearn(f"sample model.json --rows 1 --given bill_length_mm={text}").error
    )
