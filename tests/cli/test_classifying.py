import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import genlearn as gl
from tests.support import gaussian_classes

SPECIES = ["Adelie", "Chinstrap", "Gentoo"]
POSTERIORS = [f"p_{name}" for name in SPECIES]
TRAIN = "train penguins.csv --target species --output new.json"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--model lda --shrinkage 0", lambda: gl.GaussianDiscriminant(shrinkage=0)),
        (
            "--model qda --missing evidence --priors 0.2,0.3,0.5",
            lambda: gl.GaussianDiscriminant(
                shared=False, missing="evidence", priors=[0.2, 0.3, 0.5]
            ),
        ),
        (
            "--model naive --families year=categorical --smoothing 0.5",
            lambda: gl.NaiveBayes(families={"year": "categorical"}, smoothing=0.5),
        ),
        (
            "--model mixture -k 2 --covariance diagonal --seed 3",
            lambda: gl.MixtureDiscriminant(n_components=2, covariance="diagonal", random_state=3),
        ),
        ("", lambda: gl.AutoClassifier(random_state=0)),
    ],
)
def test_train_and_predict_give_the_librarys_posteriors(genlearn, penguins, options, expected):
    model = expected().fit(penguins, "species")
    assert genlearn(f"{TRAIN} --folds 0 {options}").out.startswith(type(model).__name__)
    rows = genlearn("predict new.json penguins.csv").rows
    assert list(rows) == ["decision", "expected_loss", *POSTERIORS]
    np.testing.assert_allclose(rows[POSTERIORS], model.predict_proba(penguins), atol=1e-12)
    assert genlearn("show new.json --json").json["estimator"] == type(model).__name__
    assert "Parameters" in genlearn("show new.json").out


def test_train_tells_of_the_columns_and_of_held_out_quality(genlearn, penguins):
    table = penguins.assign(tag=[f"N{i}A" for i in range(344)], seen="2008-11-09")
    table.to_csv("penguins.csv", index=False)
    result = genlearn(f"{TRAIN} --model naive --loss loss.csv")
    lines = [line.split() for line in result.out.splitlines()]
    assert ["sex", "category", "11", "female,", "male"] in lines
    assert ["seen", "date", "0", "2008-11-09", "to", "2008-11-09"] in lines
    assert ["tag", "ignored"] in lines
    assert result.err.count("Note:") == 1 and "--kinds tag=category" in result.err
    scores = genlearn(f"{TRAIN} --model naive --loss loss.csv --json").json["cross_validation"]
    assert np.sum(scores["confusion"], axis=1).tolist() == [152, 68, 124]
    assert 0.95 < scores["accuracy"] < 1 and not scores["sampled"]
    assert ["accuracy", f"{scores['accuracy']:.4f}"] in lines
    assert ["log-loss", f"{scores['log_loss']:.4f}"] in lines
    assert ["expected", "cost", f"{scores['expected_cost']:.4g}", "a", "row"] in lines


@pytest.mark.parametrize("model", ["auto", "naive", "lda", "qda", "mixture"])
@pytest.mark.parametrize(
    ("rows", "note"),
    [("1,a\n2,b", "do not allow cross-validation"), ("1,a\n2,a\n4,a\n9,b", "no row of 'b'")],
)
def test_tiny_tables_still_give_a_model(genlearn, model, rows, note):
    Path("tiny.csv").write_text(f"x,y\n{rows}\n")
    result = genlearn(f"train tiny.csv -t y --model {model} -o new.json --min-count 1")
    assert result.status == 0 and note in result.err
    assert gl.load("new.json").classes_.tolist() == ["a", "b"]


