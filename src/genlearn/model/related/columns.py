"""The columns from which one of some related tables is learnt, and its fresh keys.

Foreign keys and counters are taken out. Added are each row's numbers of children, the time of its
first child, its choices among kept rows, and its depth in a table that refers to itself.
"""

from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Ints
from genlearn.core.messages import held_warnings
from genlearn.model.related.choices import depths_of, ranks_within
from genlearn.model.related.frames import children_of, comparable, gathered_rows, key_texts
from genlearn.model.related.plan import Plan
from genlearn.model.related.tables import FILLER, WrittenColumn, added
from genlearn.table.frames import as_table
from genlearn.table.group_search import find_grouping
from genlearn.table.keys import ForeignKey

# In a composite key, a column with so large a share of distinct values is an identifier.
_IDENTIFYING = 0.2
_TEXTS = pl.String, pl.Categorical, pl.Enum


def _whole(series: pl.Series) -> Ints | None:
    """Its filled cells, if it holds whole numbers."""
    if not series.dtype.is_numeric():
        return None
    whole = comparable(series).drop_nulls().cast(pl.Int64, strict=False)
    return None if whole.has_nulls() else whole.to_numpy()


def _fresh_start(series: pl.Series, values: Ints) -> int:
    """The next power of ten, so that no new key is a real one, unless the type ends before that."""
    start = 10 ** len(str(max(int(values.max(initial=0)), 1)))
    if series.dtype.is_integer():
        return start if 2 * start < np.iinfo(str(series.dtype).lower()).max else 1
    return start if start < 2**52 else 1


def _counter_start(series: pl.Series, parents: Ints) -> int | None:
    """0 or 1, if it numbers each parent's children from there."""
    if (values := _whole(series)) is None or len(values) < len(parents):
        return None
    order = np.lexsort((values, parents))
    offsets = values[order] - ranks_within(parents[order])
    return next((start for start in (0, 1) if np.mean(offsets == start) > 0.9), None)


def _copies(plan: Plan, name: str) -> dict[str, tuple[ForeignKey, str]]:
    """The texts that repeat a parent's, as an order does its customer's e-mail."""
    keyed = {column for key in plan.keys.every if key.table == name for column in key.columns}
    texts = [x for x in plan.frames[name] if x.name not in keyed and x.dtype in _TEXTS]
    found: dict[str, tuple[ForeignKey, str]] = {}
    for key in plan.roles[name].early:
        for theirs in (x for x in plan.frames[key.parent] if x.dtype in _TEXTS and texts):
            inherited = gathered_rows(theirs, plan.rows[key]).cast(pl.String)
            for series in texts:
                if series.cast(pl.String).equals(inherited) and series.n_unique() > 1:
                    found.setdefault(series.name, (key, theirs.name))
    return found


def written_columns(plan: Plan, name: str) -> tuple[tuple[WrittenColumn, ...], list[str]]:
    """A table's columns, and the names of those that get fresh values of text."""
    frame, role, texts = plan.frames[name], plan.roles[name], list[str]()
    starts: dict[str, tuple[Any, bool]] = {}
    referring = {column for key in plan.keys.parents_of(name) for column in key.columns}
    for columns in () if role.kept else sorted(plan.keys.unique_in(name), key=len):
        free = [frame[column] for column in columns if column not in referring]
        if not free or {*columns} & {*starts, *texts}:
            continue
        series = max(free, key=pl.Series.n_unique)
        if role.main and set(role.main.columns) <= set(columns):
            counters = ((x.name, _counter_start(x, plan.rows[role.main])) for x in free)
            if counter := next((pair for pair in counters if pair[1] is not None), None):
                starts[counter[0]] = counter[1], True
            if counter or series.dtype.is_numeric() or series.n_unique() < len(frame) / 2:
                continue
        if len(columns) > 1 and series.n_unique() < _IDENTIFYING * len(frame):
            continue
        if (values := _whole(series)) is not None:
            starts[series.name] = _fresh_start(series, values), False
        elif not (series.dtype.is_numeric() or series.dtype.is_temporal()):
            texts.append(series.name)

    copies = _copies(plan, name)

    def written(series: pl.Series) -> WrittenColumn:
        empty = (series.fill_nan(None) if series.dtype.is_float() else series).null_count()
        dtype, counting = str(series.dtype.base_type()), starts.get(series.name, (None, False))
        share = empty / max(len(series), 1)
        return WrittenColumn(series.name, dtype, share, *counting, copies.get(series.name))

    return tuple(map(written, frame)), texts


