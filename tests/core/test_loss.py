"""Losses and priors as frames."""

import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from genlearn.core.loss import as_loss, as_priors

CLASSES = ("sick", "well")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_true_classes_may_be_a_frame_s_first_column(frame):
    table = frame({"true": ["well", "sick"], "treat": [1, 0], "refer": [0.3, 1]})
    assert as_loss(table, CLASSES).labelled() == {
        "sick": {"treat": 0, "refer": 1},
        "well": {"treat": 1, "refer": 0.3},
    }


def test_classes_that_are_numbers_are_not_taken_for_an_action():
    table = pl.DataFrame({"true": [0, 1, 2], "go": [0, 4, 9], "stop": [1, 1, 1]})
    assert as_loss(table, (0, 1, 2)).actions == ("go", "stop")


def test_frames_without_labels_follow_the_order_of_the_classes():
    square = [[0, 5], [1, 0]]
    for table in (pd.DataFrame(square), pl.DataFrame(square, orient="row")):
        assert as_loss(table, CLASSES).table.tolist() == square
    assert as_priors(pd.Series([0.25, 0.75]), CLASSES).tolist() == [0.25, 0.75]


@pytest.mark.parametrize("cost", ["-" * 10_000 + "x", "-" * 10_000 + "1", "(" * 10_000 + "x"])
def test_a_cost_of_endless_signs_is_refused(cost):
    rows = {"x": [1.0, 2.0, 8.0, 9.0]}
    model = gl.NaiveBayes().fit(rows, list("aabb"))
    with pytest.raises(ValueError, match=r"nested too deeply|not a number"):
        model.decide(rows, loss={"a": {"a": 0, "b": cost}, "b": {"a": 1, "b": 0}})
