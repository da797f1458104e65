"""Files that are read a stretch at a time, however long they are."""

import copy
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from genlearn.files.options import ReadOptions
from genlearn.files.reader.casting import Reader
from genlearn.files.reader.parts import Parts
from genlearn.tables.schema import Schema, Settings


class Scan:
    """A table that stays on disk. Pass it to a model's `fit`, `predict` and the like."""

    def __init__(self, path: Any, options: ReadOptions) -> None:
        self._parts, self.options = Parts(path, options), options
        self._recalled: Settings = ()

    def __repr__(self) -> str:
        return f"<scan of {self._parts.label}: {len(self._parts.names)} columns>"

    @property
    def columns(self) -> list[str]:
        return list(self._parts.names)

    @property
    def paths(self) -> list[Path]:
        """The files on disk; none if any rows come from a stream."""
        places = [origin.place for origin in self._parts.origins]
        paths = [place for place in places if isinstance(place, Path)]
        return paths if paths == places else []

    @cached_property
    def _own_reader(self) -> Reader:
        # Kept, because settling the columns' types may have taken a pass.
        return Reader(self._parts, self.options, recalled=self._recalled)

    def _recalling(self, settings: Settings) -> "Scan":
        """The same files, to be read as earlier ones were."""
        return self._reread(self.options, settings) if settings else self

    def _reread(self, options: ReadOptions, recalled: Settings | None = None) -> "Scan":
        """The same files, with other options for their cells."""
        scan = copy.copy(self)
        scan.options, scan._recalled = options, self._recalled if recalled is None else recalled
        vars(scan).pop("_own_reader", None)
        return scan

    def _reader(self, schema: Schema | None = None) -> Reader:
        return self._own_reader if schema is None else Reader(self._parts, self.options, schema)

    def frames(self, schema: Schema | None = None) -> Iterator[pl.DataFrame]:
        """The rows in order, as frames of a few megabytes, typed by a model's `schema` if given."""
        return self._reader(schema).frames()

    def collect(self, schema: Schema | None = None) -> pl.DataFrame:
        """The whole table, as `read_table` gives it."""
        return self._reader(schema).collect()

    def sample(self, n: int, seed: Any = None) -> pl.DataFrame:
        """`n` rows drawn without replacement, in their order; all rows if there are no more."""
        if n < 1:
            raise ValueError(f"A sample must have at least one row, not {n}.")
        rng, keys, bar = np.random.default_rng(seed), np.empty(0), 1.0
        held: list[pl.DataFrame] = []
        # Each row draws a key, and the n smallest keys win.
        for frame in self.frames():
            drawn = rng.random(frame.height)
            held.append(frame.filter(drawn <= bar))
            keys = np.append(keys, drawn[drawn <= bar])
            if len(keys) > 2 * n:
                bar = np.partition(keys, n - 1)[n - 1]
                held, keys = [pl.concat(held).filter(keys <= bar).rechunk()], keys[keys <= bar]
        return pl.concat(held)[np.sort(np.argsort(keys)[:n])]


def scan_table(path: Any, **options: Any) -> Scan:
    """Open files as one table, which models then read in bounded memory.

    Parameters
    ----------
    path : path, glob, folder, list of those, or "-" for standard input
        The files must have the same columns, in any order.
    **options
        Those of `read_table`.

    Examples
    --------
    >>> import io
    >>> table = scan_table(io.StringIO("dose,outcome\\n1.5,well\\n0.5,sick\\n"))
    >>> [frame.shape for frame in table.frames()]
    [(2, 2)]
    """
    return Scan(path, ReadOptions.of(options))
