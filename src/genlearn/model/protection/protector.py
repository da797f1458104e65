"""The rows that learners see: rare levels pooled, extremes cut off and rare numbers masked."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from genlearn.conditional.bins import grid_of
from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show_all, warn
from genlearn.core.options import require_count, setting
from genlearn.core.records import Part
from genlearn.io.sources.base import Block, Mapped, Source
from genlearn.model.protection.census import Census, Extremes, LevelTally
from genlearn.model.protection.levels import FEWEST_TIMES, LevelCounts, Protection
from genlearn.model.protection.masking import Mask, calendars_of, days_of
from genlearn.model.protection.meanings import (
    MeaningCounts,
    counted_parts,
    retagged,
    with_protected_meanings,
)
from genlearn.table.schema import RARE, Column, RareLevels, Schema

# Larger values are faults, which the survey must see in order to refuse them.
_LARGEST = 1e140
_NONE = np.nan, np.nan


def _inward(end: float, values: Floats, unit: int, min_count: int) -> float:
    """Halfway to the next of the falling `values`, unless `min_count` people share the end."""
    if np.count_nonzero(values == end) >= min_count or not (values < end).any():
        return end
    step, scale = grid_of(values)
    middle = end / 2 + float(values[values < end][0]) / 2
    return float(np.ceil(round(middle * scale / unit, 6)) * unit / scale) if step else middle


def safe_ends(column: Column, extremes: Extremes, min_count: int) -> tuple[float, float]:
    """The `min_count`-th most extreme values are somebody's too."""
    if extremes.people < min_count:
        return _NONE
    (low, high), sides = extremes.ends, (extremes.below.values, extremes.above.values)
    if not low < high or abs(np.array(sides)).max() > _LARGEST:
        return low, high
    is_time = column.dtype in ("datetime", "duration")
    unit = next((s for s in (86400, 3600, 60) if is_time and not (np.array(sides) % s).any()), 1)
    below, above = (
        _inward(*pair, unit, min_count) for pair in zip((-low, high), sides, strict=True)
    )
    return (0.0 - below, above) if -below < above else (low, high)


def _is_common(column: Column, tally: LevelTally, min_count: int) -> Bools:
    common = (tally.people >= min_count) & np.array([level != RARE for level in column.levels])
    # In a table so small that yes and no are both rare, their names give nothing away.
    return np.asarray(common | (column.dtype == "bool" and not common.any()))


def _pooled_column(column: Column, common: Bools, mass: Floats) -> Column:
    rare = RareLevels(int((~common).sum()), float(mass[~common].sum() / mass.sum()))
    named = [level for level, kept in zip(column.levels, common, strict=True) if kept]
    return dataclasses.replace(column, levels=(*named, RARE), rare=rare)


def _ungrouped(block: Block) -> Block:
    return block._replace(groups=None, people=None)


def _with_parts(columns: dict[int, Column], block: Block) -> Block:
    """With one more cell for each of the columns' `counted_parts`."""
    found = (counted_parts(column, block.cells[:, j]) for j, column in columns.items())
    added = [values for parts in found for _, values in parts.values()]
    return block._replace(cells=np.column_stack([block.cells, *added]))


def _census(
    source: Source, columns: dict[int, Column], min_count: int, rows_may_count: bool
) -> tuple[Census, dict[int, MeaningCounts], bool]:
    """Also the counts of each cell's meanings, and whether rows stood in for too few groups."""
    meant = {j: column for j, column in columns.items() if column.meanings}
    parts = [
        (j, name, width)
        for j, column in meant.items()
        for name, (width, _) in counted_parts(column, np.empty(0)).items()
    ]
    first = len(source.schema.widths) + len(columns) - len(source.schema.columns)
    widths = {j: len(column.levels) for j, column in columns.items()}
    widths |= {at: width for at, (*_, width) in enumerate(parts, first)}
    count = functools.partial(Census.of, widths, min_count)
    source = Mapped(source, functools.partial(_with_parts, meant) if parts else None)
    census = source.reduce(count)
    if by_row := rows_may_count and census.people < min_count <= source.n_rows / FEWEST_TIMES:
        census = Mapped(source, _ungrouped).reduce(count)
    counts = {j: MeaningCounts({}, {}) for j in meant}
    for at, (j, name, width) in enumerate(parts, first):
        if width:
            counts[j].levels[name] = census.levels.pop(at)
        else:
            counts[j].numbers[name] = census.numbers.pop(at)
    return census, counts, by_row


