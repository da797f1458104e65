"""Every command on every kind of model file either works, or says why not in one line."""

import contextlib
from pathlib import Path

import pandas as pd
import pytest

import genlearn as gl
from genlearn.cli import demo
from genlearn.core import progress

MASS = "body_mass_g"
LINES = {
    "show": "show kind.json",
    "json": "show kind.json --json",
    "predict": "predict kind.json rows.csv",
    "evaluate": "evaluate kind.json rows.csv",
    "sample": "sample kind.json -n 3",
    "impute": "impute kind.json rows.csv",
    "anomalies": "anomalies kind.json rows.csv",
}
GENERATING = ("sample", "impute", "anomalies")
REFUSALS = {
    "density": dict.fromkeys(("predict", "evaluate"), "models a whole table and has no target"),
    "regression": {},
    "rule": {},
    "threshold": dict.fromkeys(GENERATING, "has no likelihood")
    | dict.fromkeys(("predict", "evaluate"), "cannot give probabilities of classes"),
    "clusters": {"evaluate": "has clusters and no classes"},
    "automatic": {},
}


@pytest.fixture(scope="module")
def rows():
    table = pd.read_csv(demo.PENGUINS).query("species != 'Chinstrap'")[::4]
    return table[["bill_length_mm", MASS, "species"]].rename(columns={"species": "class"})


def fitted(kind, rows):
    masses = {"Adelie": 3700, "Gentoo": 5100}
    return {
        "density": lambda: gl.AutoDensity(random_state=0).fit(rows),
        "regression": lambda: gl.AutoRegressor(random_state=0).fit(rows, MASS),
        "rule": lambda: gl.bayes_rule(
            {name: {MASS: gl.Normal(mean=mean, variance=250_000)} for name, mean in masses.items()}
        ),
        "threshold": lambda: gl.ThresholdClassifier(column=MASS).fit(rows, "class"),
        "clusters": lambda: gl.MixtureModel(n_components=2, random_state=0).fit(rows),
        "automatic": lambda: gl.AutoClassifier(random_state=0).fit(rows, "class"),
    }[kind]()


@pytest.mark.parametrize("kind", REFUSALS)
def test_each_command_works_or_says_why_not(genlearn, rows, kind):
    rows.to_csv("rows.csv", index=False)
    gl.save(fitted(kind, rows), "kind.json")
    for name, line in LINES.items():
        result = genlearn(line)
        if name in REFUSALS[kind]:
            assert REFUSALS[kind][name] in result.error
        else:
            assert result.status == 0 and result.out, result.err


def test_a_threshold_is_shown(genlearn):
    table = pd.DataFrame({"dose": [1.0, 2.0, 4.0, 5.0], "state": ["ill", "ill", "well", "well"]})
    gl.save(gl.ThresholdClassifier().fit(table, "state"), "cut.json")
    sentence = "is above 3, and otherwise"
    assert sentence in genlearn("show cut.json --report cut.html").out
    assert sentence in Path("cut.html").read_text(encoding="utf-8")
    record = genlearn("show cut.json --json").json
    assert (record["column"], record["threshold"], record["risk"]) == ("dose", 3, 0)
    assert "no table of parameters" in genlearn("show cut.json -o table.csv").error
    released = Path(__file__).parents[1] / "model" / "storage" / "golden" / "threshold.json"
    assert "A row is" in genlearn("show", str(released)).out


def test_columns_without_names_go_by_position(genlearn):
    classes = {"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=3, variance=1)}
    gl.save(gl.bayes_rule(classes), "rule.json")
    Path("rows.csv").write_text("x0,class\n0.5,a\n2.5,b\n")
    assert "matched by position" in genlearn("predict rule.json rows.csv").error
    assert genlearn("evaluate rule.json rows.csv --json").json["accuracy"] == 1
    assert "Options" not in genlearn("show rule.json").out


@pytest.mark.parametrize("option", ["--folds 3"])
def test_folds_need_a_target(genlearn, option):
    error = genlearn(f"train penguins.csv -o x.json {option}").error
    assert f"{option.split()[0]} needs a column to predict" in error


@pytest.mark.parametrize("question", ["--quantile 0.1", "--survival 4000", "--mean"])
def test_fit_asks_for_the_covariates_values_before_it_ranks(genlearn, monkeypatch, question):
    monkeypatch.setattr(gl, "rank", lambda *_, **__: pytest.fail("It ranked first."))
    line = f"fit penguins.csv -c {MASS} --covariates year {question}"
    assert "Give their values with --at" in genlearn(line).error


def test_a_report_shows_how_far_it_is(genlearn, rows):
    steps = {}

    @contextlib.contextmanager
    def counting(description, total):
        done = []
        yield lambda: done.append(1)
        steps[description] = len(done), total

    gl.save(gl.NaiveBayes().fit(rows, "class"), "small.json")
    with progress.shown_by(counting):
        assert genlearn("show small.json --report page.html").status == 0
    assert steps["Drawing plots"] == (2, 2) and "Writing the report" in steps


def test_a_page_without_groups_speaks_of_none(rows, tmp_path, monkeypatch):
    monkeypatch.setattr("genlearn.evaluation.reports.models._MOST_PANELS", 1)
    gl.report(gl.AutoDensity(trees=False, random_state=0).fit(rows), page := tmp_path / "a.html")
    assert "Of 3 columns, these are 1. " in page.read_text(encoding="utf-8")


def test_what_cannot_be_saved_is_pointed_to_pickle(tmp_path):
    with pytest.raises(ValueError, match=r"this dict is none\. Keep it with pickle"):
        gl.save({}, tmp_path / "imputer.json")


def test_a_rule_study_has_plain_numbers_on_its_logarithmic_axis():
    rule = gl.bayes_rule({"a": gl.Normal(mean=0, variance=1), "b": gl.Normal(mean=3, variance=1)})
    figure = gl.study(rule, sizes=[20, 200], repeats=30, rng=0).plot(panel="excess_risk")
    figure.draw_without_rendering()
    labels = [own.get_text() for own in figure.axes[0].get_yticklabels(which="both")]
    assert "0.001" in labels and not any("$" in text for text in labels)
