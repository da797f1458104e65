"""Reasons, importances and segments, in the library and at the command line."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import genlearn as gl

LOSS = {"bad": {"lend": 9, "deny": 0}, "good": {"lend": 0, "deny": 1}}


@pytest.fixture
def loans(genlearn):
    rng, n = np.random.default_rng(0), 400
    table = pd.DataFrame(rng.normal(size=(n, 3)).round(2), columns=["debt", "income", "noise"])
    table["home"] = rng.choice(["owns", "rents"], n)
    risk = 2 * table["debt"] - table["income"] + (table["home"] == "rents") - 2
    table["status"] = np.where(risk + rng.logistic(size=n) > 0, "bad", "good")
    table.to_csv("loans.csv", index=False)
    gl.save(gl.NaiveBayes(loss=LOSS).fit(table, "status"), "model.json")
    return table


def test_a_denial_is_explained_by_what_speaks_for_bad(genlearn, loans):
    found = genlearn("predict model.json loans.csv --reasons 2").rows
    assert ((found["decision"] == "deny") & (found["p_good"] > 0.5)).sum() > 50
    assert (
        found["toward"].tolist() == found["decision"].map({"deny": "bad", "lend": "good"}).tolist()
    )
    # Naive Bayes adds up a ratio of normal densities for each number.
    bad, good = (loans["debt"][loans["status"] == label] for label in ("bad", "good"))
    at = loans["debt"].idxmax()
    debt = loans["debt"][at]
    logs = [stats.norm(part.mean(), part.std(ddof=0)).logpdf(debt) for part in (bad, good)]
    assert found["reason_1"][at] == f"debt is {debt}"
    assert found["share_1"][at] == pytest.approx(logs[0] - logs[1], rel=1e-3)
    assert found["reason_2"].isna().equals(found["share_2"].isna())
    assert {"home is rents"} == {
        word for word in found["reason_2"][found["toward"] == "bad"].dropna() if "home" in word
    }
    assert (
        "--toward" in genlearn("predict model.json loans.csv --reasons 2 --budget deny=0.1").error
    )


def test_reasons_depend_on_the_row_alone():
    X = np.random.default_rng(0).normal(size=(200, 12))
    model = gl.GaussianDiscriminant(shared=False).fit(X, X[:, 0] * X[:, 1] + X[:, 2] > 0)
    together, alone = model.reasons(X[:20])[7], model.reasons(X[7:8])
    assert together.select("^reason.*$").equals(alone.select("^reason.*$"))
    assert together["share_1"][0] == pytest.approx(alone["share_1"][0])
    with pytest.raises(ValueError, match="number of reasons"):
        model.reasons(X, n=0)


def test_train_shows_importances_and_keeps_a_constraint(genlearn, loans):
    said = genlearn("train loans.csv -t status -o auto.json --folds 0 --monotone debt=-1").out
    assert "relies on" in said and "leak" not in said
    model = gl.load("auto.json")
    debt, income, noise, _ = model.feature_importances_
    assert debt > income > noise and model.feature_importances_.sum() == pytest.approx(1)
    assert model.monotone == {"debt": -1}


def test_a_leak_is_named(loans):
    loans["collected"] = (loans["status"] == "bad") * (5 + loans["noise"] ** 2)
    assert gl.AutoClassifier(random_state=0).fit(loans, "status").leaks_ == ["collected"]


def test_a_regression_has_reasons_importances_and_segments(genlearn, loans):
    loans["price"] = (10 * loans["income"] + loans.pop("noise")).round(2)
    loans.to_csv("loans.csv", index=False)
    model = gl.AutoRegressor(random_state=0).fit(loans, "price")
    assert model.leaks_ == ["income"] and model.feature_importances_.argmax() == 1
    found = model.reasons(loans[:2].assign(income=[2.0, -2.0]), n=1)
    assert found["toward"].tolist() == ["higher", "lower"]
    assert found["reason_1"].tolist() == ["income is 2", "income is -2"]
    gl.save(model, "price.json")
    bands = genlearn("evaluate price.json loans.csv --by debt --json").json["segments"]
    assert [band["rows"] for band in bands] == pytest.approx([100] * 4, abs=15)
    loans[:3].to_csv("few.csv", index=False)
    rows = genlearn("predict price.json few.csv --reasons 1 --toward lower").rows
    assert set(rows["toward"]) == {"lower"}


def test_segments_have_the_textbook_intervals(genlearn, loans):
    loans["region"] = ["north"] * 250 + ["south"] * 147 + ["Lundy"] * 3
    loans.to_csv("loans.csv", index=False)
    north, south = genlearn("evaluate model.json loans.csv --by region --json").json["segments"]
    assert (north["segment"], north["rows"], south["rows"]) == ("north", 250, 147)
    denied, bad = (
        gl.load("model.json").decide(loans[:250]) == "deny",
        loans["status"][:250] == "bad",
    )
    limits = stats.binomtest(int(denied.sum()), 250).proportion_ci(method="wilson")
    assert [*north["action deny"].values()] == pytest.approx([denied.mean(), *limits])
    costs = np.where(denied, ~bad, 9 * bad)
    limits = stats.ttest_1samp(costs, 0).confidence_interval()
    assert [*north["cost a row"].values()] == pytest.approx([costs.mean(), *limits])
    said = genlearn("evaluate model.json loans.csv --by region --report page.html").out
    for text in said, Path("page.html").read_text(encoding="utf-8"):
        assert "By region" in text and "Lundy" not in text


def test_intervals_count_people_and_not_their_rows(genlearn, loans):
    people = loans.assign(customer_id=range(400), region="north")
    people.loc[people.index.repeat(6)].to_csv("visits.csv", index=False)
    people.to_csv("people.csv", index=False)
    (by_visit,), (by_person,) = (
        genlearn(f"evaluate model.json {name}.csv --by region --json --report {name}.html").json[
            "segments"
        ]
        for name in ("visits", "people")
    )
    assert by_visit["cost a row"] == pytest.approx(by_person["cost a row"])
    assert by_visit["errors"] == pytest.approx(by_person["errors"], abs=1e-3)
    pages = (Path(f"{name}.html").read_text(encoding="utf-8") for name in ("visits", "people"))
    limits = [re.search(r"95% interval ([\d.]+)% to ([\d.]+)%", page).groups() for page in pages]
    assert np.ptp(np.array(limits, float), axis=0).max() < 0.15
