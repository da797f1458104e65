import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import genlearn as gl
from genlearn.estimators import shown_rows
from genlearn.evaluation.reports import models
from tests.support import gaussian_classes, mixed_table


def test_training_rows_are_cross_validated(report):
    X, y = gaussian_classes(n=30, d=1)
    rival = GaussianNB(var_smoothing=0)
    held_out = cross_val_predict(rival, X, y, cv=LeaveOneOut(), method="predict_proba")
    model = gl.NaiveBayes().fit(X, y)
    assert "Cross-validated in 5 folds on the 30 rows" in report(model, X, y).text
    page = report(model, X, y, folds=30)
    assert page.headings[0] == "Held-out quality" and len(page.pictures) == 4
    assert page.score("Log-loss") == f"{metrics.log_loss(y, held_out):.3f}"
    assert page.score("Accuracy") == f"{np.mean(held_out.argmax(axis=1) == y):.1%}"
    mean, error = map(float, page.row("0", "x0", "mean")[:2])
    assert mean == pytest.approx(X[y == 0].mean(), rel=1e-3)
    assert error == pytest.approx(X[y == 0].std() / 10**0.5, rel=1e-2)


def test_rows_that_are_scored_as_they_are_never_pass_for_held_out(report):
    X, y = gaussian_classes(n=60, d=1)
    model, rival = gl.NaiveBayes().fit(X[:30], y[:30]), GaussianNB().fit(X[:30], y[:30])
    new, old = report(model, X[30:], y[30:]), report(model, X[:30], y[:30], folds=0)
    assert new.headings[0] == "Quality on the rows given" and "held out only if" in new.text
    assert new.score("Accuracy") == f"{rival.score(X[30:], y[30:]):.1%}"
    assert old.headings[0] == "Quality on the training rows" and "not held out" in old.text


def test_refits_see_only_the_models_columns(report):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"noise": rng.normal(size=200), "y": rng.choice(["a", "b"], 200)})
    model = gl.NaiveBayes().fit(table, "y")
    page = report(model, table.assign(copy=table["y"]), table["y"])
    assert page.headings[0] == "Held-out quality" and float(page.score("Log-loss")) > 0.6


def test_weights_count_and_their_absence_is_noted(report):
    X, y = gaussian_classes(n=30, d=1)
    model = gl.NaiveBayes().fit(X, y, 1 + y)
    assert report(model, X, y, sample_weight=1 + y).row("2")[0] == "30"
    assert "The fit had weights" in report(model, X, y).text


@pytest.mark.filterwarnings("ignore:Left out as identifiers")
def test_without_rows_the_page_has_the_assumptions_and_says_what_it_lacks(report):
    X, y = mixed_table(holes=0.1)
    X = X[["length", "width", "colour"]].assign(id=np.arange(len(X)), flat=1.0)
    loss = {tree: {"fell": int(tree != "ash"), "wait": 0.25} for tree in set(y)}
    page = report(gl.GaussianDiscriminant(loss=loss, priors=[0.5, 0.3, 0.2]).fit(X, y))
    for said in (
        "Left out: held-out",
        "no rows were given",
        "needs the training rows",
        "at random",
    ):
        assert said in page.text
    assert len(page.pictures) == 4 and page.row("id")[0] == "left out"
    assert page.row("colour")[:3] == ["category", "categorical", str(X["colour"].isna().sum())]
    assert page.row("flat")[-1] == "always 1"
    assert ["ash", "100", "0.333", "0.500"] in page.rows and ["ash", "0", "0.25"] in page.rows


def test_names_stay_text(report):
    X, y = gaussian_classes(d=1)
    labels = ["_under", "$5 or $\\frac", "<b>日本</b>"]
    names = ["<script>$a$</script>", "x" * 500 + "\x00end"]
    table = pd.DataFrame({names[0]: X[:, 0], names[1]: np.array(labels)[np.roll(y, 1)]})
    y = np.array(labels)[y]
    page = report(gl.NaiveBayes().fit(table, y), table, y)
    confusion, _, _, density, masses = page.pictures
    assert all(set(labels) <= set(picture) for picture in (confusion, density, masses))
    assert names[0] in density and max(map(len, masses)) < 40
    assert page.row(names[0])[0] == "number" and page.row("x" * 500 + "\\x00end")[0] == "category"


