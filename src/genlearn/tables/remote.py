"""Files that a cluster's workers read for themselves, so that no row passes through the client."""

import functools
from pathlib import Path
from typing import Any

from genlearn.tables.files import read_table
from genlearn.tables.options import ReadOptions
from genlearn.tables.reader.origins import find_origins


class RemoteFiles:
    """A table for `fit` with a partition for each file, which takes the arguments of `read_table`.

    Every worker must find the files at the same paths. Each file's types are judged on their own,
    and a column on which they disagree is refused until `kinds` settles it.
    """

    # What marks a Dask collection, of which `fit` asks only for the partitions.
    __dask_graph__ = None

    def __init__(self, path: Any, **options: Any) -> None:
        ReadOptions.of(options)
        self.options, self.paths = options, []
        for origin in find_origins(path):
            if not isinstance(origin.place, Path):
                raise ValueError(f"Workers cannot read {origin.label}. Save it as a file.")
            self.paths.append(origin.place)

    def to_delayed(self, optimize_graph: bool = True) -> list[Any]:
        from dask import delayed

        return [
            delayed(functools.partial(read_table, path, **self.options))() for path in self.paths
        ]
