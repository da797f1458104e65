"""What few people hold is pooled or masked, and all else is left as it is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from genlearn.core.messages import held_warnings
from genlearn.io.sources.base import Block
from genlearn.model.protection.census import Census
from genlearn.model.protection.masking import Mask
from genlearn.model.queries.description import describe

QUICK = {"trees": False, "random_state": 0, "n_threads": 1}


def masked(values, groups=None, days=None):
    rows = Block(np.array(values, dtype=float)[:, None], None, None, range(len(values)), groups)
    return Mask(5, groups is not None, days or {})(rows, np.zeros(1, np.int64)).cells[:, 0]


def test_rare_numbers_move_but_keep_their_order_and_common_ones_stay():
    values = np.append(np.random.default_rng(0).lognormal(size=300), [1.5] * 5)
    moved = masked(values)
    assert (moved[-5:] == 1.5).all() and not np.isin(moved[:-5], values).any()
    assert (np.diff(moved[np.argsort(values)]) >= 0).all()


def test_how_far_out_an_outlier_lies_leaves_no_trace():
    values = np.random.default_rng(0).normal(size=100)
    assert masked([*values, 50]).max() < 5 and masked([*values, 1e9]).max() < 5


def test_evenly_spaced_values_stay_and_dates_keep_their_weekday():
    assert masked(np.arange(40) * 7.0).tolist() == (np.arange(40) * 7.0).tolist()
    days = np.sort(np.random.default_rng(0).choice(20_000, 200, replace=False))
    moves = (masked(days, days={0: 1.0}) - days)[6:-6]
    assert (moves % 7 == 0).all() and moves.all()


def test_one_persons_rows_are_no_point_mass():
    values = np.random.default_rng(0).normal(size=50).repeat(12)
    assert np.array_equal(masked(values), values)
    assert len(np.unique(masked(values, np.arange(50).repeat(12)))) == len(values)


def test_a_census_of_parts_is_that_of_the_whole():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"level": rng.geometric(0.3, 900) - 1, "x": rng.normal(size=900)})
    groups, width = rng.integers(80, size=900), int(table.level.max()) + 1
    first, second = (
        Census.of({0: width, 1: 0}, 5, Block(table.to_numpy(float)[at], None, None, at, groups[at]))
        for at in np.split(np.arange(900), 2)
    )
    census, table = first + second, table.assign(group=groups)
    people = table.groupby("level").group.nunique().reindex(range(width), fill_value=0)
    assert census.levels[0].people.tolist() == people.clip(upper=5).tolist()
    ends = table.groupby("group").x.agg(["min", "max"])
    assert census.numbers[1].ends == (sorted(ends["min"])[4], sorted(ends["max"])[-5])


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    town = np.append(rng.integers(6, size=388), np.arange(6, 18))
    return pl.DataFrame(
        {
            "town": [f"town {x}" for x in town],
            "county": [f"county {x % 3}" for x in town],
            "trade": [f"trade {x}" for x in np.append(np.arange(160), rng.integers(3, size=240))],
            "sign": rng.choice(["red", "blue"], 400),
            "size": rng.normal(size=400),
        },
        schema_overrides={"trade": pl.Categorical},
    )


@pytest.fixture(scope="module")
def density(shops):
    return gl.AutoDensity(**QUICK).fit(shops)


def test_a_common_level_stands_in_and_links_hold(shops, density):
    new = density.sample(3000, rng=0)
    assert density.links_ == ["town -> county"]
    assert set(new["town"]) == {f"town {x}" for x in range(6)}
    assert set(new.select("town", "county").rows()) <= set(shops.select("town", "county").rows())


def test_mostly_rare_levels_become_invented_codes_in_their_share(density):
    trades = density.sample(3000, rng=0)["trade"].cast(pl.String)
    invented = trades.str.contains(r"^trade_\d+$")
    assert invented.mean() == pytest.approx(157 / 400, abs=0.04)
    assert set(trades.filter(~invented)) == {"trade 0", "trade 1", "trade 2"}
    rare = describe(density._model)["protected"]["rare_levels"]
    assert rare["trade"] == {"levels": 157, "share": 157 / 400, "invented": True}


def test_an_unknown_level_is_judged_by_the_pooled_share(shops, density):
    row = shops[:1].with_columns(size=0.0)
    assert density.anomaly_scores(row.with_columns(trade=pl.lit("new")))[0] < 0.9
    with pytest.warns(UserWarning, match="Unseen"):
        assert density.anomaly_scores(row.with_columns(sign=pl.lit("new")))[0] > 0.99
    with pytest.warns(UserWarning, match="'TOWN .*' in column 'town'"):
        density.score_samples(shops.with_columns(pl.col("town").str.to_uppercase()))


def test_a_fill_is_a_common_level_and_a_rare_one_stays_in_its_cell(shops):
    table = shops.with_columns(shops["trade"].cast(pl.String).scatter(range(0, 400, 9), None))
    with held_warnings():
        filled = gl.Imputer(kinds={"trade": "category"}, **QUICK).fit(table).transform(table)
    assert set(filled["trade"][::9]) <= {"trade 0", "trade 1", "trade 2"}
    assert filled["town"].equals(shops["town"])


def test_a_rare_class_stays_and_min_count_1_keeps_all(shops):
    labels = ["odd"] * 2 + ["usual"] * 398
    assert "odd" in gl.AutoClassifier(**QUICK).fit(shops, labels).classes_
    assert "town 17" in gl.AutoDensity(min_count=1, **QUICK).fit(shops).sample(4000, rng=0)["town"]
    with pytest.raises(ValueError, match="min_count"):
        gl.AutoDensity(min_count=0).fit(shops)


def test_a_code_for_no_value_is_drawn_only_if_enough_people_hold_it(shops):
    sizes = (shops["size"] + 5).scatter(range(30), -999.0).scatter(399, 9_999_999.0)
    with held_warnings():
        new = gl.AutoDensity(**QUICK).fit(shops.with_columns(sizes)).sample(4000, rng=0)["size"]
    assert new.min() == -999 and new.max() < 20


def test_batches_count_people_together(shops):
    batches, model = shops.select("town", "size", "sign").iter_slices(4), gl.NaiveBayes()
    for batch in batches:
        model.partial_fit(batch, "sign", classes=["blue", "red"])
    assert set(model.sample(3000, rng=0)[0]["town"]) == {f"town {x}" for x in range(6)}
    assert set(model.sample(5, given={"town": "town 17"}, rng=0)[0]["town"]) == {"town 17"}
