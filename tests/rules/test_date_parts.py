import numpy as np
import pandas as pd
import pytest

import genlearn as gl
from tests.rules.test_links import independent, texts

SECONDS = np.random.default_rng(0).integers(3 * 365 * 86400, size=400)
MOMENTS = pd.Series(pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(SECONDS, "s"))


def numbered(at):
    parts = {"year": at.dt.year, "q": at.dt.quarter, "month": at.dt.month, "day": at.dt.day}
    return pd.DataFrame({**parts, "dow": at.dt.day_of_week, "at": at})


def named(at):
    parts = {"hour": at.dt.hour, "name": at.dt.month_name(), "weekend": at.dt.day_of_week > 4}
    return pd.DataFrame({"at": at, **parts})


CASES = [
    (numbered, MOMENTS.dt.tz_localize(None).dt.normalize(), "dow is the weekday of at"),
    (named, MOMENTS.dt.tz_convert("America/New_York"), "weekend follows from the weekday of at"),
]


@pytest.mark.parametrize(("with_parts", "at", "rule"), CASES, ids=["numbers", "names"])
def test_new_rows_and_fills_agree_with_their_dates(with_parts, at, rule, tmp_path):
    table = with_parts(at)
    gl.save(gl.AutoDensity(random_state=0).fit(table), tmp_path / "model.json")
    model = gl.load(tmp_path / "model.json")
    assert rule in model.links_
    assert sorted(texts(table, model.links_)) == sorted(model.links_)
    holed = table.assign(at=at.mask(at.index < 100))
    for rows in model.sample(500, rng=0), model.impute(holed), *model.impute(holed, draws=1, rng=0):
        rows = rows if isinstance(rows, pd.DataFrame) else rows.to_pandas()
        assert (rows == with_parts(rows["at"])).all(axis=None)


def test_other_columns_are_no_part_of_a_date():
    assert texts(independent(400, 0).assign(at=MOMENTS)) == []
    assert texts(independent(30, 1).assign(at=MOMENTS[:30])) == []


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("day is the month of at", "is broken: in row"),
        ("month is the mnth of at", "Did you mean 'month'"),
        ("month is the month of day", "needs dates"),
        ("month is the month of at in Mars/Olympus", "names no time zone"),
        ("month is the month of at in New York", "names no time zone"),
    ],
)
def test_a_wrong_rule_says_why(rule, message):
    with pytest.raises(ValueError, match=message):
        texts(numbered(MOMENTS), [rule])


@pytest.mark.parametrize(
    ("zone", "name", "parts"),
    [
        ("America/New_York", "America/New_York", ["month", "day", "hour"]),
        ("Asia/Kolkata", "+05:30", ["day", "hour"]),
        ("Asia/Tokyo", "+09:00", ["day"]),
    ],
)
def test_local_parts_agree_with_a_universal_time(zone, name, parts):
    def with_parts(at):
        local = at.dt.tz_convert(zone).dt
        return pd.DataFrame({"at": at, **{part: getattr(local, part) for part in parts}})

    table = with_parts(MOMENTS)
    model = gl.AutoDensity(random_state=0).fit(table)
    assert model.links_ == [f"{part} is the {part} of at in {name}" for part in parts]
    assert texts(table, model.links_) == model.links_
    holed = table.assign(at=MOMENTS.mask(MOMENTS.index < 100))
    for rows in model.sample(500, rng=0), model.impute(holed):
        assert (rows == with_parts(rows["at"])).all(axis=None)