@dataclass(frozen=True, eq=False)
class Protector:
    """What a census of a source says must be kept from its learners. By default, nothing.

    `schema` has the pooled levels, and `codes` by cell each real level's code among those. Numbers
    lie within their `ends`, which are NaN where too few people have any, and outliers beyond their
    `fences`. `tags` marks which of their codes for no value stay.
    A numeric `target` is the last of `widths`.
    """

    schema: Schema | None = None
    target: Column | None = None
    widths: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    codes: dict[int, Floats] = field(default_factory=dict)
    ends: dict[int, tuple[float, float]] = field(default_factory=dict)
    fences: dict[int, tuple[float, float]] = field(default_factory=dict)
    tags: dict[int, Bools] = field(default_factory=dict)
    mask: Mask = field(default_factory=Mask)
    protection: Protection | None = None

    @classmethod
    def of(cls, source: Source, min_count: int, structure: Collection[int] | None = None) -> Self:
        """A table of too few people is left as it is, and marked as such.

        Not so one of several related tables, which has cells that hold their `structure`. It is
        protected however little is left, except for those cells.
        """
        require_count("min_count", min_count, 1)
        if (min_count := int(min_count)) == 1:
            return cls()
        schema, target, last = source.schema, source.target, len(source.schema.widths)
        numeric = {last: target} if target is not None and target.kind == "number" else {}
        real = dict(enumerate(schema.columns)) | numeric
        census, meant, by_row = _census(source, real, min_count, structure is None)
        size = max(source.n_rows, census.everyone.mass[0])
        too_few = census.people < min_count or size < FEWEST_TIMES * min_count
        if too_few and structure is None:
            return cls(protection=Protection(min_count, too_few=True))
        spared = list(structure or ()) if too_few else []
        columns, codes, counts = dict(real), {}, []
        for j, tally in census.levels.items():
            if not (j in spared or (common := _is_common(real[j], tally, min_count)).all()):
                columns[j] = _pooled_column(real[j], common, tally.mass)
                codes[j] = np.where(common, np.cumsum(common) - 1, common.sum()).astype(np.float64)
                mass = np.append(tally.mass[common], tally.mass[~common].sum())
                counts.append(LevelCounts(j, mass, np.append(tally.people[common], 0)))
        ends = {
            j: safe_ends(real[j], extremes, min_count)
            for j, extremes in census.numbers.items()
            if extremes.people
        }
        for j, found in meant.items():
            columns[j] = with_protected_meanings(columns[j], ends.get(j, _NONE), found)
        coded = {j: found.common("code") for j, found in meant.items() if "code" in found.levels}
        # A target is what the user asked about, so it stays even if few people give it any spread.
        exempt = [j for j in numeric if j in ends and not ends[j][0] < ends[j][1]]
        exempt += [j for j in spared if j in ends]
        ends = {j: pair for j, pair in ends.items() if j not in exempt}
        lost = [j for j in codes if not codes[j].any()] + [j for j in ends if ends[j] is _NONE]
        _tell([real[j].name for j in sorted(lost)], min_count)
        changed = {position: columns[j] for j, position in enumerate(schema.positions)}
        inputs = tuple(changed.get(at, column) for at, column in enumerate(schema.inputs))
        pooled = dataclasses.replace(schema, inputs=inputs)
        by_group = bool(len(census.everyone.codes))
        return cls(
            pooled,
            columns[last] if numeric else target,
            np.append(pooled.widths, [0] * len(numeric)).astype(np.int64),
            codes,
            ends,
            {j: census.numbers[j].fences for j in ends},
            {j: common for j, common in coded.items() if not common.all()},
            Mask(
                min_count,
                by_group,
                days_of(columns),
                exempt,
                last if numeric else None,
                calendars_of(columns),
            ),
            Protection(min_count, tuple(counts), masked=True, too_few=by_row),
        )

    @property
    def parts(self) -> tuple[Part, ...]:
        return () if self.protection is None else (self.protection,)

    def pooled(self, block: Block) -> Block:
        """With its numbers still exact, as links need them."""
        emptied = [j for j, (low, _) in self.ends.items() if np.isnan(low)]
        if not (self.codes or self.tags or emptied):
            return block
        cells = block.cells.copy()
        for j in emptied:
            cells[abs(cells[:, j]) <= _LARGEST, j] = np.nan
        for j, common in self.tags.items():
            cells[:, j] = retagged(common, cells[:, j])
        for j, codes in self.codes.items():
            cells[:, j] = np.append(codes, np.nan)[np.nan_to_num(cells[:, j], nan=-1).astype(int)]
        return block._replace(cells=cells)

    def clipped(self, limits: dict[int, tuple[float, float]], block: Block) -> Block:
        cells = self.pooled(block).cells
        ends = np.tile([-np.inf, np.inf], (cells.shape[1], 1))
        for j, pair in limits.items():
            ends[j] = pair
        clipped = np.where(abs(cells) <= _LARGEST, np.clip(cells, *ends.T), cells)
        for j in self.mask.exempt:
            clipped[:, j] = self.mask.coarse(cells[:, j])
        return block._replace(cells=clipped)

    def masked(self, rows: Block) -> Block:
        """Of a sample that is already pooled."""
        return self.mask(rows, self.widths)

    def source(self, source: Source) -> Source:
        """Its samples are masked, and its passes clipped."""
        return source if self.schema is None else _Protected(source, self)

    def for_sums(self, source: Source) -> Source:
        """For a learner that keeps only sums, from which no more than outliers must be kept."""
        if self.schema is None:
            return source
        fenced = Mapped(source, functools.partial(self.clipped, self.fences))
        fenced.schema = self.schema
        return fenced


