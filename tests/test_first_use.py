"""Small things that a first user meets between two features."""

import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from genlearn.core import progress
from genlearn.evaluation.reports.results import audit_page

DRAWS = [{"a": 1.0, "b": 4.0}, {"a": 2.0, "b": 8.0}]


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        (pd.Series, pd.DataFrame),
        (lambda own: pd.DataFrame([own]), pd.DataFrame),
        (pl.DataFrame, pl.DataFrame),
    ],
)
def test_each_tables_means_pool_in_their_own_library(row, kind):
    pooled = gl.pool([*map(row, DRAWS)], [*map(row, DRAWS)])
    assert isinstance(pooled, kind)
    assert (list(pooled["term"]), list(pooled["estimate"])) == (["a", "b"], [1.5, 6.0])


def test_a_warning_from_a_fit_names_the_users_line():
    table = pl.DataFrame({"id": [f"row {n}" for n in range(80)], "x": np.arange(80.0) % 7})
    with pytest.warns(UserWarning, match="identifiers") as caught:
        gl.AutoDensity(trees=False, random_state=0).fit(table)
    assert {own.filename for own in caught} == {__file__}


def test_an_audits_page_puts_broken_links_first():
    a, b, c, d = np.random.default_rng(0).integers(1, 100, (4, 200))
    real = pl.DataFrame({"a": a, "b": b, "ab": a + b, "c": c, "d": d, "cd": c + d})
    for total in ("ab", "cd"):
        page = audit_page(gl.audit(real, real.with_columns(pl.col(total) + 1)))
        table = next(own for own in page.sections if own.title == "Links").parts[-1]
        assert table.rows[0][0].startswith(f"{total} =")
        # Without a holdout there are no held-out rows to speak of.
        assert table.header == ["link", "other rows"] and table.rows[0][1] == "100.0%"


def test_every_stage_of_a_density_shows_progress():
    totals = {}

    def noting(description, steps):
        totals[description] = steps
        return contextlib.nullcontext(lambda: None)

    with progress.shown_by(noting):
        rows = np.random.default_rng(0).normal(size=(80, 3))
        model = gl.AutoDensity(trees=True, random_state=0).fit(rows)
        model.anomaly_scores(model.sample(5, rng=0))
    assert totals["Matching each column's distribution"] == 3
    assert {"Learning to draw rows", "Calibrating anomaly scores"} <= set(totals)
