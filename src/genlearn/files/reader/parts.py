"""One or more files, of any format, as one run of chunks."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from genlearn.core.messages import show, show_all
from genlearn.core.threads import ordered_map, thread_count
from genlearn.files.options import ReadOptions
from genlearn.files.reader.chunks import Chunk, Hint, TableFile
from genlearn.files.reader.delimited import Delimited
from genlearn.files.reader.origins import Origin, find_origins
from genlearn.files.reader.parquet import Parquet
from genlearn.files.reader.sheets import Sheet
from genlearn.tables.names import locate

# Polars spreads each chunk over its own threads, so more of ours would only hold more chunks.
_MOST_THREADS = 2


def _open(origin: Origin, options: ReadOptions) -> TableFile:
    """The first bytes tell the format, since standard input has no name and names can lie."""
    start = origin.read(8)
    if start.startswith(b"PAR1\x15") or start == b"PAR1":
        return Parquet(origin, options)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Sheet(origin, options)
    return Delimited(origin, options)


class Parts:
    """Files with the same columns, which go by the first file's names."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        self.origins = find_origins(source)
        self.parts = [_open(origin, options) for origin in self.origins]
        self.first, self.names = self.parts[0], self.parts[0].names
        self.label = self.first.label + (" and the files after it" if self.parts[1:] else "")
        self._own_names = [self._matched(part) for part in self.parts]
        self.types = {name: self._common_type(name) for name in self.first.types}

    def _matched(self, part: TableFile) -> dict[str, str]:
        if bool(part.types) != bool(self.first.types):
            raise ValueError(
                f"Of {self.first.label} and {part.label}, only one is Parquet. Name files of one "
                "format."
            )
        pairs = zip(self.names, locate(self.names, part.names), strict=True)
        own = {name: part.names[j] for name, j in pairs if j is not None}
        odd = [name for name in self.names if name not in own]
        if odd := odd + sorted(set(part.names) - set(own.values())):
            raise ValueError(
                f"Of {self.first.label} and {part.label}, only one has the column {show_all(odd)}. "
                "Give all files the same columns."
            )
        return own

    def _common_type(self, name: str) -> pl.DataType:
        pairs = zip(self.parts, self._own_names, strict=True)
        types = {part.types[own[name]]: part.label for part, own in pairs}
        known = [dtype for dtype in types if dtype != pl.Null] or [pl.Null()]
        if len(known) == 1:
            return known[0]
        if all(dtype.is_numeric() for dtype in known):
            return pl.Int64() if all(dtype.is_integer() for dtype in known) else pl.Float64()
        if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in known):
            return pl.String()
        if all(dtype == pl.Datetime for dtype in known):
            return known[0]
        raise ValueError(
            f"Column {show(name)} is {known[0]} in {types[known[0]]} but {known[1]} in "
            f"{types[known[1]]}. Give it one type in all files."
        )

    def _jobs(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        for part, own in zip(self.parts, self._own_names, strict=True):
            for job in part.chunks({own[name]: hint for name, hint in wanted.items()}):

                def aligned(job: Callable[[], Chunk] = job, own: dict[str, str] = own) -> Chunk:
                    chunk = job()
                    columns = [chunk.cells[own[name]].alias(name) for name in wanted]
                    return chunk._replace(cells=pl.DataFrame(columns))

                yield aligned

    def head(self) -> tuple[Chunk, bool]:
        """The first chunk that has rows, if any has, and whether it is all there is."""
        jobs = self._jobs(dict.fromkeys(self.names, Hint()))
        for job in jobs:
            chunk = job()
            if len(chunk.rows):
                break
        return chunk, next(jobs, None) is None

    def chunks(self, wanted: Mapping[str, Hint]) -> Iterator[Chunk]:
        threads = min(_MOST_THREADS, thread_count(None))
        return ordered_map(lambda job: job(), self._jobs(wanted), threads)