def test_many_classes_and_columns_are_cut_down_to_the_telling_ones(report, monkeypatch):
    monkeypatch.setattr(models, "_MOST_STACKED_PANELS", 1)
    y = np.arange(520) % 26
    X = np.random.default_rng(0).normal(size=(520, 200))
    X[:, 123] += y
    page = report(gl.NaiveBayes().fit(X, y + 100))
    _plane, picture = page.pictures
    assert {"x123", *map(str, range(100, 126))} <= set(picture)
    assert "Of 200 columns" in page.text and "1,000 of 10,426 parameters" in page.text


def test_a_large_file_is_sampled_and_still_known_for_the_training_rows(
    report, tmp_path, monkeypatch
):
    monkeypatch.setattr(shown_rows, "MOST_ROWS", 100)
    X, y = mixed_table()
    X[["length"]].assign(tree=y).to_csv(tmp_path / "trees.csv", index=False)
    scan = gl.scan_table(tmp_path / "trees.csv")
    page = report(gl.NaiveBayes().fit(scan, "tree"), scan)
    assert "Cross-validated in 5 folds on a random 100 of the 300 rows" in page.text


def test_a_blend_says_what_it_chose(report):
    X, y = gaussian_classes(n=90, d=1)
    model = gl.AutoClassifier(random_state=0).fit(X, y)
    page = report(model)
    for name, weight in model.weights_.items():
        assert page.row(name) == [f"{weight:.3f}"]


def test_a_mixture_has_clusters(report):
    X = np.random.default_rng(0).normal(size=(40, 1)) + 20 * (np.arange(40) < 10)[:, None]
    page = report(gl.MixtureModel(n_components=2, random_state=0).fit(X), X)
    assert sorted(page.row(c)[:2] for c in "01") == [["0.250", "10"], ["0.750", "30"]]
    assert "cluster 1" in page.pictures[0] and "were left out" not in page.text


@pytest.mark.parametrize("family", ["multinomial", "bernoulli"])
def test_sparse_rows_give_the_page_of_dense_ones(report, family):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).poisson(np.where(y[:, None], [0.3, 1], [1, 0.3]))
    dense, stored = (
        report(gl.NaiveBayes(families=family).fit(rows, y), rows, y)
        for rows in (X, sparse.csr_array(X))
    )
    assert stored.headings[0] == "Held-out quality" and stored.pictures == dense.pictures
    assert stored.score("Log-loss") == dense.score("Log-loss")


def test_a_threshold_has_its_rule(report):
    X, y = [[1], [2], [3], [4], [9]], ["a", "a", "b", "b", "a"]
    page = report(gl.ThresholdClassifier().fit(X, y), X, y)
    assert "'b' where 'x0' is above 2.5" in page.text and page.score("Accuracy") == "80.0%"


def test_rows_that_cannot_be_scored_are_noted_on_the_page(report):
    X, y = [[0.0], [1.0]], ["a", "b"]
    model = gl.NaiveBayes().fit(X, y)
    assert "No class has two rows" in report(model, X, y).text
    assert "does not know ('c')" in report(model, [*X, [2.0]], [*y, "c"]).text
    assert "shared out by their posteriors" in report(model, X).text


def test_mistakes_leave_an_earlier_page_whole(tmp_path):
    (X, y), path = mixed_table(), tmp_path / "page.html"
    model = gl.NaiveBayes().fit(X, y)
    path.write_text("earlier")
    for thing, options, message in [
        (GaussianNB(), {}, "no report for a GaussianNB"),
        (model, {"y": y}, "Pass X"),
        (model, {"X": X, "y": y, "folds": 1}, "folds must be"),
        (model, {"X": X.drop(columns="width"), "y": y, "folds": 3}, "no column 'width'"),
        (model, {"X": X[:0], "y": y[:0]}, "no rows"),
        (gl.fit([1.0, 2.0], "normal"), {"X": X}, "leave them out"),
    ]:
        with pytest.raises(ValueError, match=message):
            gl.report(thing, path, **options)
    with pytest.raises(NotFittedError):
        gl.report(gl.NaiveBayes(), path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_every_column_of_a_wide_table_is_listed():
    X, y = gaussian_classes(n=30, d=40)
    table = models._columns(gl.NaiveBayes().fit(X, y)._fitted)
    assert [row[0] for row in table.rows] == [f"x{j}" for j in range(40)] and not table.remarks
