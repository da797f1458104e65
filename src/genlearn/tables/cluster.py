"""A Dask collection as a source. Rows stay on the workers; functions and summaries travel."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import dask

from genlearn.core import progress
from genlearn.core.threads import serial_blas
from genlearn.tables.partitions import aligned, held
from genlearn.tables.profiles import Part, Profile, unite
from genlearn.tables.schema import Column, Reading, Schema, WidthError
from genlearn.tables.sources import Block, Source, joined

_Sum = TypeVar("_Sum")
_Result = TypeVar("_Result")

# Summaries are added on the workers, so many at a time, and only the total comes back.
_FAN_IN = 8


def _task(function: Callable[..., Any], *fixed: Any) -> Any:
    """Dask would take apart any `fixed` argument that is a tuple or a dataclass, but not these."""
    return dask.delayed(functools.partial(function, *fixed), pure=False)


def _profile(reading: Reading, number: int, *arguments: Any) -> tuple[Profile | None, int]:
    try:
        part = Part(*arguments)
        return part.profile(reading), part.table.n_rows
    except WidthError:
        raise
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def _encoded(schema: Schema, target: Column | None, start: int, *arguments: Any) -> list[Block]:
    return list(Part(*arguments).blocks(schema, target, start))


def _total(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)


def _folded(summarize: Callable[[Block], _Sum], blocks: list[Block]) -> _Sum:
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

    def __init__(self, parts: list[Any], profile: Profile) -> None:
        self.parts, self.schema, self.target = parts, profile.schema, profile.target
        self.n_rows, self.has_unlabeled = profile.n_rows, profile.has_unlabeled
        # The workers' own threads are the user's choice, so a task starts none.
        self.n_threads = 1

    def fold(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        sums = list(map(_task(_folded, summarize), self.parts))
        while len(sums) > 1:
            sums = [_task(_total)(*sums[at : at + _FAN_IN]) for at in range(0, len(sums), _FAN_IN)]
        with progress.task("Summarising partitions"):
            total: _Sum = sums[0].compute()
        return total

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        picked = map(_task(_picked, pick), self.parts)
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
        found = dask.compute(*[_task(_profile, reading, p)(*part) for p, part in enumerate(parts)])
    profiles, lengths = zip(*found, strict=True)
    whole, starts = unite(profiles), itertools.accumulate(lengths, initial=0)
    encoded = [
        _task(_encoded, whole.schema, whole.target, start)(*part)
        for part, profile, start in zip(parts, profiles, starts, strict=False)
        if profile is not None
    ]
    return Cluster(held(encoded), whole)