def _tell(names: list[str], min_count: int) -> None:
    if names:
        warn(
            f"No value of {show_all(names)} is held by {min_count} people, so the model keeps "
            f"none of them. If the rows are not personal, fit with {setting('min_count', 1)}."
        )


def _on_masked(protector: Protector, function: Callable[[Block], Any], rows: Block) -> Any:
    return function(protector.masked(protector.pooled(rows)))


class _Protected(Mapped):
    def __init__(self, source: Source, protector: Protector) -> None:
        super().__init__(source, functools.partial(protector.clipped, protector.ends))
        assert protector.schema is not None
        self.schema, self.target, self.protector = protector.schema, protector.target, protector

    def on_sample(self, function: Callable[[Block], Any], pick: Callable[[Block], Block]) -> Any:
        return self.source.on_sample(functools.partial(_on_masked, self.protector, function), pick)


@dataclass(frozen=True, eq=False)
class _WithCensus:
    summary: Any
    census: Census

    def __add__(self, other: Self) -> Self:
        return type(self)(self.summary + other.summary, self.census + other.census)


def _with_census(count: Any, summarize: Callable[[Block], Any], block: Block) -> _WithCensus:
    return _WithCensus(summarize(block), count(block))


class Counted(Mapped):
    """The rows as they are, for a classical model. The census rides along with its first pass."""

    def __init__(self, source: Source, min_count: int) -> None:
        super().__init__(source, None)
        widths = {j: len(c.levels) for j, c in enumerate(source.schema.columns) if c.levels}
        self._count, self.min_count = functools.partial(Census.of, widths, min_count), min_count
        self._census: Census | None = None

    def reduce(self, summarize: Callable[[Block], Any]) -> Any:
        if self._census is not None:
            return self.source.reduce(summarize)
        both = self.source.reduce(functools.partial(_with_census, self._count, summarize))
        self._census = both.census
        return both.summary

    @property
    def protection(self) -> Protection:
        levels = (self._census or self.source.reduce(self._count)).levels
        counts = (LevelCounts(j, tally.mass, tally.people) for j, tally in levels.items())
        return Protection(self.min_count, tuple(counts))


def counted(source: Source, min_count: int) -> Source:
    """An array's levels are bare codes, which are not worth a count."""
    require_count("min_count", min_count, 1)
    has_levels = source.schema.named and any(column.levels for column in source.schema.columns)
    return Counted(source, int(min_count)) if has_levels and min_count > 1 else source


def counts_of(source: Source) -> tuple[Protection, ...]:
    return (source.protection,) if isinstance(source, Counted) else ()
