"""Unique values of each kind are planted in a table, and sought in all that leaves a model."""

import functools
import pickle

import numpy as np
import pytest

import genlearn as gl
from genlearn.core.messages import held_warnings
from tests.model.protection import planted

MODELS = {
    "density": (gl.AutoDensity, None),
    "classifier": (gl.AutoClassifier, "outcome"),
    "regressor": (gl.AutoRegressor, "income"),
    "imputer": (gl.Imputer, None),
}


@functools.cache
def table_of(visits):
    return planted.patients(visits)


@functools.cache
def fitted(name, visits):
    kind, target = MODELS[name]
    with held_warnings() as notes:
        model = kind(random_state=0, n_threads=1).fit(table_of(visits), target)
    return model, "\n".join(map(str, notes))


def leaks_in_rows(new, table):
    numbers = new.select_dtypes("number").to_numpy(float).ravel()
    rare = numbers[np.isin(numbers, [*planted.RARE_NUMBERS[:3], *table.phone, *table.card])]
    text = new.select_dtypes(exclude="float").to_csv() + str(new.dtypes.tolist())
    return [*planted.leaks_in_text(text, table), *rare]


@pytest.mark.parametrize(
    ("name", "visits"),
    [("density", 1), ("density", 8), ("classifier", 8), ("regressor", 1), ("imputer", 8)],
)
def test_nothing_planted_leaves_an_automatic_model(name, visits, tmp_path):
    (model, notes), table = fitted(name, visits), table_of(visits)
    assert planted.leaks_in_text(notes, table) == []
    gl.save(model, tmp_path / "model.json")
    assert planted.leaks_in_file(tmp_path / "model.json", table) == []
    assert planted.leaks_in_text(pickle.dumps(model).decode("latin-1"), table) == []
    numbers = planted.numbers_in(model.__reduce__()[1])
    assert planted.leaks_in_numbers(numbers, table) == []
    assert planted.birth_dates_in(numbers, table) <= planted.PEOPLE / 10
    if name != "imputer":
        new = model.sample(2000, rng=0)
        new = new if name == "density" else new[0].assign(**{MODELS[name][1]: new[1]})
        assert leaks_in_rows(new, table) == []
        assert new.income.max() < 10**6 and new.plan.max() <= 300
        assert new.born.isin(table.born).mean() < 0.03
        assert new[planted.DETAILS[:-1]].notna().all(axis=None)


@pytest.mark.parametrize("visits", [1, 8])
def test_without_protection_the_search_finds_what_was_planted(visits, tmp_path):
    table = table_of(visits)
    with held_warnings():
        imputer = gl.Imputer(personal=None, min_count=1, group=None, random_state=0).fit(table)
    gl.save(imputer, tmp_path / "model.json")
    found = planted.leaks_in_file(tmp_path / "model.json", table)
    assert {*planted.RARE_LEVELS, planted.RARE_NUMBERS[0], table.phone.max()} <= set(found)
    assert visits == 1 or table.contact[0] in found


def test_nothing_planted_leaves_a_gan(tmp_path):
    pytest.importorskip("torch")
    table = table_of(8)
    with held_warnings():
        gan = gl.TabularGAN(steps=20, random_state=0).fit(table, "outcome")
    gl.save(gan, tmp_path / "model.json")
    assert planted.leaks_in_file(tmp_path / "model.json", table) == []
    assert leaks_in_rows(gan.sample(2000, rng=0)[0], table) == []


@pytest.mark.parametrize(("kind", "visits"), [(gl.NaiveBayes, 8), (gl.MixtureModel, 1)])
def test_a_classical_model_keeps_rare_levels_but_draws_none(kind, visits, tmp_path):
    table = table_of(visits).drop(columns=["plan", "price"])
    options = {"n_components": 2, "n_init": 1} if kind is gl.MixtureModel else {}
    with held_warnings():
        model = kind(random_state=0, **options).fit(table, "outcome")
    gl.save(model, tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert {x for x in planted.secret_texts(table) if x in text} == set(planted.RARE_LEVELS)
    new = gl.load(tmp_path / "model.json").sample(2000, rng=0)[0]
    written = new.write_csv()
    assert [x for x in planted.secret_texts(table) if x in written] == []
    assert new["contact"].str.contains("@").all()
