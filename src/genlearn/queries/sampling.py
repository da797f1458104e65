"""New rows from a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core import Floats, Ints, progress
from genlearn.core.options import require_count, seed_of
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.models.abilities import RowDrawer
from genlearn.models.given import Given
from genlearn.models.links.links import links_in
from genlearn.models.model import Model
from genlearn.models.synthesis.identifiers import Identifiers
from genlearn.models.synthesis.layout import WideLayout
from genlearn.models.synthesis.synthesizer import Synthesizer
from genlearn.queries.given import has_labels, label_column, read_given
from genlearn.tables.decoding import Values, decode, free_name, to_polars, values_of
from genlearn.tables.libraries import POLARS, Backend
from genlearn.tables.possible import make_possible


def _drawer(model: Model) -> RowDrawer:
    if model.has(Synthesizer):
        return model.part(Synthesizer)
    if not (links := links_in(model)).rules:
        return model.part(RowDrawer)
    return Synthesizer(WideLayout(len(model.schema.widths), links), model.mixture)


def _blocks(
    model: Model, n: int, asked: Given, seed: int, n_threads: int | None
) -> Iterator[tuple[Floats, NDArray[Any]]]:
    """Cells, and the positions of their labels. Each block has a random stream of its own."""
    require_count("The number of rows", n, 0)
    drawer = _drawer(model)
    with serial_blas():
        draw, size = drawer.sampler(asked), drawer.block_rows(len(model.schema.widths))
    # Moving a synthesizer's values again could break their links.
    limits = {} if isinstance(drawer, Synthesizer) else asked.limits

    def block(start: int) -> tuple[Floats, Ints]:
        with serial_blas():
            cells, labels = draw(min(size, n - start), np.random.default_rng([seed, start]))
        make_possible(cells, limits)
        return cells[:, : len(model.schema.columns)], labels

    def counted(starts: range) -> Iterator[tuple[Floats, Ints]]:
        with progress.task("Drawing rows", len(starts)) as advance:
            for part in ordered_map(block, starts, n_threads):
                yield part
                advance()

    return counted(range(0, max(n, 1), size))


def _identifiers(model: Model, rows: range, total: int, seed: int) -> dict[int, Values]:
    columns = model.part(Identifiers).columns if model.has(Identifiers) else ()
    return {own.position: own.fresh(rows, total, seed) for own in columns}


def sample(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    empty: bool = True,
    rng: Any = None,
    backend: Backend = POLARS,
    n_threads: int | None = None,
) -> tuple[Any, NDArray[Any]]:
    """A table of `n` new rows, and their classes or, if there is no target, their components."""
    asked = read_given(model, backend.by_position(given), backend.by_position(bounds))
    seed = seed_of(rng, "rng")
    blocks = _blocks(model, n, asked._replace(empty=empty), seed, n_threads)
    schema, start = model.schema, 0
    as_is = backend.library == "numpy" and all(
        (column.kind, column.dtype) == ("number", "float64") for column in schema.inputs
    )
    cells = np.empty((n, len(schema.columns)), order="C" if as_is else "F")
    labels = np.empty(n, np.int64)
    for part, own in blocks:
        rows, start = slice(start, start + len(own)), start + len(own)
        cells[rows], labels[rows] = part, own
    table = (
        cells if as_is else decode(schema, cells, backend, _identifiers(model, range(n), n, seed))
    )
    return table, labels if model.target is None else model.labels[labels]


def sample_frames(
    model: Model,
    n: int,
    *,
    given: Any = None,
    bounds: Any = None,
    empty: bool = True,
    rng: Any,
    n_threads: int | None,
) -> Iterator[Any]:
    """The rows that `sample` gives, a few at a time, as Polars frames with any labels last."""
    asked, seed = read_given(model, given, bounds)._replace(empty=empty), seed_of(rng, "rng")
    return _frames(model, _blocks(model, n, asked, seed, n_threads), n, seed)


def _frames(
    model: Model, blocks: Iterator[tuple[Floats, NDArray[Any]]], total: int, seed: int
) -> Iterator[Any]:
    label, rows = label_column(model), range(0)
    for cells, labels in blocks:
        rows = range(rows.stop, rows.stop + len(cells))
        frame = decode(model.schema, cells, POLARS, _identifiers(model, rows, total, seed))
        if has_labels(model):
            last = to_polars(values_of(label, labels.astype(np.float64)))
            frame = frame.with_columns(last.alias(free_name(label.name, frame.columns)))
        yield frame
