"""Dates and times have a trend, a weekday, a time of day and a season, and keep their form."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import genlearn as gl
from genlearn.table.meanings.base import Profile
from genlearn.table.meanings.calendar import Calendar, universal_times
from genlearn.table.schema import Column
from tests.support import HERE

CASES = HERE / "cases"


def later_score(table, target):
    n = len(table) * 2 // 3
    return gl.AutoRegressor(random_state=0).fit(table[:n], target).score(table[n:], target)


def office_times(n, zone, rng):
    days = pd.bdate_range("2022-01-03", periods=400)[rng.integers(400, size=n)]
    return (days + pd.to_timedelta(rng.integers(36, 68, n) * 15, "min")).tz_localize(zone)


@pytest.mark.parametrize("read", [gl.read_table, pd.read_csv])
def test_a_target_follows_the_hour_and_the_weekend(read):
    assert later_score(read(CASES / "clock_signal.csv"), "load_kw") > 0.9


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "America/St_Johns"])
def test_parts_are_those_of_the_columns_own_zone(zone):
    times = pd.date_range("2021-01-01", periods=4000, freq="277min", tz=zone)
    cells = np.array([time.timestamp() for time in times])
    calendar = Calendar.of_cells(
        Column("at", "number", "datetime", zone=zone), Profile(cells, False)
    )
    weekday, clock, season = calendar.split(cells)
    np.testing.assert_array_equal(weekday, times.day_of_week)
    np.testing.assert_array_equal(clock, times.hour * 3600 + times.minute * 60)
    assert np.median(abs(season - (times.day_of_year - 1))) <= 1


def test_a_class_follows_the_weekday_past_the_last_date():
    days = pd.date_range("2020-01-01", periods=900)
    table = pd.DataFrame({"day": days, "open": np.where(days.day_of_week < 5, "yes", "no")})
    model = gl.AutoClassifier(random_state=0).fit(table[:700], "open")
    with pytest.warns(UserWarning, match="outside the training range"):
        assert model.score(table[700:], "open") == 1


def test_a_classifiers_rates_stop_drifting():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=400)
    late = rng.random(400) < np.linspace(0.2, 0.5, 400)
    model = gl.AutoClassifier(random_state=0).fit(pd.DataFrame({"day": days}), late)
    ahead = pd.DataFrame({"day": days[-1] + pd.to_timedelta([700, 7000, 28_000], "D")})
    with pytest.warns(UserWarning, match="outside the training range"):
        rates = model.predict_proba(ahead)[:, 1]
    assert np.ptp(rates) < 1e-9 and 0.3 < rates[0] < 0.75


def test_a_fill_follows_the_hour():
    table = gl.read_table(CASES / "clock_signal.csv")
    truth, hidden = table["load_kw"].to_numpy(), np.arange(len(table)) % 5 == 0
    filled = gl.impute(table.with_columns(load_kw=np.where(hidden, np.nan, truth)))["load_kw"]
    assert np.mean((filled.to_numpy() - truth)[hidden] ** 2) < 0.2 * truth.var()


@pytest.mark.parametrize("trees", [True, False])
def test_new_tickets_are_opened_in_office_hours(trees):
    table = gl.read_table(CASES / "office_hours.csv")
    density = pickle.loads(pickle.dumps(gl.AutoDensity(trees=trees, random_state=0).fit(table)))
    new = density.sample(4000, rng=0)["opened_at"]
    assert ((new.dt.weekday() > 5) | ~new.dt.hour().is_between(9, 16)).mean() < 0.01
    assert new.is_in(table["opened_at"].to_list()).mean() < 0.01
    ticket = table[:1].with_columns(opened_at=datetime.datetime(2023, 6, 4, 3))
    assert density.anomaly_scores(ticket)[0] > 0.99


def test_new_appointments_keep_local_slots_and_follow_their_booking():
    rng = np.random.default_rng(0)
    first, second = (office_times(500, "America/New_York", rng) for _ in range(2))
    table = pd.DataFrame({"booked": first.where(first < second, second)})
    table["seen"] = first.where(first > second, second)
    new = gl.AutoDensity(random_state=0).fit(table).sample(2000, rng=0)
    assert (new["booked"] <= new["seen"]).all()
    for times in (new["booked"].dt, new["seen"].dt):
        kept = (times.day_of_week < 5) & times.hour.between(9, 16) & (times.minute % 15 == 0)
        assert kept.mean() > 0.97


def test_month_ends_stay_month_ends():
    ends = pd.date_range("1990-01-01", periods=300, freq="MS") - pd.Timedelta(days=1)
    table = pd.DataFrame({"month": ends, "sales": np.random.default_rng(0).normal(size=300)})
    assert (
        gl.AutoDensity(random_state=0).fit(table).sample(500, rng=0)["month"].dt.is_month_end.all()
    )


def test_the_audit_notices_times_out_of_hours():
    table = gl.read_table(CASES / "office_hours.csv")
    shifts = np.random.default_rng(0).integers(-300_000, 300_000, len(table)).astype("m8[s]")
    smeared = table.with_columns(pl.col("opened_at") + pl.Series(shifts.astype("m8[us]")))
    said = " ".join(gl.audit(table[:400], smeared[400:], rng=0).warnings)
    assert "weekday" in said and "time of day" in said
    assert not gl.audit(table[:400], table[400:], rng=0).warnings


def test_times_of_day_are_quantities():
    assert later_score(gl.read_table(CASES / "clock_text.csv"), "delay") > 0.8


@pytest.mark.parametrize("pattern", ["%H:%M", "%H:%M:%S", "%I:%M %p", None])
def test_new_times_of_day_keep_their_form(pattern):
    seconds = np.random.default_rng(0).integers(6 * 3600, 22 * 3600, 200)
    times = pd.to_datetime(seconds, unit="s")
    table = pd.DataFrame(
        {"at": times.strftime(pattern) if pattern else times.time, "n": seconds % 7}
    )
    density = gl.AutoDensity(trees=False, random_state=0).fit(table)
    new = density.sample(300, given={"at": ("12:00", None)}, rng=0)["at"]
    hours = pd.to_datetime(new, format=pattern).dt.hour if pattern else new.map(lambda t: t.hour)
    assert (hours >= 12).mean() > 0.98 and new.nunique() > 200


def test_dates_in_digits_stay_dates_of_the_calendar():
    table = gl.read_table(CASES / "digit_dates.csv")
    new = gl.AutoDensity(random_state=0).fit(table).sample(4000, rng=0)["order_date"]
    assert new.dtype == pl.Int64
    assert new.cast(pl.String).str.to_date("%Y%m%d", strict=False).null_count() == 0
    stated = gl.read_table(CASES / "digit_dates.csv", kinds={"order_date": "date"})
    assert stated["order_date"][0] == datetime.date(2021, 7, 23)


def test_timestamps_in_digits_are_filled_with_timestamps():
    times = pd.date_range("2023-01-01", periods=100, freq="1013min")
    table = pd.DataFrame(
        {"at": times.strftime("%Y%m%d%H%M%S").astype(float), "n": np.arange(100.0)}
    )
    table.loc[5::10, "at"] = np.nan
    filled = pd.to_datetime(gl.impute(table)["at"].map("{:.0f}".format), format="%Y%m%d%H%M%S")
    assert abs(filled - times).max() < pd.Timedelta(days=2)


def test_a_later_number_that_is_no_date_is_refused():
    table = gl.read_table(CASES / "digit_dates.csv")[:100]
    model = gl.AutoRegressor(random_state=0).fit(table, "total")
    with pytest.raises(ValueError, match="'order_date' holds 20210231, but must hold dates"):
        model.predict(table[:1].with_columns(order_date=20210231))


def test_a_midnight_that_clocks_skip_keeps_its_day():
    midnights = pd.DatetimeIndex(["2024-09-07", "2024-09-08", "2024-09-09"]).as_unit("s")
    moments = midnights.tz_localize("America/Santiago", nonexistent="shift_forward")
    assert (universal_times(midnights.asi8 * 1.0, "America/Santiago") == moments.asi8).all()
