"""Regression at the command line and in reports."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss, r2_score

import genlearn as gl
from tests.cli.running import in_process


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.uniform(30, 150, 80).round(1), "town": ["Ash", "Elm"] * 40})
    table["<rent>"] = (8 * table.area + rng.normal(0, 40, 80)).round()
    return table, gl.AutoRegressor(random_state=0).fit(table, "<rent>")


@pytest.fixture
def genlearn(tmp_path, monkeypatch, capsys, trained):
    monkeypatch.chdir(tmp_path)
    trained[0].to_csv("flats.csv", index=False)
    gl.save(trained[1], "model.json")
    return functools.partial(in_process, capsys)


def test_train_fits_as_the_library_does_and_cross_validates(genlearn, trained):
    command = "train flats.csv -t <rent> --model regression -o new.json --folds 2 --json"
    record = genlearn(f"{command} --loss under=3,over=1 --report page.html").json
    table, model = trained
    assert_allclose(gl.load("new.json").decide(table), model.predict_quantiles(table, 0.75)[:, 0])
    assert record["loss"] == {"under": 3, "over": 1} and record["cross_validation"]["rows"] == 80
    assert 30 < record["cross_validation"]["rmse"] < 70
    page = Path("page.html").read_text("utf-8")
    assert "Cross-validated in 2 folds" in page and "Coverage by level" in page
    assert "&lt;rent&gt;" in page and "<rent>" not in page


def test_predict_writes_the_answers_of_the_library(genlearn, trained):
    options = "--level 0.8 --quantiles 0.25,0.5 --loss absolute --explain --keep town"
    rows, (table, model) = genlearn(f"predict model.json flats.csv {options}").rows, trained
    assert list(rows)[:7] == ["town", "decision", "mean", "low", "high", "q_0.25", "q_0.5"]
    assert_allclose(rows[["low", "high"]], model.predict_interval(table, 0.8))
    assert_allclose(rows["decision"], rows["q_0.5"])
    assert_allclose(rows[["baseline", "why_area", "why_town"]].sum(axis=1), model.predict(table))


def test_evaluate_agrees_with_scikit_learn(genlearn, trained):
    record, (table, model) = genlearn("evaluate model.json flats.csv --json").json, trained
    truth, levels = table["<rent>"], np.arange(0.01, 1, 0.02)
    quantiles = zip(model.predict_quantiles(table, levels).T, levels, strict=True)
    crps = 2 * np.mean([mean_pinball_loss(truth, own, alpha=level) for own, level in quantiles])
    assert_allclose([record["r2"], record["crps"]], [r2_score(truth, model.predict(table)), crps])
    (ninety,) = (own for own in record["intervals"] if own["level"] == 0.9)
    assert ninety["coverage"] == truth.between(*model.predict_interval(table).T).mean()
    assert "RMSE" in genlearn("evaluate model.json flats.csv --report page.html").out
    assert "look like its training rows" in Path("page.html").read_text("utf-8")


def test_show_describes_the_target(genlearn, trained):
    assert "AutoRegressor of '<rent>'" in genlearn("show model.json --report page.html").out
    sixth, fifth = sorted(trained[0]["<rent>"])[-6:-4]
    assert sixth <= genlearn("show model.json --json").json["values"]["high"] <= fifth


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train flats.csv -t town --model regression -o m.json", "holds text, such as"),
        ("predict model.json flats.csv --level 90", "--level must lie above 0 and below 1"),
        ("predict model.json flats.csv --priors estimate", "--priors does not apply"),
        ("predict model.json flats.csv --loss cheap", "--loss takes squared, absolute"),
    ],
)
def test_mistakes(genlearn, command, message):
    assert message in genlearn(command).error


def test_predicting_imports_no_heavy_library(genlearn):
    code = (
        "import sys; from genlearn.cli import main; main('predict model.json flats.csv'.split());"
        "print({'lightgbm', 'sklearn', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


def test_effort_reaches_the_fit_and_show_says_how_many_rows_the_trees_saw(genlearn):
    genlearn("train flats.csv -o density.json --trees --effort 0.5")
    assert gl.load("density.json").effort == 0.5
    assert "trees learnt from 80 rows" in genlearn("show density.json").out
    for line in "train flats.csv -t area -o x.json", "impute flats.csv", "synthesize flats.csv":
        assert "--effort must be a number from 0.1 to 10" in genlearn(f"{line} --effort 50").err
    refusal = genlearn("train flats.csv -t town -o x.json --model lda --effort 2").error
    assert "--effort is for --model auto" in refusal
