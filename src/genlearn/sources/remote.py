"""Files that a cluster's workers read for themselves, so that no row passes through the client."""

import functools
from typing import Any

from genlearn.files.options import ReadOptions
from genlearn.files.reader.origins import Origin
from genlearn.files.reader.recalling import settings_of
from genlearn.files.scanning import Scan
from genlearn.tables.schema import Settings


def _read(origin: Origin, options: ReadOptions) -> Any:
    return Scan(origin, options).collect()


class Partitioned:
    """Delayed frames, with as much of a Dask collection's face as `fit` looks at."""

    __dask_graph__ = None

    def __init__(self, parts: list[Any], file_options: Settings = ()) -> None:
        self.parts, self.file_options = parts, file_options

    def to_delayed(self, optimize_graph: bool = True) -> list[Any]:
        return self.parts


def by_file(scan: Scan) -> Partitioned:
    """A partition for each of `scan.paths`, where every worker must find them too.

    Each file's types are judged on their own, and a column on which they disagree is refused
    until `kinds` settles it.
    """
    from dask import delayed

    reads = (functools.partial(_read, origin, scan.options) for origin in scan._parts.origins)
    return Partitioned([delayed(read)() for read in reads], settings_of(scan.options))
