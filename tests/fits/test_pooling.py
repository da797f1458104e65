"""Rubin's rules, against the formulas as Barnard and Rubin (1999) print them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import genlearn as gl

ESTIMATES = np.array([[1.9, -0.3], [2.1, -0.1], [2.3, -0.25], [2.0, -0.4]])
VARIANCES = np.array([[0.04, 0.5], [0.05, 0.4], [0.03, 0.45], [0.04, 0.6]])


@pytest.mark.parametrize("df", [None, np.inf, 12])
def test_it_follows_the_textbook(df):
    m, within, between = 4, VARIANCES.mean(axis=0), ESTIMATES.var(axis=0, ddof=1)
    total, rise = within + (1 + 1 / m) * between, (1 + 1 / m) * between / within
    freedom = (m - 1) * (1 + 1 / rise) ** 2
    if df == 12:
        observed = 13 / 15 * 12 * within / total
        freedom = freedom * observed / (freedom + observed)
    centre, stderr = ESTIMATES.mean(axis=0), np.sqrt(total)
    ends, lost = stats.t.interval(0.9, freedom, centre, stderr), (rise + 2 / (freedom + 3))
    pooled = gl.pool(ESTIMATES, VARIANCES, level=0.9, df=df)
    assert pooled.columns == ["estimate", "stderr", "df", "low", "high", "missing_information"]
    assert_allclose(pooled.to_numpy().T, [centre, stderr, freedom, *ends, lost / (rise + 1)])


def test_draws_that_agree_give_the_usual_interval():
    row = gl.pool([0.1] * 3, [4.0] * 3).row(0)
    assert_allclose(row, [0.1, 2, np.inf, *stats.norm.interval(0.95, 0.1, 2), 0])
    assert gl.pool([0.1] * 3, [4.0] * 3, df=7)["df"].item() == pytest.approx(7 * 8 / 10)


def test_terms_keep_their_names_in_any_form():
    plain, names = gl.pool(ESTIMATES, VARIANCES), ["dose", "age"]
    series = [[pd.Series(row, names) for row in own] for own in (ESTIMATES, VARIANCES)]
    expected = plain.insert_column(0, pl.Series("term", names))
    assert gl.pool(*series).to_dict("list") == expected.to_dict(as_series=False)
    assert gl.pool(series[0], list(map(np.diag, VARIANCES))).equals(gl.pool(*series))
    pooled = gl.pool(pd.DataFrame(series[0]), pd.DataFrame(series[1])[names[::-1]])
    assert_allclose(pooled.set_index("term").loc[names], expected.drop("term"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1.0], [1.0]), "at least 2 draws"),
        ((ESTIMATES, VARIANCES[:3]), "a variance for each"),
        ((ESTIMATES, -VARIANCES), "squared standard errors"),
        (([1.0, None], [1.0, 1.0]), "in draw 1"),
        (([[1.0], [1.0, 2.0]], VARIANCES), "equally many"),
        ((ESTIMATES, VARIANCES, 95), "level must"),
        ((ESTIMATES, VARIANCES, 0.95, 0), "df must"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        gl.pool(*arguments)
