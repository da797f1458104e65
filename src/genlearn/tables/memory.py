"""A table in memory, with its labels and weights, as a source."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from genlearn.core import Floats, Ints
from genlearn.core.levels import in_order, positions
from genlearn.core.messages import show
from genlearn.tables.encoding import Encoder
from genlearn.tables.frames import Table, as_column, as_table
from genlearn.tables.raw import Labels, Numbers, Raw, as_labels
from genlearn.tables.schema import Column, Reading, find_column, infer_schema
from genlearn.tables.screening import screen
from genlearn.tables.sources import Block, Blocks, block_rows

# Up to this many cells are kept encoded between folds; more are encoded again in each.
_KEPT_CELLS = 2**20


def side_column(table: Table, values: Any, option: str) -> tuple[Raw, str | None, tuple[int, ...]]:
    """Values given beside a table or as the name of one of its columns.

    Returns them with their name, and with their position if they are in the table.
    """
    names = list(table.names or ())
    if isinstance(values, str):
        if table.names is None:
            raise ValueError(
                f"{option} names the column {show(values)}, but the table's columns have no "
                "names. Pass the values themselves."
            )
        position = find_column(values, names)
        return table.column(position), names[position], (position,)
    raw, name = as_column(values, option)
    if len(raw) != table.n_rows:
        raise ValueError(
            f"{option} has {len(raw)} values, but the table has {table.n_rows} rows: inconsistent "
            "numbers of samples. Give one for each row."
        )
    return raw, name, ()


def as_weights(raw: Raw) -> Floats:
    if isinstance(raw, Labels):
        # Booleans count, and so does text, which is how a file read for a model holds them.
        try:
            values = np.array([np.nan if x is None else float(x) for x in [*raw.levels, None]])
        except (TypeError, ValueError) as error:
            raise ValueError(f"Weights must be numbers: {error}.") from None
        raw = Numbers(values[raw.codes], "float64")
    weights = raw.floats()
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if wrong.any():
        raise ValueError(
            f"Weights must be finite and not negative, but row {wrong.argmax()}, counting from 0, "
            f"has {show(weights[wrong][0])}."
        )
    return weights


class _Encoded(Sequence[Block]):
    """Blocks made on demand, so that no copy of the whole table is ever held."""

    def __init__(
        self,
        encoder: Encoder,
        labels: Labels | None,
        target: Column | None,
        weights: Floats | None,
        kept: Ints | None,
    ) -> None:
        self.encoder, self.labels, self.weights, self.kept = encoder, labels, weights, kept
        self.n_rows = encoder.table.n_rows if kept is None else len(kept)
        self.size = block_rows(len(encoder.schema.widths))
        if labels is not None and target is not None:
            self.classes = np.append(positions(labels.levels, target.levels), -1)

    def __len__(self) -> int:
        return -(-self.n_rows // self.size)

    def __getitem__(self, index: Any) -> Any:
        start = range(0, self.n_rows, self.size)[index]
        stretch = slice(start, min(start + self.size, self.n_rows))
        rows = stretch if self.kept is None else self.kept[stretch]
        return Block(
            self.encoder.cells(rows),
            None if self.labels is None else self.classes.take(self.labels.codes[rows]),
            None if self.weights is None else self.weights[rows],
            range(rows.start, rows.stop) if isinstance(rows, slice) else rows,
        )


def from_memory(X: Any, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Blocks:
    """`y` and `weights` are values, names of columns of `X`, or None."""
    table = as_table(X)
    if table.n_rows == 0:
        raise ValueError(
            f"The table has no rows (0 samples, shape=(0, {table.width})). At least one is needed."
        )
    skip: tuple[int, ...] = ()
    kept, labels, target, unlabeled = None, None, None, False
    if weights is not None:
        raw, _, skip = side_column(table, weights, "sample_weight")
        weights = as_weights(raw)
        if not weights.any():
            raise ValueError("All sample weights are zero, which leaves no rows to learn from.")
        kept = None if weights.all() else np.flatnonzero(weights)
    if y is not None:
        raw, name, place = side_column(table, y, "y")
        labels, skip = as_labels(raw), skip + place
        classes, unlabeled = labels.used(kept)
        target = Column(name or "y", "category", labels.dtype, in_order(classes))
    schema = infer_schema(table, screen(table, reading, kept, weights, skip), kept, skip)
    encoded = _Encoded(Encoder(schema, table, skip), labels, target, weights, kept)
    small = encoded.n_rows * len(schema.widths) <= _KEPT_CELLS
    blocks = [encoded[b] for b in range(len(encoded))] if small else encoded
    return Blocks(blocks, schema, target, encoded.n_rows, unlabeled, n_threads)
