"""Tiny tables, and the days, hours and codes of a few people, do not leave a model."""

import base64
import copy
import datetime
import json
import pickle
import re

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from genlearn.core.messages import held_warnings
from tests.model.protection import planted

QUICK = {"trees": False, "random_state": 0, "n_threads": 1}
TINY = {"job": ["judge", "cook", "diver"] * 2, "pay": [91.5, 20.25, 47.75, 88.5, 23.5, 51.25]}


def fitted(model, *data):
    with held_warnings() as notes:
        model.fit(*data)
    return model, " ".join(map(str, notes))


def saved(model, folder):
    gl.save(model, folder / "model.json")
    return json.loads((folder / "model.json").read_text())


@pytest.mark.parametrize(
    ("model", "target"),
    [(gl.AutoDensity(**QUICK), None), (gl.AutoClassifier(), "job"), (gl.AutoRegressor(), "pay")],
    ids=["density", "classifier", "regressor"],
)
def test_a_model_of_a_tiny_table_answers_but_is_not_given_out(model, target, tmp_path):
    model = fitted(model, TINY, target)[0]
    assert len(getattr(copy.deepcopy(model), "predict" if target else "score_samples")(TINY)) == 6
    for give_out in (
        lambda: model.sample(3),
        lambda: gl.save(model, tmp_path / "model.json"),
        lambda: gl.report(model, tmp_path / "model.html"),
        lambda: pickle.dumps(model),
    ):
        with pytest.raises(ValueError, match=r"takes 10 rows.*min_count=1"):
            give_out()
    assert not list(tmp_path.iterdir())


def test_min_count_1_gives_a_tiny_table_out_and_few_groups_are_few_people():
    assert set(gl.AutoDensity(min_count=1, **QUICK).fit(TINY).sample(99)["job"]) == {*TINY["job"]}
    table = {"who": np.arange(3).repeat(20), "x": np.random.default_rng(0).normal(size=60)}
    with pytest.raises(ValueError, match="5 groups"):
        fitted(gl.AutoDensity(group="who", **QUICK), table)[0].sample(3)


def test_a_classical_model_draws_no_level_of_a_tiny_column():
    table = {"job": ["judge", "cook", *[None] * 38], "x": np.arange(40.0)}
    new = fitted(gl.NaiveBayes(), table, np.arange(40) % 2)[0].sample(50, rng=0)[0]
    assert not {"judge", "cook"} & set(new["job"])
    with pytest.raises(ValueError, match="min_count=1"):
        gl.NaiveBayes().fit(TINY, [0, 1] * 3).sample(3)


@pytest.mark.parametrize("n", [3, 8])
def test_a_tiny_one_among_related_tables_is_protected(n, tmp_path):
    rng = np.random.default_rng(0)
    titles, pay = [f"Warden of {x}" for x in "ABCDEFGH"[:n]], rng.uniform(1e4, 9e4, n).round(2)
    tables = {
        "employees": {"employee_id": np.arange(n), "title": titles, "salary": pay},
        "customers": {"customer_id": np.arange(90), "employee_id": np.arange(90) % n},
    }
    tables["customers"]["age"] = rng.integers(20, 70, 90)
    model = fitted(gl.RelatedDensity(**QUICK), tables)[0]
    new, document = model.sample(rng=0), saved(model, tmp_path)
    assert set(new["customers"]["employee_id"]) <= set(new["employees"]["employee_id"])
    assert len(new["customers"]) > 45
    assert "Warden" not in str(document) + new["employees"].write_csv()
    assert not np.isin(planted.numbers_in(document), pay).any()


