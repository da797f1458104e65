"""Parquet files, whose columns come typed."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from genlearn.files.options import ReadOptions
from genlearn.files.reader.chunks import Chunk, Hint
from genlearn.files.reader.layout import distinct_names, tidy_name
from genlearn.files.reader.origins import Origin

CHUNK_CELLS = 2**21


class Parquet:
    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin, self.options, self.label = origin, options, origin.label
        self.separator: str | None = None
        with self._guarded():
            self._frame = pl.scan_parquet(origin.path_or_bytes(), glob=False)
            stored = self._frame.collect_schema()
            self._height = self._frame.select(pl.len()).collect().item()
        tidied = distinct_names([tidy_name(name) for name in stored], options, self.label)
        self.names = list(map(str, tidied))
        self._frame = self._frame.rename(dict(zip(stored, self.names, strict=True)))
        self.types: Mapping[str, pl.DataType] = dict(zip(self.names, stored.dtypes(), strict=True))

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise self.origin.damaged("Parquet", error) from None

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        frame = self._frame.select(pl.nth([self.names.index(name) for name in wanted]))
        size = max(1024, CHUNK_CELLS // max(len(wanted), 8))
        for start in range(0, max(self._height, 1), size):
            yield functools.partial(self._read, frame, start, size)

    def _read(self, frame: pl.LazyFrame, start: int, size: int) -> Chunk:
        with self._guarded():
            cells = frame.slice(start, size).collect()
        chunk = Chunk(cells, np.arange(start + 1, start + 1 + cells.height), self.label)
        return chunk.without(tuple(self.options.skip_rows))
