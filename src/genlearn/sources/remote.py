"""Files that a cluster's workers read for themselves, so that no row passes through the client."""

import functools
from pathlib import Path
from typing import Any

from genlearn.files.options import ReadOptions
from genlearn.files.scanning import Scan


def _read(path: Path, options: ReadOptions) -> Any:
    return Scan(path, options).collect()


class Partitioned:
    """Delayed frames, with as much of a Dask collection's face as `fit` looks at."""

    __dask_graph__ = None

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def to_delayed(self, optimize_graph: bool = True) -> list[Any]:
        return self.parts


def by_file(scan: Scan) -> Partitioned:
    """A partition for each of `scan.paths`, where every worker must find them too.

    Each file's types are judged on their own, and a column on which they disagree is refused
    until `kinds` settles it.
    """
    from dask import delayed

    reads = (functools.partial(_read, path, scan.options) for path in scan.paths)
    return Partitioned([delayed(read)() for read in reads])