def test_one_persons_days_and_hours_are_neither_stored_nor_drawn(tmp_path):
    """One of a hundred patients comes on Sundays at 3:37, forty times."""
    rng, monday = np.random.default_rng(0), np.datetime64("2024-01-01T00:00", "us")
    days = 7 * rng.integers(50, size=400) + rng.integers(5, size=400)
    minutes = np.append(1440 * days + rng.integers(540, 1020, 400), 10080 * np.arange(40) + 8857)
    table = pl.DataFrame(
        {
            "patient_id": np.append(np.arange(100).repeat(4), [100] * 40),
            "seen": monday + minutes.astype("m8[m]"),
            "pulse": rng.normal(70, 9, 440),
        }
    )
    model = fitted(gl.AutoDensity(random_state=0, n_threads=1), table)[0]
    (calendar,) = model._model.schema.columns[0].meanings
    assert calendar.days == (0, 1, 2, 3, 4) and calendar.hours == (9 * 3600, 17 * 3600)
    numbers = np.array(planted.numbers_in(saved(model, tmp_path)), float)
    assert not (abs(numbers - (8857 - 6 * 1440) * 60) < 300).any()
    seen = model.sample(2000, rng=0)["seen"].dt
    assert (seen.weekday() == 7).mean() < 0.005 and (seen.hour() < 8).mean() < 0.005


def test_a_link_to_a_date_keeps_no_rare_part(tmp_path):
    born = [datetime.date(1900 + 3 * k, 1 + k * k % 12, 1 + k % 27) for k in range(30)]
    table = pl.DataFrame({"born": born}).with_columns(day=pl.col("born").dt.day())
    saved(fitted(gl.AutoDensity(**QUICK), table)[0], tmp_path)
    model = gl.load(tmp_path / "model.json")
    (link,) = model._model.links.rules
    new = model.sample(200, rng=0)
    assert not len(link.keys) and (new["born"].dt.day() == new["day"]).all()


@pytest.mark.parametrize("common", [0, 30])
def test_a_rare_code_is_not_stored_or_named_and_yet_is_no_value(common, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 5, 300)
    table = pl.DataFrame({"x": x, "y": x + rng.normal(size=300)})
    table = table.with_columns(table["x"].scatter(range(common), -999).scatter(299, 999_999))
    model, notes = fitted(gl.AutoRegressor(random_state=0), table, "y")
    assert "999999" not in notes and ("-999" in notes) == bool(common)
    assert 999_999 not in planted.numbers_in(saved(model, tmp_path))
    coded, empty = gl.load(tmp_path / "model.json").predict({"x": [999_999, None]})
    assert coded == pytest.approx(empty)
    imputer = fitted(gl.Imputer(**QUICK), table)[0]
    assert 999_999 not in planted.numbers_in(saved(imputer, tmp_path))
    density = fitted(gl.AutoDensity(**QUICK), table)[0]
    assert density.impute(table)["x"].equals(table["x"])
    assert density.sample(500, rng=0)["x"].max() < 99


@pytest.mark.parametrize(
    ("model", "details"),
    [
        (gl.AutoDensity(**QUICK), ["contact"]),
        (gl.AutoDensity(group=None, **QUICK), ["patient_id"]),
        (gl.AutoDensity(**QUICK), ["first_name", "last_name"]),
        (gl.MixtureModel(n_components=1), ["phone"]),
    ],
    ids=["email", "no groups", "names", "classical"],
)
def test_details_tell_the_one_person_who_has_many_rows(model, details):
    table = planted.patients(1)
    table[["first_name", "last_name"]] = table.full_name.str.split(expand=True)
    table = table.iloc[[*range(len(table)), *[1] * 7]][[*details, "job"]]
    model = fitted(model, table.assign(x=np.random.default_rng(0).normal(size=len(table))))[0]
    new = model.sample(1000, rng=0)
    assert set((new[0] if isinstance(new, tuple) else new).job) == {"nurse", "clerk", "driver"}


@pytest.mark.parametrize("target", ["income", "outcome"])
def test_no_axis_of_a_report_reaches_an_outlier(target, tmp_path):
    table = planted.patients(1)[["income", "pressure", "outcome"]]
    model = gl.AutoRegressor(random_state=0) if target == "income" else gl.AutoClassifier(**QUICK)
    gl.report(model.fit(table, target), tmp_path / "page.html", table, folds=0)
    pictures = re.findall(r'base64,([^"]+)', (tmp_path / "page.html").read_text("utf-8"))
    drawn = "".join(base64.b64decode(picture).decode() for picture in pictures)
    ticks = [float(tick) for tick in re.findall(r">(\d+(?:e\d+)?)</text>", drawn)]
    assert 50_000 <= max(ticks) < 200_000
