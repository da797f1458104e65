"""Lengths of time, as clocks, pandas and ISO 8601 write them."""

import polars as pl

# The one form that nothing else is written in: 1:10 may be a ratio, and P1D a code.
FULL_CLOCK = r"^-?\d+:\d\d:\d\d(?:\.\d+)?$"
_CLOCK = (
    r"^(?:(?<days>-?\d+) days?,? \+?|(?<sign>-))?(?<hours>\d+):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>[0-5]\d(?:\.\d+)?))?$"
)
_ISO = (
    r"^(?<sign>-)?P(?:(?<days>\d+)D)?"
    r"(?:T(?:(?<hours>\d+)H)?(?:(?<minutes>\d+)M)?(?:(?<seconds>\d+(?:\.\d+)?)S)?)?$"
)
_MICROSECONDS = {"days": 86_400e6, "hours": 3600e6, "minutes": 60e6, "seconds": 1e6}


def read_durations(texts: pl.Series) -> pl.Series:
    """Null where a cell is no length of time."""
    parts = [pl.col(unit).cast(pl.Float64) * size for unit, size in _MICROSECONDS.items()]
    total = pl.sum_horizontal(parts) * pl.when(pl.col("sign").is_null()).then(1).otherwise(-1)
    value = pl.when(pl.coalesce(parts).is_not_null()).then(total.round())
    clock, iso = (
        texts.str.extract_groups(form).struct.unnest().select(value).to_series()
        for form in (_CLOCK, _ISO)
    )
    return clock.fill_null(iso).cast(pl.Int64, strict=False).cast(pl.Duration("us")).alias("")


def as_clock(durations: pl.Series) -> pl.Series:
    """In the form of `FULL_CLOCK`, to the millisecond."""
    signed = pl.first().dt.total_milliseconds()
    size = signed.abs()
    parts = (
        (size // 3_600_000, 2),
        (size // 60_000 % 60, 2),
        (size // 1000 % 60, 2),
        (size % 1000, 3),
    )
    digits = [part.cast(pl.String).str.zfill(width) for part, width in parts]
    sign = pl.when(signed < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    text = pl.format("{}{}:{}:{}.{}", sign, *digits).str.strip_suffix(".000")
    return durations.to_frame("length").select(text).to_series()
