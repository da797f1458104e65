"""One or more files, of any format, as one run of chunks without their rows of totals."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import show, show_all
from genlearn.core.threads import ordered_map, thread_count
from genlearn.io.databases.addresses import database_at, is_database
from genlearn.io.options import ReadOptions
from genlearn.io.reader.delimited import Delimited
from genlearn.io.reader.origins import Chunk, Hint, Origin, TableFile, find_origins
from genlearn.io.reader.parquet import Parquet
from genlearn.io.reader.sheets import Sheet
from genlearn.table.schema import locate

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


def _opened(source: Any, options: ReadOptions) -> tuple[list[Origin], list[TableFile]]:
    if is_database(source):
        database = database_at(source)
        # SQLAlchemy is optional, and slow to import.
        from genlearn.io.databases.reading import DatabaseTable

        table = DatabaseTable(database, options)
        return [table.origin], [table]
    origins = find_origins(source)
    return origins, [_open(origin, options) for origin in origins]


def _common_type(name: str, types: Mapping[pl.DataType, str]) -> pl.DataType:
    """One that holds a column in all its `types`, each of which comes with a file's label."""
    known = [dtype for dtype in types if dtype != pl.Null] or [pl.Null()]
    if len(known) == 1:
        return known[0]
    if all(dtype.is_integer() for dtype in known):
        wide = {pl.UInt64(), pl.Int128(), pl.UInt128()} & set(known)
        return pl.Int128() if wide else pl.Int64()
    if all(dtype.is_numeric() for dtype in known):
        return pl.Float64()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in known):
        return pl.String()
    if all(dtype == pl.Duration for dtype in known):
        return pl.Duration("us")
    one, other = known[:2]
    if all(dtype == pl.Datetime for dtype in known):
        zones = {dtype: getattr(dtype, "time_zone", None) for dtype in known}
        if all(zones.values()) or not any(zones.values()):
            return pl.Datetime("us", zones[one])
        zoned, bare = (next(d for d in known if bool(zones[d]) == has) for has in (True, False))
        raise ValueError(
            f"Column {show(name)} has the time zone {zones[zoned]} in {types[zoned]} but none in "
            f"{types[bare]}, so their times cannot be compared. Give it a zone in all files."
        )
    raise ValueError(
        f"Column {show(name)} is {one} in {types[one]} but {other} in {types[other]}. Give it one "
        "type in all files."
    )


def _aligned(
    job: Callable[[], Chunk], names: Mapping[str, str], partition: Mapping[str, str | None]
) -> Chunk:
    """A file's chunk under the common `names`, with the cells of its folders."""
    chunk = job()

    def column(local_name: str) -> pl.Series:
        if local_name in partition:
            return pl.repeat(partition[local_name], len(chunk.rows), dtype=pl.String, eager=True)
        return chunk.cells[local_name]

    return chunk._replace(
        cells=pl.DataFrame([column(local_name).alias(n) for n, local_name in names.items()])
    )


class Parts:
    """Files with the same columns, which go by the first file's names."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        require_polars_threads()
        self.origins, self.parts = _opened(source, options)
        self.first = self.parts[0]
        self.label = self.first.label + (" and the files after it" if self.parts[1:] else "")
        # A column that the file itself holds needs nothing from its folder.
        self._partitions = [
            {name: cell for name, cell in origin.partition.items() if name not in part.names}
            for origin, part in zip(self.origins, self.parts, strict=True)
        ]
        self.names = [*self.first.names, *self._partitions[0]]
        self._names_by_part = list(map(self._matched, self.parts, self._partitions))
        self.types = {name: dtype for name in self.names if (dtype := self._type(name)) is not None}

    def _matched(self, part: TableFile, partition: Mapping[str, Any]) -> dict[str, str]:
        if bool(part.types) != bool(self.first.types):
            raise ValueError(
                f"Of {self.first.label} and {part.label}, only one is Parquet. Name files of one "
                "format."
            )
        names = [*part.names, *partition]
        pairs = zip(self.names, locate(self.names, names), strict=True)
        local_names = {name: names[j] for name, j in pairs if j is not None}
        odd = [name for name in self.names if name not in local_names]
        if odd := odd + sorted(set(names) - set(local_names.values())):
            raise ValueError(
                f"Of {self.first.label} and {part.label}, only one has the column {show_all(odd)}. "
                "Give all files the same columns."
            )
        return local_names

    def _type(self, name: str) -> pl.DataType | None:
        """The type that the files store a column in; None where its text must show one."""
        if not self.first.types:
            return None
        names = [names[name] for names in self._names_by_part]
        cells = [
            cells[name]
            for cells, name in zip(self._partitions, names, strict=True)
            if name in cells
        ]
        if cells:
            # As in the rest of a Parquet file, a word such as NA is a level.
            words = [cell for cell in cells if cell and not any(map(str.isdigit, cell))]
            return pl.String() if set(map(str.lower, words)) - {"true", "false"} else None
        if names[0] not in self.first.types:
            return None
        pairs = zip(self.parts, names, strict=True)
        return _common_type(name, {part.types[names]: part.label for part, names in pairs})

    def _jobs(self, wanted: Mapping[str, Hint]) -> Iterator[Callable[[], Chunk]]:
        for part, part_names, partition in zip(
            self.parts, self._names_by_part, self._partitions, strict=True
        ):
            names = {name: part_names[name] for name in wanted}
            stored = {
                part_names[name]: hint
                for name, hint in wanted.items()
                if part_names[name] not in partition
            }
            for job in part.chunks(stored or {part.names[0]: Hint()}):
                yield functools.partial(_aligned, job, names, partition)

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