def own_columns(plan: Plan, name: str) -> pl.DataFrame:
    """Those that are neither foreign keys nor counters."""
    referring = {column for key in plan.keys.parents_of(name) for column in key.columns}
    left_out = referring | {x.name for x in written_columns(plan, name)[0] if x.start is not None}
    return pl.DataFrame([series for series in plan.frames[name] if series.name not in left_out])


def time_of(plan: Plan, name: str) -> str | None:
    """The column that puts a parent's children in order."""
    frame, main = own_columns(plan, name), plan.roles[name].main
    if main is None or not frame.width or children_of(plan.rows[main], 0).max() < 2:
        return None
    group = added("parent", main)
    table = as_table(frame.with_columns(pl.Series(group, plan.rows[main])))
    with held_warnings():
        grouping = find_grouping(table, group)
    return grouping.time if grouping else None


def _first_times(times: pl.Series, parents: Ints, n_parents: int) -> pl.Series:
    pairs = pl.DataFrame({"parent": parents, "time": times}).filter(pl.col("parent") >= 0)
    first = pairs.group_by("parent").min()
    return times.clear(n_parents).scatter(first["parent"], first["time"])


def draws_choice(plan: Plan, key: ForeignKey) -> bool:
    """Whether a key's parent is kept, so that its rows are the levels of a category."""
    return plan.roles[key.parent].kept


def learnt_columns(
    plan: Plan, name: str, times: dict[str, str | None]
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table's own columns and the added ones, and the kinds of the latter."""
    role, n = plan.roles[name], len(plan.frames[name])
    extras: list[tuple[pl.Series, str]] = []
    for key in (*role.choices, *role.late):
        rows, label = plan.rows[key], added("choice", key)
        if draws_choice(plan, key):
            texts = key_texts(plan.frames[name], key.columns).scatter(
                np.flatnonzero(rows < 0), None
            )
            extras.append((texts.alias(label), "category"))
        elif key.parent == name:
            extras.append((pl.Series(added("depth", key), depths_of(rows)), "number"))
        elif (rows < 0).any():
            extras.append((pl.Series(label, rows >= 0), "category"))
    for key in plan.keys.children_of(name):
        child, rows = plan.roles[key.table], plan.rows[key]
        # A chosen parent's dates may rule out a first time that was drawn before the choice.
        dated = any(x.dtype.is_temporal() for at in child.choices for x in plan.frames[at.parent])
        if key == child.main and not dated and (time := times[key.table]):
            series = plan.frames[key.table][time]
            if series.dtype.is_numeric() or series.dtype in (pl.Date, pl.Datetime):
                first = _first_times(series, rows, n).alias(added("first", key))
                if first.drop_nulls().n_unique() > 1:
                    extras.append((first, "number" if series.dtype.is_numeric() else "date"))
        if key in (*child.early, *child.late):
            rows = np.where(rows == np.arange(n), -1, rows) if key.table == name else rows
            extras.append((pl.Series(added("rows", key), children_of(rows, n)), "number"))
    extras = extras or [(pl.Series(FILLER, np.ones(n, np.int64)), "number")]
    copies = _copies(plan, name)
    kept = (series for series in own_columns(plan, name) if series.name not in copies)
    frame = pl.DataFrame([*kept, *(series for series, _ in extras)])
    return frame, {series.name: kind for series, kind in extras}
