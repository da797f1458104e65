"""Drift is named by its column and its kind, and a batch of the same source has none."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from scipy import signal, stats

import genlearn as gl

N = 3000


def sales(seed, n=N):
    rng = np.random.default_rng(seed)
    net, area = rng.lognormal(4, 0.8, n).round(2), rng.normal(100, 15, n)
    fee = rng.integers(1, 900, n) / 100
    columns = {"net": net, "fee": fee, "total": (net + fee).round(2), "area": area.round(1)}
    columns |= {"weight": (2 * area + rng.normal(0, 3, n)).round(1), "items": rng.poisson(20, n)}
    return pl.DataFrame(columns | {"shop": rng.choice(["north", "south", "web"], n)})


REFERENCE, BATCH = sales(0), sales(1)
FEW = pl.int_range(pl.len()) % 50 == 0


def spoilt(name, value, rows=FEW, table=BATCH):
    return table.with_columns(pl.when(rows).then(value).otherwise(name).alias(name))


@pytest.fixture(scope="module")
def model():
    return gl.AutoDensity(trees=False, random_state=0).fit(REFERENCE[:1500])


def test_a_batch_of_the_same_source_has_none():
    result = gl.drift(REFERENCE, BATCH)
    assert result.drifted == () == result.notes and str(result) == "No drift in 7 columns."


FAULTS = [
    ("net", pl.col("net") * 100, "impossible"),
    ("items", pl.lit(-1), "impossible"),
    ("shop", pl.lit("east"), "new level"),
    ("area", pl.lit(None), "empty"),
    ("items", pl.col("items") + 0.5, "fraction"),
]


@pytest.mark.parametrize(
    ("name", "value", "kind"), [*FAULTS, ("area", pl.lit(100.0), "value")], ids=str
)
def test_a_change_in_2_percent_of_rows_names_its_column_alone(name, value, kind):
    result = gl.drift(REFERENCE, spoilt(name, value))
    assert result.drifted == (name,) and result.changes["kind"][0] == kind


@pytest.mark.parametrize(("name", "value", "kind"), FAULTS, ids=str)
def test_a_model_is_a_reference_too(model, name, value, kind):
    result = gl.drift(model, spoilt(name, value))
    assert result.drifted == (name,) and result.changes["kind"][0] == kind


def test_a_model_passes_its_source_and_knows_its_links(model):
    assert gl.drift(model, BATCH).drifted == ()
    assert "total" in gl.drift(model, spoilt("total", pl.col("total") + 1)).drifted


@pytest.mark.parametrize("kind", [gl.NaiveBayes, gl.GaussianDiscriminant])
def test_a_familys_misfit_is_no_drift(kind):
    fitted = kind().fit(REFERENCE.drop("total"), "shop")
    assert gl.drift(fitted, BATCH).drifted == ()
    assert gl.drift(fitted, spoilt("net", pl.col("net") * 100)).drifted == ("net",)


def test_broken_links_and_loose_relations_are_found():
    result = gl.drift(REFERENCE, spoilt("total", pl.col("total") + 1))
    assert set(result.drifted) == {"net", "fee", "total"}
    assert result.changes.select("kind", "batch").unique().rows() == [("link", 0.02)]
    swapped = gl.drift(REFERENCE, spoilt("weight", pl.col("weight").reverse()))
    assert "weight" in swapped.drifted and set(swapped.drifted) <= {"weight", "area"}


def test_levels_that_go_together_in_another_way_are_found_by_trees():
    first, second = np.random.default_rng(0).choice(["a", "b"], (2, 400))
    result = gl.drift({"x": first, "y": first}, {"x": second, "y": second})
    assert result.drifted == ()
    mixed = np.where(np.arange(400) % 10, first, second)
    assert gl.drift({"x": first, "y": mixed}, {"x": first, "y": second}).drifted


def test_five_impossible_values_are_drift_and_fewer_a_remark():
    five, two = (spoilt("items", pl.lit(9999), pl.int_range(N) < k) for k in (5, 2))
    result = gl.drift(REFERENCE, five)
    expected = stats.fisher_exact([[5, N - 5], [0, N]], alternative="greater").pvalue
    assert result.changes["p_value"].item() == pytest.approx(expected)
    result = gl.drift(REFERENCE, two)
    assert result.drifted == () and "Too few to call drift, in 'items'" in result.notes[0]


def test_a_slight_shift_is_none_however_many_rows_show_it():
    first, second = np.random.default_rng(0).normal(size=(2, 50_000, 1))
    assert gl.drift(first, second + 0.05).drifted == ()
    assert gl.drift(first, second + 0.3).drifted == ("x0",)


def test_many_rare_levels_are_no_drift():
    codes = np.random.default_rng(0).zipf(1.3, (2, N)).astype(str)
    first, second = (pl.DataFrame({"code": pl.Series(c, dtype=pl.Categorical)}) for c in codes)
    assert np.isin(codes[1], codes[0]).mean() < 0.95
    assert gl.drift(first, second).drifted == ()


def test_a_groups_rows_count_as_one():
    def visits(seed):
        rng = np.random.default_rng(seed)
        level = rng.normal(size=(30, 3)).repeat(60, axis=0) + rng.normal(0, 0.1, (1800, 3))
        table = pl.DataFrame(level, list("abc")).with_columns(patient_id=np.arange(1800) // 60)
        return table.sample(fraction=1, shuffle=True, seed=0)

    assert gl.drift(visits(0), visits(1), group=None).drifted
    assert gl.drift(visits(0), visits(1)).drifted == ()
    assert gl.drift(visits(0), visits(1).with_columns(pl.col("b") + 3)).drifted == ("b",)


def dated(table, start):
    days = pl.int_range(pl.len()) * 90 // len(table)
    return table.with_columns(day=datetime.date(start, 1, 1) + pl.duration(days=days))


@pytest.mark.parametrize("by", ["month", "day"])
def test_periods_are_compared_one_by_one(by):
    batch = dated(BATCH, 2025)
    batch = spoilt("area", pl.lit(None), FEW & (pl.col("day").dt.month() == 3), batch)
    result = gl.drift(dated(REFERENCE, 2024), batch, by)
    assert result.drifted == ("area",) and "expected to differ: 'day'" in result.remarks[-1]
    if by == "month":
        assert result.parts.select("part", "drifted").rows() == [
            ("2025-01", []),
            ("2025-02", []),
            ("2025-03", ["area"]),
        ]
    else:
        # A column's name comes before a period's, and a column of dates chooses its own period.
        assert result.parts["part"][0] == "week of 2024-12-30"


def test_segments_are_compared_with_their_like(tmp_path):
    def by_shop(table):
        return spoilt("items", pl.col("items") * 3, pl.col("shop") == "web", table)

    assert gl.drift(by_shop(REFERENCE), by_shop(BATCH), "shop").drifted == ()
    result = gl.drift(by_shop(REFERENCE), BATCH, "shop")
    assert result.changes["part", "column"].unique().rows() == [("web", "items")]
    gl.report(result, tmp_path / "drift.html")
    assert "Drift in &#39;items&#39;" in (tmp_path / "drift.html").read_text(encoding="utf-8")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["drifted"] == ["items"]


def test_a_lost_or_wholly_empty_column_is_drift():
    assert gl.drift(REFERENCE, BATCH.drop("items")).drifted == ("items",)
    assert gl.drift(REFERENCE, BATCH.with_columns(shop=None)).drifted == ("shop",)


@pytest.mark.parametrize(
    ("batch", "by", "cause"),
    [
        (BATCH[:3], None, "batch has 3 rows"),
        (BATCH, "shops", "Did you mean 'shop'"),
        (BATCH, "month", "needs one column of dates, but the batch has none"),
        (BATCH, "net", "at most 400 are compared"),
        (BATCH.with_columns(net=pl.lit("n/a")), None, "In the batch table: Column 'net'"),
    ],
    ids=range(5),
)
def test_what_cannot_be_compared_says_why(batch, by, cause):
    with pytest.raises(ValueError, match=cause):
        gl.drift(REFERENCE, batch, by)


def test_a_models_rare_levels_are_expected_at_their_pooled_share():
    def with_codes(table, seed, rare):
        rng = np.random.default_rng(seed)
        codes = np.where(rng.random(N) < rare, rng.integers(9, 10**6, N), rng.integers(0, 4, N))
        return table.select("area", code=pl.Series(codes.astype(str), dtype=pl.Categorical))

    fitted = gl.AutoDensity(trees=False, random_state=0).fit(with_codes(REFERENCE, 0, 0.03))
    assert gl.drift(fitted, with_codes(BATCH, 1, 0.03)).drifted == ()
    assert gl.drift(fitted, with_codes(BATCH, 1, 0.15)).drifted == ("code",)


def readings(seed, n=3100):
    """A stationary series of each kind of column, whose neighbouring rows correlate by 0.97."""
    noise = np.random.default_rng(seed).normal(size=(3, n + 300))
    heat, state, outage = signal.lfilter([np.sqrt(1 - 0.97**2)], [1, -0.97], noise)[:, -n:]
    columns = {
        "time": np.datetime64("2024-01-01", "us") + np.arange(n) * np.timedelta64(1, "h"),
        "heat": (20 + 2 * heat).round(1),
        "mode": np.where(state > 0, "on", "off"),
        "hum": np.where(outage > 1, np.nan, noise[0, :n].round(2)),
    }
    return pl.DataFrame(columns, nan_to_null=True)


@pytest.mark.parametrize("order", ["dates", "counter", "rows"])
def test_a_stretch_of_a_stationary_series_has_no_drift(order):
    for seed in range(4):
        table = readings(seed)
        table = table.with_columns(time=pl.int_range(3100) / 2) if order == "counter" else table
        table = table.drop("time") if order == "rows" else table
        reference = table[:3000].sample(fraction=1, shuffle=order == "dates", seed=0)
        result = gl.drift(reference, table[3000:])
        assert result.drifted == () and "alike in 'heat', 'mode'" in " ".join(result.remarks)


def test_periods_and_models_allow_for_a_series_too():
    table = readings(0, 4000)
    assert gl.drift(table[:3000], table[3000:], by="week").drifted == ()
    model = gl.AutoDensity(trees=False, random_state=0).fit(table[:3000].drop("time"))
    assert gl.drift(model, table[3000:3100].drop("time")).drifted == ()


@pytest.mark.parametrize(
    ("name", "value", "rows"),
    [
        ("heat", pl.col("heat") + 9, pl.lit(True)),
        ("heat", pl.lit(23.0), pl.lit(True)),
        ("heat", pl.col("heat") * 100, FEW),
        ("hum", pl.col("hum") + 1.5, pl.lit(True)),
    ],
    ids=str,
)
def test_a_series_that_jumps_or_sticks_has_drifted(name, value, rows):
    table = readings(0)
    assert gl.drift(table[:3000], spoilt(name, value, rows, table[3000:])).drifted == (name,)


@pytest.mark.parametrize("column", ["area", "shop"])
def test_a_sorted_reference_is_no_series(column):
    assert gl.drift(REFERENCE.sort(column), BATCH.filter(pl.col("shop") != "web")).drifted == (
        "shop",
    )
    assert (
        "area"
        in gl.drift(
            REFERENCE.sort(column), spoilt("area", pl.col("area") + 5, pl.lit(True))
        ).drifted
    )


def test_a_column_with_one_value_in_each_table_is_no_drift():
    lone = pl.Series("bonus", [None] * 199 + [1.5])
    result = gl.drift(sales(0, 200).with_columns(lone), sales(1, 200).with_columns(lone + 1))
    assert not result.columns["distance"].is_nan().any()
    assert "bonus" not in result.changes["column"]
