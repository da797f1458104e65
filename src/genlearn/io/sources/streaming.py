"""Files as a source: one pass to fix the schema, and one for each fold until blocks are kept."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import polars as pl

from genlearn.core import progress
from genlearn.core.arrays import Ints
from genlearn.core.messages import counting_from, warn
from genlearn.core.threads import ordered_map, thread_count
from genlearn.io.files import Spool
from genlearn.io.reader.casting import Reader
from genlearn.io.reader.origins import nameless
from genlearn.io.reading import Scan
from genlearn.io.sources.base import Block, Source, add_up, reduced_rows
from genlearn.io.sources.memory import LabelledRows
from genlearn.table.personal import kind_by_name, stated_details
from genlearn.table.schema import Reading, TableShape, find_column, locate, unite
from genlearn.table.screening import SCREENED_ROWS, is_key

_Sum = TypeVar("_Sum")

# Up to this many cells stay in memory between folds, and more go to a spool.
_KEPT_CELLS = 2**22
# Each thread has a few blocks in hand, so this bounds the memory on a large machine.
_MOST_THREADS = 8


class _Profiler:
    """Profiles a table from those columns alone whose values matter to its schema."""

    def __init__(
        self, reader: Reader, y: str | None, weights: str | None, reading: Reading
    ) -> None:
        self.reader, self.y, self.weights, self.reading = reader, y, weights, reading
        sides = {name for name in (y, weights) if name is not None}
        inputs = [name for name in reader.names if name not in sides]
        kinds = dict.fromkeys(inputs, reading.default)
        if reading.like is not None:
            like = reading.like
            places = (
                locate([c.name for c in like.inputs], inputs) if like.named else range(len(inputs))
            )
            pairs = zip(places, like.inputs, strict=False)
            kinds |= {inputs[j]: column.kind for j, column in pairs if j is not None}
        kinds |= {inputs[find_column(key, inputs)]: kind for key, kind in reading.kinds.items()}
        self.asked = sides | {name for name in inputs if kinds[name] == "category" or is_key(name)}
        if reading.personal is not None:
            stated = (find_column(key, inputs) for key in stated_details(reading.personal) or ())
            self.asked |= {*filter(kind_by_name, inputs), *(inputs[j] for j in stated)}

    def _matters(self, name: str, dtype: pl.DataType) -> bool:
        return name in self.asked or not (dtype.is_float() or dtype.is_integer())

    def run(self) -> TableShape:
        types, every = self.reader.types().items(), self.reading.seeks_groups
        names = [name for name, dtype in types if every or self._matters(name, dtype)]
        with progress.task("Profiling columns") as advance:
            return self.reader.survey(names, functools.partial(self._profile, advance))

    def _completed(self, frame: pl.DataFrame, types: dict[str, pl.DataType]) -> LabelledRows:
        """Zeros stand in for plain numbers, of which a schema notes only the type."""
        present = set(frame.columns)
        absent = {name: dtype for name, dtype in types.items() if name not in present}
        zeros = {dtype: pl.zeros(frame.height, dtype, eager=True) for dtype in set(absent.values())}
        columns = [zeros[absent[n]].alias(n) if n in absent else frame[n] for n in types]
        return LabelledRows(pl.DataFrame(columns), self.y, self.weights)

    def _counted(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.weights is None:
            return frame
        kept = LabelledRows(frame, None, self.weights).kept
        return frame if kept is None else frame[kept]

    def _profile(self, advance: progress.Advance, frames: Iterator[pl.DataFrame]) -> TableShape:
        types = self.reader.types()
        names = [name for name, dtype in types.items() if self._matters(name, dtype)]

        def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
            return pl.DataFrame([frame[name] for name in names or frame.columns[:1]])

        first, count = [], 0
        for frame in frames:
            first.append(frame if self.reading.seeks_groups else narrowed(frame))
            if (count := count + self._counted(frame).height) >= SCREENED_ROWS:
                break
        top = self._completed(pl.concat(first), types)
        reading = top.screened(self.reading)

        def shapes(start: int) -> Iterator[TableShape | None]:
            for frame in map(narrowed, frames):
                with counting_from(start):
                    rows = self._counted(frame)
                shape = self._completed(_distinct(rows), types).shape(reading)
                yield shape and shape._replace(n_rows=rows.height)
                start += frame.height
                advance()

        return unite(itertools.chain([top.shape(reading)], shapes(top.table.n_rows)))


def _distinct(frame: pl.DataFrame) -> pl.DataFrame:
    """As few rows as show every value of each column."""
    columns = [column.unique() for column in nameless(frame)]
    height = max(map(len, columns))
    padded = (column.gather(np.arange(height) % max(len(column), 1)) for column in columns)
    return pl.DataFrame(dict(zip(frame.columns, padded, strict=True)))


def _in_blocks(
    frames: Iterable[pl.DataFrame], weights: str | None, size: int
) -> Iterator[tuple[pl.DataFrame, Ints]]:
    """The rows that count, with their numbers, cut as a table in memory is: for the same bits."""
    held: list[pl.DataFrame] = []
    numbers, start = np.empty(0, dtype=np.int64), 0
    for frame in frames:
        positions, start = np.arange(start, start + frame.height), start + frame.height
        if weights is not None:
            counts = frame[weights].cast(pl.Float64) > 0
            frame, positions = frame.filter(counts), positions[counts.to_numpy()]
        held.append(frame)
        numbers = np.concatenate([numbers, positions])
        while len(numbers) >= size:
            rows = pl.concat(held)
            yield rows[:size], numbers[:size]
            held, numbers = [rows[size:]], numbers[size:]
    if len(numbers):
        yield pl.concat(held), numbers


def _spooled(spool: Spool, block: Block) -> Callable[[], Block]:
    """Write a block, and return the function that reads it back."""
    places = [
        (spool.append(np.ascontiguousarray(part)), part.shape, part.dtype)
        if isinstance(part, np.ndarray)
        else part
        for part in block
    ]

    def read(place: Any) -> Any:
        if not isinstance(place, tuple):
            return place
        array = np.empty(*place[1:])
        spool.read_into(array, place[0])
        return array

    return lambda: Block(*map(read, places))


class Stream(Source):
    """A closed form folds once and writes nothing. From a second fold on, blocks are kept."""

    def __init__(
        self, reader: Reader, y: str | None, weights: str | None, shape: TableShape, threads: int
    ) -> None:
        self.reader, self.y, self.weights = reader, y, weights
        self.schema, self.target, self.n_threads = shape.schema, shape.target, threads
        self.n_rows, self.has_unlabeled = shape.n_rows, shape.has_unlabeled
        self._size = reduced_rows(len(self.schema.widths), self.n_rows)
        self._is_small = self.n_rows * len(self.schema.widths) <= _KEPT_CELLS
        # The levels are known by now, which spares finding them in each block.
        known = [*self.schema.columns, *filter(None, [self.target])]
        self._enums = {c.name: pl.Enum([*map(str, c.levels)]) for c in known if c.dtype == "text"}
        self._kept: list[Callable[[], Block]] | None = None
        self._spool: Spool | None = None
        self._passes, self._disk_full = 0, False

    def _encoded(self, frame: pl.DataFrame, numbers: Ints) -> Block:
        columns = [
            c.cast(self._enums[c.name], strict=False) if c.name in self._enums else c for c in frame
        ]
        rows = LabelledRows(pl.DataFrame(columns), self.y, self.weights)
        first, last = int(numbers[0]), int(numbers[-1])
        unbroken = last - first + 1 == len(numbers)
        return rows.blocks(self.schema, self.target, first if unbroken else numbers, self._size)[0]

    def _keep(self, block: Block) -> Callable[[], Block] | None:
        if self._is_small:
            return lambda: block
        if self._spool is not None and not self._disk_full:
            try:
                return _spooled(self._spool, block)
            except OSError:
                self._disk_full = True
        return None

    def reduce(self, summarize: Callable[[Block], _Sum]) -> _Sum:
        steps = -(-self.n_rows // self._size) - 1
        if self._kept is not None:
            sums = ordered_map(lambda block: summarize(block()), self._kept, self.n_threads)
            return add_up(sums, steps) if steps else next(sums)
        self._passes += 1
        if self._passes == 2 and not self._is_small:
            with contextlib.suppress(OSError):
                self._spool = Spool()
        kept = []

        def visit(rows: tuple[pl.DataFrame, Ints]) -> tuple[_Sum, Any]:
            block = self._encoded(*rows)
            return summarize(block), self._keep(block)

        def summaries() -> Iterator[_Sum]:
            blocks = _in_blocks(self.reader.frames(), self.weights, self._size)
            for summary, block in ordered_map(visit, blocks, self.n_threads):
                kept.append(block)
                yield summary

        total = add_up(summaries(), steps)
        if len(kept) != steps + 1:
            raise ValueError(f"The rows of {self.reader.parts.label} changed during the fit.")
        if None not in kept:
            self._kept = kept
        elif self._passes == 2:
            self.close()
            warn(
                "There is no room in the temporary folder to keep the encoded rows, so each "
                "step reads the files again. To be quicker, set TMPDIR to a larger disk."
            )
        return total

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()
        self._kept = self._spool = None


def from_scan(X: Scan, y: Any, weights: Any, reading: Reading, n_threads: int | None) -> Source:
    """`y` and `weights` are names of columns of `X`, or None."""
    reader = X._reader()

    def column(key: Any, option: str) -> str | None:
        if not isinstance(key, str | None):
            raise ValueError(
                f"For a scanned table, {option} must be the name of one of its columns."
            )
        return None if key is None else reader.names[find_column(key, reader.names)]

    y, weights = column(y, "y"), column(weights, "sample_weight")
    shape = _Profiler(reader, y, weights, reading).run()
    return Stream(reader, y, weights, shape, min(thread_count(n_threads), _MOST_THREADS))
