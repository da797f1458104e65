"""Filling cells from a person's other rows, and draws that keep the dependence between them."""

import numpy as np
import pandas as pd
import pytest

import genlearn as gl
from genlearn.model.automatic.panel import Panel
from tests.support import case

pytestmark = pytest.mark.filterwarnings("ignore:Took")


def panel(n=200, each=6, seed=0):
    """An effect of variance 4 for each person, and noise of variance 1 with autocorrelation 0.6."""
    rng = np.random.default_rng(seed)
    lags = abs(np.subtract.outer(np.arange(each), np.arange(each)))
    y = rng.multivariate_normal(np.zeros(each), 4 + 0.6**lags, n)
    person, x = np.repeat(np.arange(n), each), rng.normal(size=n * each)
    usual = rng.choice(["bus", "car", "foot"], n)[person]
    full = pd.DataFrame(
        {
            "person": person,
            "visit": np.tile(np.arange(each), n),
            "height": rng.normal(170, 9, n).round(1)[person],
            "travel": np.where(rng.random(n * each) < 0.9, usual, "bus"),
            "x": x,
            "y": y.ravel() + x,
        }
    )
    hidden = rng.random(full.shape) < [0, 0, 0.3, 0.2, 0, 0.35]
    hidden[person < n // 10, 2] = hidden[person % 10 == 5, 5] = True
    return full, full.mask(hidden)


def test_a_weight_is_filled_near_the_subjects_own():
    table = case("panel_fill")
    missing, own_mean = (
        table.weight_kg.isna(),
        table.groupby("subject_id").weight_kg.transform("mean"),
    )
    misses = (gl.impute(table).weight_kg - own_mean)[missing].dropna()
    assert np.sqrt((misses**2).mean()) < 1.8
    alone = (gl.impute(table.drop(columns="subject_id")).weight_kg - own_mean)[missing].dropna()
    assert np.sqrt((alone**2).mean()) > 5


def test_a_saved_imputer_fills_new_people_from_their_rows_in_any_order(tmp_path):
    gl.save(gl.Imputer(random_state=0).fit(panel()[1]), tmp_path / "imputer.json")
    imputer = gl.load(tmp_path / "imputer.json")
    full, table = (frame.sample(frac=1, random_state=0) for frame in panel(seed=1))
    filled, by_person = imputer.transform(table), table.groupby("person")
    assert (imputer.group_, imputer.time_) == ("person", "visit")
    assert list(filled) == list(table)
    shown = by_person.height.transform("count") > 0
    assert filled.height[shown].equals(full.height[shown])
    assert (filled.travel == full.travel)[table.travel.isna()].mean() > 0.85
    some = table.y.isna() & (by_person.y.transform("count") > 0)
    # The person's effect alone has a standard deviation of 2.
    assert (filled.y - full.y)[some].std() < 1.2
    assert not imputer.transform(table.drop(columns="person")).isna().any(axis=None)


def moments(table):
    rest = (table.y - table.x).to_numpy().reshape(-1, 6)
    steps = np.diff(rest, axis=1)
    return rest.mean(axis=1).var(), rest.var(axis=1).mean(), (steps**2).mean()


def test_draws_keep_the_variance_between_and_within_people():
    full, table = panel(400)
    tables = gl.impute(table, draws=4, rng=0)
    np.testing.assert_allclose(np.mean([*map(moments, tables)], axis=0), moments(full), rtol=0.15)
    assert all((drawn.groupby("person").height.nunique() == 1).all() for drawn in tables)
    assert len({drawn.height[0] for drawn in tables}) > 1


def test_draws_for_an_analysis_keep_each_persons_level():
    full, table = panel()
    table.loc[::7, "x"] = np.nan
    drawn = gl.impute(table, draws=1, analysis="y ~ x * visit", rng=0)[0]
    np.testing.assert_allclose(moments(drawn)[:2], moments(full)[:2], rtol=0.3)


def test_summaries_leave_the_row_itself_out():
    rows = Panel(np.array([7, 7, 7, 7, 3]), np.array([4.0, 0, 1, 2, 0]))
    values, nan = np.array([8.0, 0, np.nan, 1, 5]), np.nan
    np.testing.assert_equal(rows.mean_of_others(values), [0.5, 4.5, 3, 4, nan])
    np.testing.assert_equal(rows.interpolated(values), [1, 1, 0.5, 4, nan])
    np.testing.assert_equal(rows.mode_of_others(np.array([2.0, 2, 1, nan, 0])), [1, 1, 2, 2, nan])
