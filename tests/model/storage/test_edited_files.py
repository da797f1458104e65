"""A file with any one field edited, and its checksum made anew, is refused or still answers."""

import copy
import functools
import json
import os
import random
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import genlearn as gl
from genlearn.core.records import RECORDS
from genlearn.io.codec import KINDS, decode_array, encode_array
from genlearn.model.file import _checksum
from tests.model.storage.test_releases import ANSWERS, HERE, fits, opened

ROWS = pl.DataFrame(ANSWERS["release_2"]["rows"]).head(12)
NUMBERS = {"nan": np.nan, "inf": np.inf, "negative": -7, "zero": 0, "huge": 10**9}
EDITS = [*NUMBERS, "shorter", "longer", "text", "null"]


def queries(name):
    old = ANSWERS["release_2"]["models"][name]
    rows = ROWS.select(old["columns"])
    asked = [lambda model, method=method: getattr(model, method)(rows) for method in old["answers"]]
    if name == "regressor":
        return asked
    return [*asked, lambda model: hasattr(model, "sample") and model.sample(12, rng=0)]


def with_later_records():
    """With rivals, a target encoding and a calibration, which no released file has."""
    rng = np.random.default_rng(0)
    shops, (a, b) = rng.integers(0, 30, 400), rng.normal(size=(2, 400))
    table = pl.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    regressor = gl.AutoRegressor(random_state=0).fit(table, 3 * rng.normal(size=30)[shops] + a)
    density = gl.AutoDensity(trees=True, random_state=0).fit({"a": a, "b": b})
    return [
        (
            gl.rank(np.exp(a / 30), families=["normal", "gamma"])[0],
            [lambda fit: fit.mean_interval()],
        ),
        (regressor, [lambda model: model.predict(table.head(12))]),
        (density, [lambda model: model.sample(12, rng=0)]),
    ]


@functools.cache
def documents():
    """Files in today's format, the shortest first, each with the queries that it must answer."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        stored = [
            (opened(path, Path(folder)), queries(path.name.partition(".")[0]))
            for path in sorted(HERE.glob("release_2/*.json.gz"))
        ]
        stored += [(fit(), [str]) for fit in fits().values()]
        stored += with_later_records()
        counts = np.random.default_rng(0).multinomial(9, [0.2, 0.3, 0.5], 20)
        of_counts = [
            gl.NaiveBayes(families="multinomial").fit(counts, np.arange(20) % 2),
            gl.bayes_rule(
                {
                    g: gl.Multinomial(trials=9, probabilities=p)
                    for g, p in enumerate([[0.2, 0.3, 0.5], [0.5, 0.3, 0.2]])
                }
            ),
        ]
        stored += [(model, [lambda model: model.predict_proba(counts)]) for model in of_counts]
        for thing, asked in stored:
            gl.save(thing, path := Path(folder, "model.json"))
            found.append((path.read_text(), asked))
    return sorted(found, key=lambda pair: len(pair[0]))


def walk(value, place=()):
    """The place of each field of each record."""
    if isinstance(value, dict) and value.get("type") in RECORDS:
        yield from ((value["type"], (*place, field)) for field in value if field != "type")
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from walk(value[key], (*place, key))


def at(document, place):
    return functools.reduce(lambda value, key: value[key], place, document)


@functools.cache
def sites():
    """For each field of each kind of record, a file and a place where it holds something."""
    found = {}
    for text, asked in documents():
        document = json.loads(text)
        for kind, place in walk(document):
            value = at(document, place)
            if value not in (None, []) and not (
                isinstance(value, dict) and 0 in value.get("shape", ())
            ):
                found.setdefault(f"{kind}.{place[-1]}", (text, place, asked))
    return found


def edited(value, edit, rng):
    if edit in ("text", "null"):
        return "edited" if edit == "text" else None
    if isinstance(value, dict) and value.get("type") in KINDS:
        array = np.atleast_1d(decode_array(value))
        if edit not in NUMBERS:
            return encode_array(array[:-1] if edit == "shorter" else np.r_[array, array[-1:]])
        array = array.astype(np.result_type(array, type(NUMBERS[edit])))
        array.flat[rng.integers(array.size)] = NUMBERS[edit]
        return encode_array(array)
    if isinstance(value, list):
        if edit not in NUMBERS:
            return value[:-1] if edit == "shorter" else value + value[-1:]
        value, i = copy.copy(value), rng.integers(len(value))
        value[i] = edited(value[i], edit, rng) if value[i] else NUMBERS["negative"]
        return value
    number = NUMBERS.get(edit, 1.5)
    return number if np.isfinite(number) else {"type": "float", "value": str(number)}


def n_missing(answer):
    if isinstance(answer, tuple):
        return sum(map(n_missing, answer))
    is_floats = isinstance(answer, np.ndarray) and answer.dtype.kind == "f"
    return int(np.isnan(answer).sum()) if is_floats else 0


def fault(site, edit, path):
    """What went wrong, if anything did."""
    text, place, asked = sites()[site]
    document, rng = json.loads(text), np.random.default_rng(0)
    at(document, place[:-1])[place[-1]] = edited(at(document, place), edit, rng)
    path.write_text(json.dumps(document | {"checksum": _checksum(document)}))
    model = None
    try:
        with warnings.catch_warnings(action="ignore"):
            model = gl.load(path)
            return "an answer of NaN" if any(n_missing(query(model)) for query in asked) else None
    except Exception as error:
        # The rows may no longer suit a column whose name or kind was edited, nor any row a link.
        refusable = (
            model is None
            or site.startswith(("column.", "schema."))
            or "No rows that keep" in str(error)
        )
        return None if refusable and isinstance(error, ValueError) else repr(error)


@pytest.mark.parametrize("edit", ["nan", "any other"])
def test_every_field_of_every_record(edit, tmp_path):
    """EVERY_EDIT=1 tries all edits on each field, and not a sample of them."""
    faults = {}
    for site in sites():
        others = EDITS[1:]
        if not os.environ.get("EVERY_EDIT"):
            rng = random.Random(site)
            others = [rng.choice(others)] if rng.random() < 1 / 3 else []
        for chosen in ["nan"] if edit == "nan" else others:
            faults[site, chosen] = fault(site, chosen, tmp_path / "model.json")
    assert len(faults) > 50
    assert {key: found for key, found in faults.items() if found} == {}


@pytest.mark.parametrize(
    ("site", "edit"),
    [
        ("gaussian.covariance", "huge"),
        ("anomaly_scale.scales", "nan"),
        ("level_effects.keys", "huge"),
        ("basis.cell", "huge"),
    ],
)
def test_an_impossible_value_is_refused_at_loading(site, edit, tmp_path):
    assert fault(site, edit, tmp_path / "model.json") is None
    with pytest.raises(ValueError, match="damaged"):
        gl.load(tmp_path / "model.json")