def test_weights_and_unlabelled_rows(genlearn, penguins):
    table = penguins.assign(
        n=np.arange(344) % 3, species=penguins.species.mask(penguins.year > 2008)
    )
    table.to_csv("penguins.csv", index=False)
    assert "--unlabeled use" in genlearn(f"{TRAIN} --model naive").error
    assert genlearn(f"{TRAIN} --model naive --unlabeled use --weights n").status == 0
    repeated = table.loc[table.index.repeat(table.n)].drop(columns="n")
    expected = gl.NaiveBayes(unlabeled="use").fit(repeated, "species")
    np.testing.assert_allclose(
        gl.load("new.json").predict_proba(table), expected.predict_proba(table), atol=1e-7
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target specie", "Did you mean 'species'"),
        ("--smoothing 2", "--smoothing is for --model naive"),
        ("--model lda --shrinkage much", "--shrinkage, unless auto, needs a number"),
        ("--model naive --families year=normal,sex", "takes COL=FAMILY"),
        ("--priors Adelie=0.5,Gentoo=0.5", "no entry for the class 'Chinstrap'"),
        ("--priors 0.5,half", "needs a number"),
        ("--priors Adelie=0.5,Adelie=0.5", "'Adelie' twice"),
        ("--folds 1", "2 or more"),
    ],
)
def test_train_refuses_wrong_options(genlearn, options, cause):
    assert cause in genlearn(f"{TRAIN} {options}").error
    assert not Path("new.json").exists()


def test_decisions_follow_a_loss_in_any_form(genlearn):
    loss = pd.read_csv("loss.csv", index_col=0)
    Path("loss.json").write_text(loss.to_json(orient="index"))
    (loss[::-1] / 2).rename_axis(None).to_csv("half.csv", sep=";", decimal=",")
    rows = genlearn("predict model.json penguins.csv --loss loss.csv").rows
    risks = rows[POSTERIORS].to_numpy() @ loss.to_numpy()
    assert "refer" in set(rows.decision)
    assert list(rows.decision) == list(loss.columns[risks.argmin(axis=1)])
    np.testing.assert_allclose(rows.expected_loss, risks.min(axis=1))
    assert rows.equals(genlearn("predict model.json penguins.csv --loss loss.json").rows)
    halved = genlearn("predict model.json penguins.csv --loss half.csv").rows
    np.testing.assert_allclose(halved.expected_loss, risks.min(axis=1) / 2)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "true,go,stop\nAdelie,1,\n", "no loss for the action 'stop'"),
        ("a.csv", "true,go\nAdelie,1\nAdelie,2\n", "two rows for 'Adelie'"),
        ("a.csv", "true,go\nAdelie,1\nGentoo,2\n", "no entry for the class 'Chinstrap'"),
        ("a.csv", "true,action,loss\nAdelie,go,1\n", "a column for each action"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", "null", "square array"),
    ],
)
def test_a_wrong_loss_file_is_explained(genlearn, name, text, cause):
    Path(name).write_text(text)
    assert cause in genlearn(f"predict model.json penguins.csv --loss {name}").error


def test_classes_that_are_numbers_go_with_other_actions(genlearn):
    Path("a.csv").write_text("x,y\n-3,-1\n-1,-1\n1,+1\n3,+1\n")
    Path("b.csv").write_text("x\n-9\n0\n9\n")
    Path("prices.csv").write_text("y,-1,1,refer\n-1,0,1,0.2\n1,1,0,0.2\n")
    genlearn("train a.csv -t y --model naive --loss prices.csv -o new.json")
    rows = genlearn("predict new.json b.csv --priors=-1=0.5,1=0.5").rows
    assert list(rows.decision) == ["-1", "refer", "1"] and list(rows)[2:] == ["p_-1", "p_1"]


def test_priors_are_given_or_estimated(genlearn, penguins):
    plain = genlearn("predict model.json penguins.csv").rows[POSTERIORS]
    given = genlearn("predict model.json penguins.csv --priors Gentoo=.1,Adelie=.1,Chinstrap=.8")
    odds = plain * np.array([0.1 / 152, 0.8 / 68, 0.1 / 124])
    np.testing.assert_allclose(given.rows[POSTERIORS], odds.div(odds.sum(axis=1), axis=0))
    penguins[penguins.species == "Gentoo"].to_csv("colony.csv", index=False)
    estimated = genlearn("predict model.json colony.csv --priors estimate")
    assert "Gentoo=1.000" in estimated.err and estimated.rows.p_Gentoo.min() > 0.999


def test_kept_columns_come_first_and_unchanged(genlearn, penguins):
    extra = {"id": ["007", "1e3"], "note, free": ["=1+1", "ok"], "decision": ["x", "y"]}
    penguins[:2].assign(**extra).to_csv("two.csv", index=False)
    result = genlearn("predict model.json two.csv --keep ID,decision --keep", "note, free")
    header, first, second = result.out.splitlines()
    assert header.startswith('id,decision_input,"note, free",decision,expected_loss,')
    assert first.startswith("007,x,'=1+1,Adelie,") and second.startswith("1e3,y,ok,Adelie,")


