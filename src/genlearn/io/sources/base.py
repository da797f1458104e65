"""Training rows as blocks: map-reduce over them, their survey, and bounded samples of them."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import find_decimals, measure, sum_powers
from genlearn.core.messages import show
from genlearn.core.options import file_setting
from genlearn.core.threads import ordered_map
from genlearn.table.encoding import infinite_value
from genlearn.table.grouping import mixed
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Survey

_Sum = TypeVar("_Sum")
_Result = TypeVar("_Result")


class Block(NamedTuple):
    """Encoded rows, with their classes (-1 for none) and their positive weights.

    `labels` is None where there is no target, and `weights` where all are 1. `rows` numbers the
    rows within their whole table. Rows with one code in `groups` are held out together, and
    sampled together unless long groups are cut into `stretches`. Without groups, rows with one code
    in `people` are still one person's, which bears on privacy alone.
    """

    cells: Floats
    labels: Ints | None
    weights: Floats | None
    rows: range | Ints
    groups: Ints | None = None
    stretches: Ints | None = None
    people: Ints | None = None

    @property
    def owners(self) -> Ints | None:
        """A code for each row's person, unless each row is another's."""
        return self.people if self.groups is None else self.groups

    @property
    def row_weights(self) -> Floats:
        """The `weights`, also where all are 1."""
        return np.ones(len(self.cells)) if self.weights is None else self.weights


def block_rows(width: int) -> int:
    """Rows in a block: about 4 MB of cells, which outweighs Python's cost and stays in cache.

    It depends on the table alone, so that no sum depends on the thread count.
    """
    return max(4096, min(65536, 2**19 // width // 1024 * 1024))


def reduced_rows(width: int, n_rows: int) -> int:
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


def as_is(block: Block) -> Block:
    return block


class Source(ABC):
    """Rows to learn from. `target` has the classes as its levels, or is None."""

    schema: Schema
    target: Column | None
    n_rows: int
    has_unlabeled: bool
    n_threads: int | None
    # For rows from files: by a column's name and a row's position, its place there and its text.
    cell_at: Callable[[str, int], tuple[str, str] | None] | None = None
    # What the user says that some columns are, by name.
    kinds: Mapping[str, str] = MappingProxyType({})
    # Whether the rows lie with workers, where `on_sample` then runs.
    is_remote = False

    @property
    def n_classes(self) -> int:
        return 1 if self.target is None else len(self.target.levels)

    @abstractmethod
    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        """Summarise each block, and add the summaries up in the order of the rows."""

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        """Gather what `pick` keeps of each block into one, and call `function` on that.

        A source whose rows lie elsewhere calls it there, so that only its result travels.
        """
        return function(joined(self.reduce(functools.partial(_listed, pick))))

    def sample(self, pick: Callable[[Block], Block] = as_is) -> Block:
        """What `pick` keeps of each block, in this process."""
        return self.on_sample(as_is, pick)

    def class_sizes(self) -> Ints:
        """Those of `class_sizes`, over all blocks."""
        return self.reduce(functools.partial(class_sizes, n_classes=self.n_classes))

    def close(self) -> None:  # noqa: B027
        """Release whatever the source keeps between folds."""


def _after(
    change: Callable[[Block], Block], function: Callable[[Block], _Sum], block: Block
) -> _Sum:
    return function(change(block))


class Mapped(Source):
    """The blocks of `source`, each after `change` if there is one."""

    def __init__(self, source: Source, change: Callable[[Block], Block] | None) -> None:
        self.source, self.change = source, change
        self.schema, self.target, self.cell_at = source.schema, source.target, source.cell_at
        self.n_rows, self.has_unlabeled = source.n_rows, source.has_unlabeled
        self.n_threads, self.kinds = source.n_threads, source.kinds
        self.is_remote = source.is_remote

    def _changing(self, function: Callable[[Block], _Sum]) -> Callable[[Block], _Sum]:
        return function if self.change is None else functools.partial(_after, self.change, function)

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        return self.source.reduce(self._changing(summarize))

    def on_sample(
        self, function: Callable[[Block], _Result], pick: Callable[[Block], Block]
    ) -> _Result:
        return self.source.on_sample(function, self._changing(pick))

    def close(self) -> None:
        self.source.close()


def _listed(pick: Callable[[Block], Block], block: Block) -> list[Block]:
    return [pick(block)]


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of blocks of one source, in order."""
    columns = zip(*blocks, strict=True)
    cells, labels, weights, rows, *codes = (
        None if c[0] is None else np.concatenate(c) for c in columns
    )
    assert cells is not None and rows is not None
    return Block(cells, labels, weights, rows.astype(np.int64), *codes)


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

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        blocks = self.blocks
        if len(blocks) == 1:
            return summarize(blocks[0])
        parts = ordered_map(lambda b: summarize(blocks[b]), range(len(blocks)), self.n_threads)
        return add_up(parts, len(blocks) - 1)


