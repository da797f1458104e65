"""Learning curves, on tables whose best possible scores are known."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier

import genlearn as gl
from tests.support import mixed_table

QUICK = {"models": ["lda", "logistic_regression"], "repeats": 2, "sizes": 30, "rng": 0}


def test_every_model_nears_the_bayes_rule_with_and_without_emptied_cells():
    y = np.arange(10_000) % 2
    x = 1e4 * np.random.default_rng(0).normal(2.0 * y - 1)[:, None]
    loss = {0: {"no": 0, "yes": 1}, 1: {"no": 4, "yes": 0}}
    table = gl.compare(x, y, loss=loss, sizes=600, repeats=1, emptied=0.5, rng=0).table
    assert set(table["kind"]) == {"generative", "semi-generative", "discriminative"}
    assert table["model"].n_unique() == 8 and table["failed"].sum() == 0
    whole, emptied = table.partition_by("emptied")
    cut, error = -np.log(4) / 2, stats.norm.sf(1)
    cost = (stats.norm.sf(cut, -1) + 4 * stats.norm.cdf(cut, 1)) / 2
    assert_allclose(whole["error"], error, atol=0.04)
    assert_allclose(whole["cost"], cost, atol=0.08)
    assert_allclose(emptied["error"], (error + 0.5) / 2, atol=0.04)
    assert table.filter(table["log_loss"].is_null())["model"].to_list() == ["threshold"] * 2


def test_scores_are_means_over_stratified_rows_that_training_never_saw():
    X, y = np.random.default_rng(0).normal(size=(1000, 2)), np.repeat(["a", "b"], [800, 200])
    models = {"priors": DummyClassifier(), "memory": KNeighborsClassifier(1)}
    priors, memory = gl.compare(X, y, models=models, sizes=700, emptied=0, rng=0).table.to_dicts()
    assert_allclose([priors["error"], priors["cost"]], 0.2, atol=0.004)
    assert priors["log_loss"] == pytest.approx(stats.entropy([0.8, 0.2]), abs=0.005)
    assert memory["error"] == pytest.approx(2 * 0.8 * 0.2, abs=0.05)
    assert 0.002 < memory["error_stderr"] < 0.03


def test_a_raw_table_needs_no_preparation():
    frame, y = mixed_table(holes=0.15)
    frame = frame.assign(species=y, blank=np.nan, day=pd.date_range("2024", periods=300))
    table = gl.compare(frame, "species", sizes=[6, 150], repeats=1, rng=0).table
    assert table["failed"].sum() == 0 and "threshold" not in table["model"]
    assert table.filter(size=150, emptied=0)["error"].max() < 0.35


def test_a_rare_empty_cell_in_training_does_not_cripple_a_rival():
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(2.0 * y[:, None], size=(600, 6))
    X[:3] = np.nan
    assert gl.compare(X, y, models="svm", sizes=400, repeats=2, rng=0).table["error"].max() < 0.1


def test_a_seed_fixes_the_result_and_units_do_not_matter():
    frame, y = mixed_table()
    first = gl.compare(frame, y, **QUICK).table
    assert first.equals(gl.compare(frame, y, **QUICK).table)
    rescaled = gl.compare(frame.assign(length=1e6 * frame.length), y, **QUICK).table
    assert_allclose(rescaled["log_loss"], first["log_loss"], rtol=1e-6)


def test_default_sizes_end_at_the_rows_that_are_not_held_out():
    result = gl.compare(*mixed_table(), models=[RidgeClassifier()], repeats=1, emptied=0)
    assert result.table["size"].to_list() == [20, 36, 65, 120, 210] and result.test_rows == 90


def test_what_is_left_out_or_fails_is_said():
    frame, y = mixed_table()
    options = QUICK | {"models": ["threshold", "lda"]}
    with pytest.warns(UserWarning) as caught:
        result = gl.compare(frame[["colour"]], [None, "elm", *y[2:]], **options)
    assert [str(own.message) for own in caught] == list(result.notes)
    for words in "1 row(s) have no label", "'elm'", "threshold failed at size 30":
        assert words in str(result)
    assert result.table["failed"].to_list() == [2, 2, 0, 0]


def test_a_comparison_prints_plots_and_becomes_json_with_names_as_text():
    frame, y = mixed_table()
    options = QUICK | {"models": {"<i>$^^$": "lda"}, "loss": 2 - 2 * np.eye(3)}
    result = gl.compare(frame.assign(**{"<b>": y}), "<b>", **options)
    assert_allclose(result.table["cost"], 2 * result.table["error"])
    assert "&lt;i&gt;" in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict()))["table"] == result.table.to_dicts()
    assert len(result.plot().axes) == 6
    result.plot(panel="cost").savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sizes": 250}, "at most 210"),
        ({"sizes": 5}, "from 6, not 5"),
        ({"emptied": 30}, "must be a share"),
        ({"models": "boosted_tree"}, "Did you mean 'boosted_trees'"),
        ({"models": [len]}, "scikit-learn classifier"),
        ({"loss": np.eye(2)}, "must be 3 x 3"),
    ],
)
def test_a_bad_comparison_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        gl.compare(*mixed_table(), **options)