def test_explanations_add_up_to_the_log_odds(genlearn):
    rows = genlearn("predict model.json penguins.csv --explain").rows
    odds = [row[f"p_{row.chosen}"] / row[f"p_{row.runner_up}"] for _, row in rows.iterrows()]
    total = rows.prior_log_odds + rows.filter(like="why_").sum(axis=1)
    np.testing.assert_allclose(total, np.log(odds))
    assert rows.why_sex[3] == 0


def test_evaluate_gives_scikit_learns_figures(genlearn, penguins):
    model, weights = gl.load("model.json"), np.arange(344) % 4
    penguins.rename(columns={"species": "truth"}).assign(n=weights).to_csv("a.csv", index=False)
    assert "--target" in genlearn("evaluate model.json a.csv").error
    found = genlearn("evaluate model.json a.csv -t truth --weights n --json").json
    y, labels = penguins.species, model.predict(penguins)
    assert found["confusion"] == metrics.confusion_matrix(y, labels, sample_weight=weights).tolist()
    assert found["expected_cost"] == pytest.approx(1 - found["accuracy"])
    assert found["log_loss"] == pytest.approx(
        metrics.log_loss(y, model.predict_proba(penguins), sample_weight=weights)
    )
    assert "Decisions" in genlearn("evaluate model.json penguins.csv --loss loss.csv").out


def test_a_model_of_an_array_takes_columns_by_position(genlearn):
    X, y = gaussian_classes()
    model = gl.NaiveBayes().fit(X, y)
    gl.save(model, "new.json")
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv("a.csv", index=False)
    assert genlearn("evaluate new.json a.csv --json").json["accuracy"] == model.score(X, y)


def test_many_files_stream_as_one_table(genlearn, penguins):
    for part, start in enumerate(range(0, 344, 100)):
        rows = penguins[start : start + 100].assign(sex=f"odd{part}")
        rows.to_csv(f"part{part}.csv", index=False)
    penguins.assign(sex=None).to_csv("whole.csv", index=False)
    parts = genlearn("predict model.json part*.csv")
    assert parts.out == genlearn("predict model.json whole.csv").out
    assert len(parts.err.splitlines()) == 1 and "'odd0'" in parts.err
    whole = genlearn("evaluate model.json whole.csv --json").json
    assert genlearn("evaluate model.json part*.csv --json").json == whole | {
        "log_loss": pytest.approx(whole["log_loss"])
    }


def test_a_large_table_is_validated_on_a_sample(genlearn):
    X, y = gaussian_classes(n=110_000, d=1)
    pd.DataFrame({"x": X[:, 0], "y": y}).to_parquet("large.parquet")
    out = genlearn("train large.parquet -t y --model naive -o new.json").out
    assert "fitted on 110,000 rows" in out and "random sample of 100,000 rows" in out


def test_a_messy_file_gives_the_clean_ones_model(genlearn, penguins):
    messy = penguins.rename(columns={"sex": "sexé"}).assign(junk=1.5)
    messy.to_csv("a.txt", sep=";", decimal=",", na_rep="none", encoding="cp1252", index=False)
    line = "train a.txt -t SPECIES --model naive -o new.json --ignore junk --empty none"
    assert "--encoding cp1252" in genlearn(line).error
    assert genlearn(f"{line} --encoding cp1252").status == 0
    np.testing.assert_allclose(
        gl.load("new.json").predict_proba(messy), gl.load("model.json").predict_proba(penguins)
    )


def test_merge_equals_training_on_all_rows(genlearn, penguins):
    penguins[:200].to_csv("north.csv", index=False)
    penguins[200:].to_csv("south.csv", index=False)
    for site in ("north", "south"):
        genlearn(f"train {site}.csv -t species --model naive --folds 0 -o {site}.json")
    assert genlearn("merge north.json south.json -o new.json --json").json["classes"] == SPECIES
    np.testing.assert_allclose(
        gl.load("new.json").predict_proba(penguins), gl.load("model.json").predict_proba(penguins)
    )
    assert "count twice" in genlearn("merge north.json ./north.json -o new.json").error


