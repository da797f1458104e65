"""`clean`: a table with its wrong cells repaired, and the list of changes."""

import contextlib
import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Bools, Floats, Seed
from genlearn.core.messages import Display, Displayed, count_of, held_warnings, show
from genlearn.core.options import seed_of
from genlearn.core.threads import serial_blas, thread_count
from genlearn.io.reading import scan_table
from genlearn.io.sources.base import pick_evenly
from genlearn.io.sources.meanings import stating, with_meanings
from genlearn.io.sources.opening import open_source
from genlearn.io.tables import open_table
from genlearn.model.cleaning.judging import FEWEST_VALUES, Judge
from genlearn.model.queries.imputation import require_few_columns
from genlearn.table.decoding import fill, to_polars, written_values
from genlearn.table.frames import Table, is_scan, refuse_dask
from genlearn.table.schema import Column, Reading, match_columns

_MOST_PRINTED, _BLAMED = 20, 0.01
_FIELDS: dict[str, Any] = {
    "row": pl.Int64,
    "column": pl.String,
    "was": pl.String,
    "now": pl.String,
    "reason": pl.String,
    "score": pl.Float64,
}


def listing(cells: pl.DataFrame, most: int) -> Display:
    """The first lines of `changes` or `doubtful`."""
    lines = [
        [str(row), column, was or "", now or "", reason, f"{score:.3f}"]
        for row, column, was, now, reason, score in cells.head(most).rows()
    ]
    more = [f"And {rest:,} more."] if (rest := len(cells) - len(lines)) else []
    return Display("", cells.columns, lines, more, left=(1, 4))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Cleaning(Displayed):
    """The result of `clean`, which describes these fields."""

    table: Any
    changes: pl.DataFrame
    doubtful: pl.DataFrame
    scores: pl.DataFrame
    links: tuple[str, ...]

    @property
    def verdict(self) -> str:
        n, rows = len(self.changes), self.changes["row"].n_unique()
        return (
            f"Changed {count_of(n, 'cell')} in {rows:,} of {len(self.scores):,} rows, and "
            f"left {len(self.doubtful):,} in doubt."
        )

    def display(self) -> Display:
        if self.changes.is_empty():
            return Display(self.verdict, [], [])
        table = listing(self.changes, _MOST_PRINTED)
        return Display(self.verdict, table.header, table.rows, table.remarks, table.left)


def judged(
    data: Any, rng: Seed, n_threads: int | None, kinds: Any = None, **keys: Any
) -> tuple[Table, Judge]:
    """A table, and the verdicts on its cells. `keys` are the options `group` and `time`."""
    if isinstance(data, str | os.PathLike):
        # The reader would merge levels that differ in case, and no change would be listed.
        data = scan_table(data, case="keep")
    data = data if is_scan(data) else open_table(data)
    require_few_columns(data)
    seed, n_threads = seed_of(rng, "rng"), thread_count(n_threads)
    reading = stating(Reading(**keys), kinds)
    with contextlib.closing(open_source(data, None, None, reading, n_threads)) as opened:
        if opened.n_rows < FEWEST_VALUES:
            raise ValueError(
                f"The table has {opened.n_rows} rows, too few to tell errors from rare values. "
                f"Give it at least {FEWEST_VALUES}."
            )
        # Codes are listed among the changes, and need no warning besides.
        with held_warnings():
            source = with_meanings(opened, kinds)
        rows = source.sample(pick_evenly(source, source.n_rows, 0))
    # Read by the schema, a file keeps the columns that it was told to ignore.
    table = open_table(data, source.schema)
    with serial_blas(), np.errstate(over="ignore", under="ignore"):
        return table, Judge(rows, source.schema, seed, n_threads).run()


def _texts(column: Column, cells: Floats) -> pl.Series:
    series = to_polars(written_values(column, cells))
    if series.dtype == pl.Duration:
        return pl.Series([str(value) for value in series], dtype=pl.String)
    texts: pl.Series = series.cast(pl.String)
    return texts.str.strip_suffix(".0") if series.dtype.is_float() else texts


