"""Training rows as blocks, and the fold over them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from genlearn.core import Floats, Ints, progress
from genlearn.core.threads import ordered_map
from genlearn.tables.schema import Column, Schema

_Sum = TypeVar("_Sum")
_Result = TypeVar("_Result")


class Block(NamedTuple):
    """Encoded rows, with their classes (-1 for none) and their positive weights.

    `labels` is None where there is no target, and `weights` where all are 1. `rows` numbers the
    rows within their whole table.
    """

    cells: Floats
    labels: Ints | None
    weights: Floats | None
    rows: range | Ints


def block_rows(width: int) -> int:
    """Rows in a block: about 4 MB of cells, which outweighs Python's cost and stays in cache.

    It depends on the table alone, so that no sum depends on the thread count.
    """
    return max(4096, min(65536, 2**19 // width // 1024 * 1024))


def fold_rows(width: int, n_rows: int) -> int:
    """Rows in a block of a fit: fewer in a short table, so that threads can share its EM steps.

    A long table has blocks to spare, and with larger ones threads wait less for the interpreter.
    """
    if n_rows > 32 * block_rows(width):
        return block_rows(max(width // 2, 1))
    parts = 4 if n_rows > 12_000 else 2
    return min(block_rows(width), max(3000, -(-n_rows // parts)))


def add_up(parts: Iterable[_Sum], steps: int | None = None) -> _Sum:
    """The sum of `parts`, in their order."""
    with progress.task("Reading rows", steps) as advance:

        def add(total: _Sum, part: _Sum) -> _Sum:
            advance()
            return operator.add(total, part)  # type: ignore[no-any-return]

        return functools.reduce(add, parts)


class Source(ABC):
    """Rows to learn from. `target` has the classes as its levels, or is None."""

    schema: Schema
    target: Column | None
    n_rows: int
    has_unlabeled: bool
    n_threads: int | None
    # For rows from files: by a column's name and a row's position, its place there and its text.
    cell_at: Callable[[str, int], tuple[str, str] | None] | None = None

    @property
    def n_classes(self) -> int:
        return 1 if self.target is None else len(self.target.levels)

    @abstractmethod
    def fold(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        """Summarise each block, and add the summaries up in the order of the rows."""

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        """Gather what `pick` keeps of each block into one, and call `function` on that.

        A source whose rows lie elsewhere calls it there, so that only its result travels.
        """
        return function(joined(self.fold(functools.partial(_listed, pick))))

    def close(self) -> None:  # noqa: B027
        """Release whatever the source keeps between folds."""


def _listed(pick: Callable[[Block], Block], block: Block) -> list[Block]:
    return [pick(block)]


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of blocks of one source, in order."""
    columns = zip(*blocks, strict=True)
    cells, labels, weights, rows = (None if c[0] is None else np.concatenate(c) for c in columns)
    assert cells is not None and rows is not None
    return Block(cells, labels, weights, rows.astype(np.int64))


class Blocks(Source):
    """Blocks that are in memory, or that a sequence makes from memory on demand."""

    def __init__(
        self,
        blocks: Sequence[Block],
        schema: Schema,
        target: Column | None,
        n_rows: int,
        has_unlabeled: bool,
        n_threads: int | None,
    ) -> None:
        self.blocks, self.schema, self.target = blocks, schema, target
        self.n_rows, self.has_unlabeled, self.n_threads = n_rows, has_unlabeled, n_threads

    @classmethod
    def of(cls, block: Block, schema: Schema, target: Column | None) -> "Blocks":
        """Encoded rows, such as a sample or a training fold, to be folded on one thread."""
        n, size = len(block.cells), block_rows(block.cells.shape[1])
        blocks = [part_of(block, slice(start, start + size)) for start in range(0, n, size)]
        unlabeled = block.labels is not None and bool((block.labels < 0).any())
        return cls(blocks, schema, target, n, unlabeled, 1)

    def fold(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        blocks = self.blocks
        if len(blocks) == 1:
            return summarize(blocks[0])
        parts = ordered_map(lambda b: summarize(blocks[b]), range(len(blocks)), self.n_threads)
        return add_up(parts, len(blocks) - 1)


class OneBlock(Source):
    """Rows that are folded in one piece, by callers that need no schema."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def fold(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        return summarize(self.block)


def part_of(block: Block, rows: Any) -> Block:
    """The rows of a block that a slice, a mask or an array of positions selects."""
    numbers = block.rows if isinstance(rows, slice) else np.asarray(block.rows)
    return Block(
        block.cells[rows],
        None if block.labels is None else block.labels[rows],
        None if block.weights is None else block.weights[rows],
        numbers[rows],
    )
