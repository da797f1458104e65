"""The exact threshold rule, and LDA's plug-in threshold."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import genlearn as gl
from tests.support import gaussian_classes, mixed_table


def least_risk(x, y, weights, loss, directions):
    cuts = np.arange(x.min() - 0.5, x.max() + 1)
    calls = [(d * (x - cut) > 0).astype(int) for cut in cuts for d in directions]
    return min(np.average(loss[y, called], weights=weights) for called in calls)


@pytest.mark.parametrize("direction", ["auto", 1, -1])
def test_no_cut_has_less_risk_with_ties_weights_and_a_loss(direction):
    rng = np.random.default_rng(0)
    for _ in range(100):
        x, y = rng.integers(8, size=15), rng.permutation(np.arange(15) % 2)
        weights, loss = rng.random(15), rng.normal(size=(2, 2)) + 2 * (1 - np.eye(2))
        model = gl.ThresholdClassifier(loss=loss, direction=direction).fit(x[:, None], y, weights)
        best = least_risk(x, y, weights, loss, (1, -1) if direction == "auto" else [direction])
        reached = np.average(loss[y, model.predict(x[:, None])], weights=weights)
        assert_allclose([reached, model.empirical_risk_], best, atol=1e-12)


def test_weights_are_frequencies():
    rng = np.random.default_rng(1)
    for _ in range(30):
        X, y, counts = rng.normal(size=(20, 1)), np.arange(20) % 2, rng.integers(4, size=20)
        weighted = gl.ThresholdClassifier().fit(X, y, counts)
        repeated = gl.ThresholdClassifier().fit(X.repeat(counts, axis=0), y.repeat(counts))
        assert weighted.threshold_ == repeated.threshold_
        assert weighted.excess_risk_bound(0.1) == repeated.excess_risk_bound(0.1)


@pytest.mark.parametrize("x", [[1.0, np.nextafter(1, 2)], [1e308, 1.7e308], [0, 5e-324]])
@pytest.mark.parametrize("y", [[0, 1], [1, 0]])
def test_neighbours_are_told_apart_at_the_limits_of_floating_point(x, y):
    X = np.array(x)[:, None]
    assert gl.ThresholdClassifier().fit(X, y).predict(X).tolist() == y


def test_one_class_throughout_is_an_infinite_threshold():
    model = gl.ThresholdClassifier().fit([[1], [1], [1]], ["a", "b", "b"])
    assert np.isinf(model.threshold_)
    assert model.predict([[-1e9], [1e9]]).tolist() == ["b", "b"]
    assert model.decision_function([[0]]).tolist() == [1]


@pytest.mark.parametrize(("loss", "label"), [(None, 1), ([[0, 9], [1, 0]], 0)])
def test_an_empty_cell_gets_the_cheapest_class_overall(loss, label):
    X, y = [[1], [2], [3], [np.nan]], [0, 1, 1, 1]
    model = gl.ThresholdClassifier(loss=loss).fit(X, y)
    assert model.threshold_ == 1.5 and model.empirical_risk_ == (0 if label else 1 / 4)
    assert model.predict([[np.nan]]).tolist() == [label]


def two_classes():
    frame, y = mixed_table(holes=0.1)
    return frame.assign(kind=np.where(y == "ash", "ash", "other"))


def test_every_kind_of_table_gives_the_same_rule(tmp_path):
    frame = two_classes()
    plain = gl.ThresholdClassifier().fit(frame[["width"]].to_numpy(), frame.kind)
    expected = plain.predict(frame[["width"]].to_numpy())
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    polars = gl.read_table(path)
    for table in frame, polars, polars.to_arrow(), path, gl.scan_table(path):
        model = gl.ThresholdClassifier(column="width").fit(table, "kind")
        assert model.threshold_ == pytest.approx(plain.threshold_)
        assert_array_equal(model.predict(table), expected)
        assert model.score(table, "kind") == np.mean(expected == frame.kind)
    assert_array_equal(model.predict(frame[["width"]]), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), expected)


@pytest.mark.parametrize("loss", [None, [[0, 0], [1, 0]]])
def test_a_saved_rule_answers_as_before(tmp_path, loss):
    frame = two_classes()
    model = gl.ThresholdClassifier(column="width", loss=loss).fit(frame, "kind")
    gl.save(model, tmp_path / "rule.json")
    loaded = gl.load(tmp_path / "rule.json")
    assert loaded.get_params() == model.get_params()
    assert loaded.excess_risk_bound() == model.excess_risk_bound()
    assert_array_equal(loaded.decision_function(frame), model.decision_function(frame))
    assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_a_dask_frame_gives_the_same_rule():
    dd, frame = pytest.importorskip("dask.dataframe"), two_classes()[["width", "length", "kind"]]
    lazy = dd.from_pandas(frame, npartitions=3)
    ours, theirs = (gl.ThresholdClassifier().fit(table, "kind") for table in (frame, lazy))
    assert ours.threshold_ == theirs.threshold_
    assert_array_equal(theirs.predict(lazy).compute(), ours.predict(frame))


def test_dates_can_be_cut():
    days = pl.DataFrame({"day": [datetime.date(2024, 1, day) for day in (1, 5, 20, 30)]})
    assert gl.ThresholdClassifier().fit(days, [1, 1, 0, 0]).predict(days).tolist() == [1, 1, 0, 0]


def test_the_bound_holds_and_shrinks_with_the_root_of_the_rows():
    rng, y = np.random.default_rng(2), np.arange(2000) % 2
    model = gl.ThresholdClassifier().fit(rng.normal(2.0 * y - 1)[:, None], y)
    assert model.excess_risk_bound() == pytest.approx(np.sqrt(8 * np.log(40) / 2000))
    risk = (stats.norm.sf(model.threshold_, -1) + stats.norm.cdf(model.threshold_, 1)) / 2
    assert 0 <= risk - stats.norm.sf(1) < model.excess_risk_bound()
    with pytest.raises(ValueError, match="level must lie between"):
        model.excess_risk_bound(95)


@pytest.mark.parametrize(
    ("options", "change", "cause"),
    [
        ({"column": "colour"}, {}, "'colour' must hold numbers"),
        ({"column": "lenght"}, {}, "Did you mean 'length'"),
        ({"column": [0]}, {}, "one name or position"),
        ({"direction": "up"}, {}, "direction must be"),
        ({}, {"length": np.nan}, "'length' is empty"),
        ({}, {"length": np.inf}, "'length' holds an infinite value"),
        ({}, {"kind": np.arange(300) % 3}, "group them into two"),
        ({}, {"kind": ["a", "b", None] * 100}, "Label or drop them"),
    ],
)
def test_a_bad_fit_names_its_cause(options, change, cause):
    with pytest.raises(ValueError, match=cause):
        gl.ThresholdClassifier(**options).fit(two_classes().assign(**change), "kind")


def test_a_loss_without_the_classes_as_actions_is_not_ignored_silently():
    loss = {0: {"treat": 1, "release": 0}, 1: {"treat": 0, "release": 5}}
    with pytest.warns(UserWarning, match="Every mistake costs 1"):
        gl.ThresholdClassifier(loss=loss).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("sign", [1, -1])
def test_the_plug_in_threshold_honours_priors_and_loss(sign):
    X, y = sign * np.array([[0.0], [2], [4], [6]]), [0, 0, 1, 1]
    assert gl.GaussianDiscriminant(shrinkage=0).fit(X, y).threshold_ == pytest.approx(3 * sign)
    model = gl.GaussianDiscriminant(shrinkage=0, priors=[0.8, 0.2], loss=[[0, 1], [10, 0]])
    # The means are 1 and 5, and the variance is 1.
    cut = model.fit(X, y).threshold_
    assert cut == pytest.approx(sign * (3 + np.log(0.8 / 2) / 4))
    assert model.predict([[cut - sign * 1e-9], [cut + sign * 1e-9]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "data", "cause"),
    [
        ({}, gaussian_classes(d=1, k=3), "has 3 classes"),
        ({}, gaussian_classes(d=2, k=2), "2 column"),
        ({}, (pd.DataFrame({"a": list("xyxy")}), [0, 0, 1, 1]), "0 hold numbers"),
        ({"shared": False}, gaussian_classes(d=1, k=2), "shared=True"),
        ({}, ([[0], [1], [0], [1]], [0, 0, 1, 1]), "the same class"),
    ],
)
def test_other_discriminants_say_why_they_have_no_threshold(options, data, cause):
    model = gl.GaussianDiscriminant(**options)
    assert not hasattr(model, "threshold_")
    with pytest.raises(AttributeError, match=cause):
        _ = model.fit(*data).threshold_
