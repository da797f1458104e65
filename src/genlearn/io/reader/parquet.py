"""Parquet files, whose columns come typed."""

import base64
import binascii
import contextlib
import functools
import io
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from genlearn.io.options import ReadOptions
from genlearn.io.reader.layout import distinct_names, tidy_name
from genlearn.io.reader.origins import Chunk, Hint, Origin
from genlearn.table.raw import polars_zone

CHUNK_CELLS = 2**21
_ANY_ZONE, _ZONE_LOCK = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR", threading.Lock()


def _has_offsets(source: Path | bytes) -> bool:
    """Whether Arrow's notes in the file name a time zone such as +05:30."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        notes = pl.read_parquet_metadata(file).get("ARROW:schema", "")
    return re.search(rb"\x06\0\0\0[+-]\d\d:\d\d", base64.b64decode(notes)) is not None


@contextlib.contextmanager
def _taking_any_zone() -> Iterator[None]:
    """Polars panics at such a zone, and has no switch for that but this variable."""
    with _ZONE_LOCK:
        was_set = _ANY_ZONE in os.environ
        os.environ.setdefault(_ANY_ZONE, "1")
        try:
            yield
        finally:
            if not was_set:
                del os.environ[_ANY_ZONE]


class Parquet:
    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin, self.options, self.label = origin, options, origin.label
        self.separator: str | None = None
        self._uuids: set[int] = set()
        self._offsets, source = False, origin.path_or_bytes()
        with self._guarded():
            self._offsets = _has_offsets(source)
        with self._guarded():
            self._frame = pl.scan_parquet(source, glob=False)
            stored = self._frame.collect_schema()
            self._height = self._frame.select(pl.len()).collect().item()
            dtypes = [self._usable(j, dtype) for j, dtype in enumerate(stored.dtypes())]
        tidied = distinct_names([tidy_name(name) for name in stored], options, self.label)
        self.names = list(map(str, tidied))
        self.types: Mapping[str, pl.DataType] = dict(zip(self.names, dtypes, strict=True))
        declared = zip(self.names, stored.dtypes(), strict=True)
        self.binary = [name for name, dtype in declared if dtype == pl.Binary]

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with _taking_any_zone() if self._offsets else contextlib.nullcontext():
                yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, binascii.Error) as error:
            raise self.origin.damaged("Parquet", error) from None

    def _usable(self, j: int, dtype: pl.DataType) -> pl.DataType:
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            return pl.Datetime(dtype.time_unit, polars_zone(dtype.time_zone))
        if dtype == pl.Binary:
            # Impala and older versions of Spark store text so.
            with contextlib.suppress(pl.exceptions.PolarsError):
                self._frame.select(pl.nth(j).cast(pl.String).str.len_bytes().max()).collect()
                return pl.String()
            # Polars does not show which columns are declared as UUIDs.
            if self._frame.select((pl.nth(j).bin.size() == 16).all()).collect().item():
                self._uuids.add(j)
                return pl.String()
        return dtype

    def _typed(self, j: int, cells: pl.Series) -> pl.Series:
        name, cells = self.names[j], cells.alias("")
        if j in self._uuids:
            groups = "^(.{8})(.{4})(.{4})(.{4})"
            cells = cells.bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-")
        return cells.cast(self.types[name]).alias(name)

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        size = max(1024, CHUNK_CELLS // max(len(wanted), 8))
        for start in range(0, max(self._height, 1), size):
            yield functools.partial(self._read, list(wanted), start, size)

    def _read(self, names: list[str], start: int, size: int) -> Chunk:
        places = {name: j for j, name in enumerate(self.names)}
        with self._guarded():
            stored = self._frame.select(pl.nth([places[name] for name in names])).slice(start, size)
            pairs = zip(names, stored.collect(), strict=True)
            cells = pl.DataFrame([self._typed(places[name], series) for name, series in pairs])
        chunk = Chunk(cells, np.arange(start + 1, start + 1 + cells.height), self.label)
        return chunk.without(tuple(self.options.skip_rows))
