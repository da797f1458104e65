"""A Dask collection, or files that workers read, as a source. Rows stay among the workers."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import dask

from genlearn.core import progress
from genlearn.core.messages import held_warnings, warn
from genlearn.core.threads import serial_blas
from genlearn.io.options import ReadOptions
from genlearn.io.reader.casting import settings_of
from genlearn.io.reader.origins import Origin
from genlearn.io.reading import Scan
from genlearn.io.sources.base import Block, Source, joined
from genlearn.io.sources.memory import LabelledRows
from genlearn.io.sources.partitions import aligned, has_client, held, spliced, stretch
from genlearn.table.frames import is_label
from genlearn.table.schema import Column, Reading, Schema, Settings, TableShape, unite
from genlearn.table.screening import SCREENED_ROWS

_Sum = TypeVar("_Sum")
_Result = TypeVar("_Result")

# Summaries are added on the workers, so many at a time, and only the total comes back.
_FAN_IN = 8


def _task(function: Callable[..., Any], *fixed: Any) -> Any:
    """Dask would take apart any `fixed` argument that is a tuple or a dataclass, but not these."""
    return dask.delayed(functools.partial(function, *fixed), pure=False)


def _sizes(number: int, *arguments: Any) -> tuple[int, int]:
    """A partition's rows, and those of them that count."""
    try:
        part = LabelledRows(*arguments)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None
    return part.table.n_rows, part.n_rows


def _head(n: int, X: Any, y: Any, weights: Any) -> list[Any]:
    """A partition's arguments, up to its `n`th row that counts."""
    kept = LabelledRows(X, None, weights).kept
    stop = n if kept is None else kept[n - 1] + 1
    return [x if x is None or is_label(x) else stretch(x, 0, stop) for x in (X, y, weights)]


def _screened(reading: Reading, *heads: list[Any]) -> tuple[Reading, list[Warning]]:
    X, y, weights = zip(*heads, strict=True)
    top = LabelledRows(
        spliced(*X),
        y[0] if y[0] is None or is_label(y[0]) else spliced(*y),
        weights[0] if isinstance(weights[0], str | None) else spliced(*weights),
    )
    with held_warnings() as notes:
        reading = top.screened(reading)
    return reading, notes


def _screen(parts: list[tuple[Any, ...]], counts: Sequence[int], reading: Reading) -> Reading:
    """Look for groups and identifiers among the same first rows as in memory, but on a worker."""
    heads = [
        _task(_head, min(count, SCREENED_ROWS - before))(*part)
        for part, count, before in zip(parts, counts, _starts(counts), strict=False)
        if count and before < SCREENED_ROWS
    ]
    reading, notes = _task(_screened, reading)(*heads).compute() if heads else (reading, [])
    for note in notes:
        warn(note)
    return reading


def _starts(lengths: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(lengths, initial=0))


def _profile(reading: Reading, *arguments: Any) -> TableShape | None:
    return LabelledRows(*arguments).shape(reading)


def _encoded(schema: Schema, target: Column | None, start: int, *arguments: Any) -> list[Block]:
    return list(LabelledRows(*arguments).blocks(schema, target, start))


def _total(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)


def _reduced(summarize: Callable[[Block], _Sum], blocks: list[Block]) -> _Sum:
    with serial_blas():
        return functools.reduce(operator.add, map(summarize, blocks))


def _picked(pick: Callable[[Block], Block], blocks: list[Block]) -> Block:
    return joined([pick(block) for block in blocks])


def _on_joined(function: Callable[[Block], _Result], *blocks: Block) -> _Result:
    return function(joined(blocks))


class Cluster(Source):
    """Each of `parts` is the delayed list of a partition's blocks, of which it has at least one.

    Dask knows how each was made, so it makes again those that a lost worker held.
    """

    is_remote = True

    def __init__(self, parts: list[Any], shape: TableShape, n_threads: int | None) -> None:
        self.parts, self.schema, self.target = parts, shape.schema, shape.target
        self.n_rows, self.has_unlabeled = shape.n_rows, shape.has_unlabeled
        # The workers' own threads are the user's choice, so a task starts no pool of its own.
        self.n_threads = 1 if has_client() else n_threads

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        sums = list(map(_task(_reduced, summarize), self.parts))
        while len(sums) > 1:
            sums = [_task(_total)(*sums[at : at + _FAN_IN]) for at in range(0, len(sums), _FAN_IN)]
        with progress.task("Summarising partitions"):
            total: _Sum = sums[0].compute()
        return total

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        if has_client():
            from genlearn.io.sources.subtasks import with_subtasks

            function = functools.partial(with_subtasks, function)
        picked = map(_task(_picked, pick), self.parts)
        with progress.task("Learning from the partitions"):
            result: _Result = _task(_on_joined, function)(*picked).compute()
        return result

    def close(self) -> None:
        self.parts = []


def from_dask(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are names of columns of `X`, values in memory or in Dask, or None.

    One pass fixes the schema and the classes, so that all partitions share their codes.
    """
    if getattr(X, "ndim", 2) != 2:
        raise ValueError(f"Expected a 2D table of rows and columns, got a {X.ndim}D one instead.")
    parts = aligned(X, y=y, sample_weight=weights)
    with progress.task("Profiling partitions"):
        sizes = dask.compute(*[_task(_sizes, number)(*part) for number, part in enumerate(parts)])
        lengths, counts = zip(*sizes, strict=True)
        is_matrix = hasattr(type(X), "rechunk") and X.dtype.kind in "iuf"
        if reading.seeks_groups or (reading.like is None and not is_matrix):
            reading = _screen(parts, counts, reading)
        whole = unite(dask.compute(*[_task(_profile, reading)(*part) for part in parts]))
    encoded = [
        _task(_encoded, whole.schema, whole.target, start)(*part)
        for part, count, start in zip(parts, counts, _starts(lengths), strict=False)
        if count
    ]
    return Cluster(held(encoded), whole, n_threads)


def _read(origin: Origin, options: ReadOptions) -> Any:
    return Scan(origin, options).collect()


class Partitioned:
    """Delayed frames, with as much of a Dask collection's face as `fit` looks at."""

    __dask_graph__ = None

    def __init__(
        self, parts: list[Any], file_options: Settings = (), kinds: dict[str, str] | None = None
    ) -> None:
        self.parts, self.file_options, self.kinds = parts, file_options, kinds or {}

    def to_delayed(self, optimize_graph: bool = True) -> list[Any]:
        return self.parts


def by_file(scan: Scan) -> Partitioned:
    """A partition for each of `scan.paths`, where every worker must find them too.

    Each file's types are judged on their own, and a column on which they disagree is refused
    until `kinds` settles it.
    """
    from dask import delayed

    reads = (functools.partial(_read, origin, scan.options) for origin in scan._parts.origins)
    return Partitioned([delayed(read)() for read in reads], settings_of(scan.options), scan.kinds)