def test_show_describes_the_model(genlearn, penguins):
    genlearn(f"{TRAIN} --model naive --folds 0 --loss loss.csv")
    record = genlearn("show new.json --json").json
    assert record["priors"] == pytest.approx([152 / 344, 68 / 344, 124 / 344])
    assert record["loss"] == json.loads(pd.read_csv("loss.csv", index_col=0).T.to_json())
    assert record["columns"][4]["range"] == [2700, 6300]
    lines = [line.split() for line in genlearn("show new.json").out.splitlines()]
    assert ["Chinstrap", "68", "0.198"] in lines and ["Chinstrap", "25", "0", "25", "1"] in lines


def test_show_gives_parameters_with_their_errors(genlearn, penguins):
    masses = penguins.body_mass_g[penguins.species == "Chinstrap"]
    mean, error = masses.mean(), masses.std(ddof=0) / np.sqrt(68)
    lines = [line.split() for line in genlearn("show model.json").out.splitlines()]
    assert ["Chinstrap", "body_mass_g", "mean", f"{mean:,.0f}", f"{error:.4g}"] in lines
    listed = pd.DataFrame(genlearn("show model.json --json -o all.csv").json["parameters"])
    for table in (listed, pd.read_csv("all.csv")):
        row = table.set_index(["class", "column", "parameter"]).sort_index()
        found = row.loc[("Chinstrap", "body_mass_g", "mean")]
        np.testing.assert_allclose([found.estimate, found.stderr], [mean, error])


def test_the_demo_fits_a_screen_and_hands_over_its_tables(genlearn, penguins):
    Path("out").mkdir()
    lines = genlearn("demo --data out/birds.csv").out.splitlines()
    assert len(lines) <= 18 and max(map(len, lines)) <= 100
    assert any(line.split()[:4] == ["Dream", "43.5", "193", "refer"] for line in lines)
    assert pd.read_csv("out/birds.csv").equals(penguins)
    assert Path("out/loss.csv").read_text() == Path("loss.csv").read_text()
    Path("out/loss.csv").write_text("my own")
    assert "stays as it is" in genlearn("demo --data out/birds.csv").err
    assert Path("out/loss.csv").read_text() == "my own"


@pytest.mark.parametrize(
    ("line", "n_rows", "y"),
    [
        (f"{TRAIN} --model naive --folds 0", 344, "species"),
        ("evaluate model.json penguins.csv", 344, "species"),
        ("cluster penguins.csv -k 1", 344, None),
        ("show model.json", None, None),
    ],
)
def test_a_report_gets_the_model_and_the_rows(genlearn, monkeypatch, line, n_rows, y):
    calls = []
    monkeypatch.setitem(vars(gl), "report", lambda *args, **data: calls.append((*args, data)))
    assert genlearn(f"{line} --report page.html").status == 0
    ((model, path, data),) = calls
    assert model.n_features_in_ >= 7 and path == Path("page.html") and data["y"] == y
    assert data["X"] is None if n_rows is None else len(data["X"]) == n_rows


def test_a_loss_file_may_be_a_bare_square(genlearn):
    Path("square.csv").write_text("0,1,1\n5,0,5\n2,2,0\n")
    rows = genlearn("predict model.json penguins.csv --loss square.csv").rows
    risks = rows[POSTERIORS].to_numpy() @ [[0, 1, 1], [5, 0, 5], [2, 2, 0]]
    np.testing.assert_allclose(rows.expected_loss, risks.min(axis=1))


def test_the_seed_chooses_the_orders_that_explain_a_wide_table(genlearn):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 12))).add_prefix("c")
    wide.assign(y=np.arange(40) % 2).to_csv("wide.csv", index=False)
    genlearn("train wide.csv -t y --model qda --folds 0 -o wide.json")
    first, again, other = (
        genlearn(f"predict wide.json wide.csv --explain {seed}").rows.filter(like="why_")
        for seed in ("", "--seed 0", "--seed 1")
    )
    assert first.equals(again) and not first.equals(other)
    np.testing.assert_allclose(first.sum(axis=1), other.sum(axis=1), atol=1e-9)