def _cells(judge: Judge, chosen: Bools) -> pl.DataFrame:
    verdicts, parts = judge.verdicts, [pl.DataFrame(schema=_FIELDS)]
    for j in np.flatnonzero(chosen.any(axis=0)).tolist():
        column, rows = judge.columns[j], np.flatnonzero(chosen[:, j])
        texts = functools.partial(_texts, column)
        fields = (
            rows,
            [column.name] * len(rows),
            texts(judge.cells[rows, j]),
            texts(verdicts.repairs[rows, j]),
            verdicts.reasons[rows, j].tolist(),
            verdicts.scores[rows, j],
        )
        parts.append(pl.DataFrame(dict(zip(_FIELDS, fields, strict=True)), schema=_FIELDS))
    return pl.concat(parts).sort("row", maintain_order=True)


def odd_rows(judge: Judge, count: int) -> dict[str, pl.Series]:
    """The probability that each row has an error, and the `count` likeliest columns of it."""
    scores, names = judge.verdicts.scores, pl.Series([*(c.name for c in judge.columns), None])
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    worst = np.where(np.take_along_axis(scores, order, axis=1) >= _BLAMED, order, -1)
    blamed = {f"blame_{rank}": names.gather(cells) for rank, cells in enumerate(worst.T, 1)}
    return {"anomaly_score": pl.Series(judge.row_scores)} | blamed


def clean(
    table: Any,
    *,
    threshold: float = 0.9,
    group: Any = "auto",
    time: Any = "auto",
    kinds: Any = None,
    rng: Seed = 0,
    n_threads: int | None = None,
) -> Cleaning:
    """Find the wrong cells of a table, and repair them in a copy.

    Each cell is judged by models that have not seen its row or group. It finds codes, slipped
    decimal points and units, wrong signs, swapped numbers, misspelt levels, and breaches of rules
    that nearly all rows keep. Empty cells stay empty.

    Parameters
    ----------
    table : table or path
    threshold : float
        A cell is changed if it is wrong with at least this probability, from 0.5 to 1.
    group, time : "auto", None or a column
        The key of the person that a row belongs to, and what puts a person's rows in order.
    kinds : mapping, optional
        By column, "number", "category", "date" or "ignored". An ignored column is left alone.
    rng : int or numpy.random.Generator, optional
    n_threads : int, optional
        By default, one for each core. No result depends on it.

    Returns
    -------
    Cleaning
        `table` is the repaired copy. `changes` has each changed cell's `row` (from 0), `column`,
        what it `was` and is `now` as text, the `reason`, and as `score` the probability that it
        was wrong. `doubtful` lists cells that were left alone, with what is `suggested`. `scores`
        has the probability of every cell, and `links` the rules that nearly all rows keep.

    Examples
    --------
    >>> heights = [160.0 + 7 * i % 31 for i in range(100)]
    >>> heights[3] = 1.81
    >>> clean({"height": heights}).changes.select("row", "now", "reason").rows()
    [(3, '181', '100 times too small')]
    """
    if not isinstance(threshold, int | float) or not 0.5 <= threshold <= 1:
        raise ValueError(f"threshold must be a probability from 0.5 to 1, not {show(threshold)}.")
    refuse_dask(table, "clean", "table")
    opened, judge = judged(table, rng, n_threads, kinds, group=group, time=time)
    scores, repairs = judge.verdicts.scores, judge.verdicts.repairs
    changed = (scores >= threshold) & ~np.isnan(repairs) & (repairs != judge.cells)
    new = np.where(changed, repairs, np.nan)
    return Cleaning(
        table=fill(opened, match_columns(judge.schema, opened), judge.columns, new, overwrite=True),
        changes=_cells(judge, changed),
        doubtful=_cells(judge, judge.listed & ~changed).rename({"now": "suggested"}),
        scores=pl.DataFrame({c.name: scores[:, j] for j, c in enumerate(judge.columns)}),
        links=tuple(judge.links.texts),
    )
