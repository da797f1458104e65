"""New rows from a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats, Ints
from genlearn.core.options import require_count, seed_of
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.models.abilities import RowDrawer
from genlearn.models.model import Model
from genlearn.queries.given import label_column, read_given
from genlearn.tables.decoding import decode, free_name, to_polars, values_of
from genlearn.tables.libraries import POLARS, Backend
from genlearn.tables.possible import make_possible


def _blocks(
    model: Model, n: int, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    """Cells, and the positions of their labels. Each block has a random stream of its own."""
    require_count("The number of rows", n, 0)
    drawer, asked = model.part(RowDrawer), read_given(model, given, bounds)
    draw, seed = drawer.sampler(asked), seed_of(rng, "rng")
    size = drawer.block_rows(len(model.schema.widths))

    def block(start: int) -> tuple[Floats, Ints]:
        with serial_blas():
            cells, labels = draw(min(size, n - start), np.random.default_rng([seed, start]))
        make_possible(cells, asked.limits)
        return cells[:, : len(model.schema.columns)], labels

    return ordered_map(block, range(0, max(n, 1), size), n_threads)


def sample(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    rng: Any = None,
    backend: Backend = POLARS,
    n_threads: int | None = None,
) -> tuple[Any, NDArray[Any]]:
    """A table of `n` new rows, and their classes or, if there is no target, their components."""
    given, bounds = backend.by_position(given), backend.by_position(bounds)
    blocks = _blocks(model, n, given, bounds, rng, n_threads)
    schema, start = model.schema, 0
    as_is = backend.library == "numpy" and all(
        (column.kind, column.dtype) == ("number", "float64") for column in schema.inputs
    )
    cells = np.empty((n, len(schema.columns)), order="C" if as_is else "F")
    labels = np.empty(n, np.int64)
    for part, own in blocks:
        rows, start = slice(start, start + len(own)), start + len(own)
        cells[rows], labels[rows] = part, own
    table = cells if as_is else decode(schema, cells, backend)
    return table, labels if model.target is None else model.labels[labels]


def sample_frames(
    model: Model, n: int, *, given: Any, bounds: Any, rng: Any, n_threads: int | None
) -> Iterator[Any]:
    """The rows that `sample` gives, a few at a time, as Polars frames with their labels last."""
    return _frames(model, _blocks(model, n, given, bounds, rng, n_threads))


def _frames(model: Model, blocks: Iterator[tuple[Floats, NDArray[Any]]]) -> Iterator[Any]:
    label = label_column(model)
    for cells, labels in blocks:
        frame = decode(model.schema, cells, POLARS)
        last = to_polars(values_of(label, labels.astype(np.float64)))
        yield frame.with_columns(last.alias(free_name(label.name, frame.columns)))