class OneBlock(Source):
    """Rows that are folded in one piece, by callers that need no schema."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        return summarize(self.block)


def part_of(block: Block, rows: Any) -> Block:
    """The rows of a block that a slice, a mask or an array of positions selects."""
    numbers = block.rows if isinstance(rows, slice) else np.asarray(block.rows)
    return Block(
        block.cells[rows],
        None if block.labels is None else block.labels[rows],
        None if block.weights is None else block.weights[rows],
        numbers[rows],
        None if block.groups is None else block.groups[rows],
        None if block.stretches is None else block.stretches[rows],
        None if block.people is None else block.people[rows],
    )


def _first_unlabeled(block: Block) -> list[int]:
    assert block.labels is not None
    return [int(block.rows[i]) for i in np.flatnonzero(block.labels < 0)[:1]]


def first_unlabeled(source: Source) -> str:
    """A sentence on the first such row. In a file it may hold a class such as NA, for Namibia."""
    row = min(source.reduce(_first_unlabeled))
    found = source.cell_at and source.target and source.cell_at(source.target.name, row)
    if not found:
        return f"The first is row {row}, counting from 0."
    where, text = found
    if not text:
        return f"The first is {where}."
    return (
        f"The first is {where}, where {show(text)} marks an empty cell. If it is a class, list "
        f"only the other markers, or none: {file_setting('empty', [])}."
    )


class Surveyor:
    """Surveys blocks, and refuses infinite and overlarge values on the way."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.single = np.array([column.dtype == "float32" for column in schema.columns])
        fractional = [
            j
            for j, column in enumerate(schema.columns)
            if column.kind == "number" and "int" not in column.dtype
        ]
        self.fractional = np.array(fractional, dtype=np.int64)
        self.numbers = schema.cells_of("number")

    def __call__(self, block: Block, extents: Floats | None = None) -> Survey:
        """`extents` is what `measure` gives, if another pass has found it on its way."""
        cells, decimals = read_only(block.cells), np.zeros(block.cells.shape[1], np.int64)
        if extents is None:
            measure(cells, extents := np.empty((3, cells.shape[1])))
        low, high, missing = extents
        largest = max(-low.min(), high.max())
        if largest == np.inf:
            raise infinite_value(self.schema, cells, block.rows)
        if largest > 1e140:
            name = self.schema.cell_name(int(np.maximum(-low, high).argmax()))
            raise ValueError(
                f"Column {name!r} holds a value of size {largest:.3g}, whose square is beyond "
                "floating point. Rescale the column, or empty the cell if it marks no value."
            )
        dusty, powers = np.zeros(len(low), dtype=bool), np.zeros((2, len(low)))
        find_decimals(cells, self.fractional, self.single, high - low, decimals, dusty)
        whole = np.zeros(len(low), dtype=bool)
        whole[self.numbers] = decimals[self.numbers] == 0
        if not whole.any():
            unknown = np.full((2, len(low)), np.nan)
            return Survey(len(cells), low, high, missing, decimals, dusty, *unknown)
        sum_powers(cells, extents, powers)
        rise = powers[0] / np.maximum(len(cells) - missing, 1)
        mean = np.where(low <= high, low + rise, 0.0)
        scatter = np.maximum(powers[1] - powers[0] * rise, 0)
        moments = (np.where(whole, moment, np.nan) for moment in (mean, scatter))
        return Survey(len(cells), low, high, missing, decimals, dusty, *moments)


def uniform(rows: Ints, seed: int) -> Floats:
    """A uniform number for each row number or group code, by its hash."""
    return np.asarray((mixed(rows, seed).view(np.uint64) >> np.uint64(11)) / 2.0**53)


@dataclass(frozen=True, eq=False)
class Pick:
    """Keeps a row of class `g` with probability `chances[g]`; the last is for no label.

    Whether a row is kept depends on its number and its group alone, so the sample is the same
    however the table is cut into files, partitions or blocks.
    """

    chances: Floats
    seed: int

    def __call__(self, block: Block) -> Block:
        chance = self.chances[0 if block.labels is None else block.labels]
        rows = block.rows
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        together = block.groups if block.stretches is None else block.stretches
        if together is None:
            kept = uniform(numbers, self.seed) < chance
        else:
            # A rare class may lie in a few groups, so what it gets beyond the others goes by row.
            common = min(self.chances[: max(len(self.chances) - 1, 1)].min(), 1.0)
            kept = uniform(together, self.seed) < np.minimum(chance, common)
            kept |= uniform(numbers, self.seed) * (1 - common) < chance - common
        return part_of(block._replace(rows=numbers), np.flatnonzero(kept))


def class_sizes(block: Block, n_classes: int) -> Ints:
    """The number of rows in each class, whatever their weights, and last those with no label."""
    if block.labels is None:
        return np.array([len(block.cells), 0])
    return np.bincount(block.labels % (n_classes + 1), minlength=n_classes + 1)


def pick_evenly(source: Source, total: int, seed: int) -> Pick:
    """About `total` rows, each as likely as any other, whatever its class."""
    return Pick(np.full(source.n_classes + 1, total / source.n_rows), seed)


def pick_at_most(sizes: Ints, total: int, each: int, seed: int, unlabeled: int = 0) -> Pick:
    """About `total` labelled rows, but `each` of a class that has them, and `unlabeled` others."""
    chances = np.maximum(total / sizes[:-1].sum(), each / np.maximum(sizes[:-1], 1))
    return Pick(np.minimum(np.append(chances, unlabeled / max(sizes[-1], 1)), 1.0), seed)
