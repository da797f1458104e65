"""New histories from a model, in blocks of whole groups, each with a fresh key."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.options import require_count, seed_of
from genlearn.core.threads import ordered_map, serial_blas
from genlearn.mixture.joint import Given
from genlearn.model.abilities import Draw
from genlearn.model.histories.histories import Histories
from genlearn.model.model import Model
from genlearn.model.queries.sampling import (
    fresh_values,
    read_given,
    replace_rare,
    require_shareable,
    sample_frames,
)
from genlearn.table.decoding import Values, decode
from genlearn.table.frames import POLARS, Backend

# Heads are drawn so many at a time, and then their rows in blocks of about so many cells.
_HEADS, _CELLS = 8192, 1_000_000


class _Heads(NamedTuple):
    """Groups with their `lengths`, after so many groups and rows before them."""

    cells: Floats
    lengths: Ints
    groups_before: int
    rows_before: int


@dataclass(frozen=True, eq=False)
class NewHistories:
    """So many `groups`, or else as many as have `n` rows. The last of those is then shorter."""

    model: Model
    n: int | None
    groups: int | None
    asked: Given
    seed: int
    n_threads: int | None

    @classmethod
    def of(
        cls,
        model: Model,
        n: int | None,
        groups: int | None,
        *,
        given: Any = None,
        bounds: Any = None,
        empty: bool = True,
        rng: Any = None,
        n_threads: int | None = None,
    ) -> "NewHistories":
        if (n is None) == (groups is None):
            raise ValueError("Give either a number of rows or a number of groups.")
        if (histories := model.find(Histories)) is None:
            raise ValueError(
                "This model draws rows, and no histories: it was fitted with no group's key, or to "
                "one row a group. Name the key as the group when you fit, or ask for rows."
            )
        require_shareable(model, "draws no rows")
        require_count(
            f"The number of {'rows' if groups is None else 'groups'}", n or groups or 0, 0
        )
        # Conditions are read for the heads' drawer, so that the one of single rows is not learnt.
        drawing = dataclasses.replace(model, parts=(histories.heads, *model.parts))
        asked = read_given(drawing, given, bounds)._replace(empty=empty)
        new = cls(model, n, groups, asked, seed_of(rng, "rng"), n_threads)
        # Conditions that cannot be met are refused before anything is written.
        _ = new.totals
        return new

    @cached_property
    def _draw_heads(self) -> Draw:
        return self.model.part(Histories).head_sampler(self.asked, self.model.schema)

    def _heads(self) -> Iterator[_Heads]:
        most_groups = np.inf if self.groups is None else self.groups
        most_rows, groups, rows = np.inf if self.n is None else self.n, 0, 0
        while groups < most_groups and rows < most_rows:
            size = int(min(_HEADS, most_groups - groups, most_rows - rows))
            with serial_blas():
                cells, lengths = self._draw_heads(size, np.random.default_rng([self.seed, groups]))
            ends = np.unique(np.minimum(np.cumsum(lengths), most_rows - rows)).astype(np.int64)
            lengths, blocks = np.diff(ends, prepend=0), ends * cells.shape[1] // _CELLS
            cuts = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(ends)]
            for start, stop in itertools.pairwise(cuts):
                yield _Heads(cells[start:stop], lengths[start:stop], groups, rows)
                groups, rows = groups + stop - start, rows + int(lengths[start:stop].sum())

    @cached_property
    def totals(self) -> tuple[int, int]:
        """The numbers of groups and of rows, which fresh keys need in advance."""
        sizes = [(len(heads.lengths), int(heads.lengths.sum())) for heads in self._heads()]
        return sum(groups for groups, _ in sizes), sum(rows for _, rows in sizes)

    def _rows(self, heads: _Heads) -> tuple[_Heads, Floats]:
        rows, asked = self.model.part(Histories).rows, self.asked
        rng = np.random.default_rng([self.seed, heads.groups_before, 1])
        with serial_blas():
            cells = rows.draw(heads.cells, heads.lengths, asked.limits, rng, asked.empty)
        # What stands in for a group's rare constant is drawn once for all its rows.
        constant, named = list(rows.constant), heads.cells.copy()
        replace_rare(self.model, named, rng, asked)
        replace_rare(self.model, cells, rng, asked)
        cells[:, constant] = named[:, constant].repeat(heads.lengths, axis=0)
        return heads, cells

    def _blocks(self) -> Iterator[tuple[_Heads, Floats]]:
        with progress.task("Drawing histories", None) as advance:
            for block in ordered_map(self._rows, self._heads(), self.n_threads):
                yield block
                advance()
        if not self.totals[0]:
            nothing = np.empty((0, len(self.model.schema.widths)))
            yield _Heads(nothing, np.empty(0, np.int64), 0, 0), nothing

    def _table(self, heads: _Heads, cells: Floats, backend: Backend) -> Any:
        schema, grouping = self.model.schema, self.model.schema.grouping
        assert grouping is not None
        fresh = functools.partial(fresh_values, self.model, seed=self.seed)
        groups = range(heads.groups_before, heads.groups_before + len(heads.lengths))
        rows = range(heads.rows_before, heads.rows_before + len(cells))
        by_group, others = fresh(groups, self.totals[0]), fresh(rows, self.totals[1])
        for position, column in enumerate(schema.inputs):
            if column.name == grouping.key and position not in by_group:
                by_group[position] = Values(np.array(groups, dtype=np.int64) + 1, dtype="int64")
            if position in by_group and column.name in (grouping.key, *grouping.constant):
                others[position] = _repeated(by_group[position], heads.lengths)
        return decode(schema, cells, backend, others)

    def frames(self) -> Iterator[Any]:
        """Polars frames, each of whole histories."""
        return (self._table(heads, cells, POLARS) for heads, cells in self._blocks())

    def table(self, backend: Backend) -> Any:
        heads, cells = zip(*self._blocks(), strict=True)
        lengths = np.concatenate([part.lengths for part in heads])
        return self._table(heads[0]._replace(lengths=lengths), np.vstack(cells), backend)


def draws_histories(model: Model, groups: int | None) -> bool:
    """Whether new rows are to come in groups, as the model or the user would have it."""
    return groups is not None or model.find(Histories) is not None


def new_frames(model: Model, n: int | None, groups: int | None, **options: Any) -> Iterator[Any]:
    """What `sample_frames` gives under these options, but whole histories if the model has any."""
    if n is not None and not draws_histories(model, groups):
        return sample_frames(model, n, **options)
    return NewHistories.of(model, n, groups, **options).frames()


def _repeated(values: Values, lengths: Ints) -> Values:
    empty = None if values.empty is None else values.empty.repeat(lengths)
    return values._replace(array=values.array.repeat(lengths), empty=empty)
