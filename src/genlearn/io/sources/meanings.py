"""Finding what a source's numeric columns mean, and its rows as encoded by those meanings."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.kernels.compiling import read_only
from genlearn.core.kernels.extents import measure
from genlearn.core.messages import show, warn
from genlearn.core.options import setting
from genlearn.io.options import ReadOptions
from genlearn.io.sources.base import Block, Mapped, Pick, Source, pick_evenly
from genlearn.table.meanings.base import MEANINGS, Meaning, Profile
from genlearn.table.meanings.codes import Codes, tags_of
from genlearn.table.meanings.flag import Flag
from genlearn.table.schema import Column, Reading, Schema, find_column

_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED = 5000, 2_000_000, 500
# So many distinct values at each end of a column show its tail, and whether it has only two.
_OUTERMOST = 30
_MOST_NAMED = 4
_NAMING_ROWS, _FEWEST_NAMED = 20_000, 5


@dataclass(frozen=True, eq=False)
class _Glance:
    """Some sampled rows, and the least value, greatest value and missing cells of all rows."""

    samples: list[Floats]
    extents: Floats

    def __add__(self, other: Self) -> Self:
        (low, high, missing), (lower, higher, more) = self.extents, other.extents
        extents = np.array([np.minimum(low, lower), np.maximum(high, higher), missing + more])
        return type(self)(self.samples + other.samples, extents)


def _glance(pick: Pick, block: Block) -> _Glance:
    measure(read_only(block.cells), extents := np.empty((3, block.cells.shape[1])))
    return _Glance([pick(block).cells], extents)


def _ends(values: Floats) -> Floats:
    distinct = np.unique(values[np.isfinite(values)])
    return np.union1d(distinct[:_OUTERMOST], distinct[-_OUTERMOST:])


@dataclass(frozen=True, eq=False)
class _Outermost:
    by_cell: dict[int, Floats]

    def __add__(self, other: Self) -> Self:
        pairs = self.by_cell.items()
        return type(self)({j: _ends(np.append(ends, other.by_cell[j])) for j, ends in pairs})


def _outermost(cells: Sequence[int], block: Block) -> _Outermost:
    return _Outermost({j: _ends(block.cells[:, j]) for j in cells})


def _profile(sample: Floats, ends: Floats, has_missing: bool, kind: str | None) -> Profile:
    values = np.append(sample, [end for end in np.unique(ends) if not (sample == end).any()])
    return Profile(np.sort(values[np.isfinite(values)]), has_missing, kind)


def understood(column: Column, profile: Profile, kinds: Sequence[type[Meaning]]) -> Column:
    """The column with each of those meanings that its cells show."""
    for kind in kinds:
        if len(profile.values) and (meaning := kind.of_cells(column, profile)):
            column = meaning.typed(
                dataclasses.replace(column, meanings=(*column.meanings, meaning))
            )
            values = meaning.encode(profile.values, column.name)
            profile = profile._replace(values=np.sort(values[~np.isnan(values)]))
    return column


def _changed_columns(
    source: Source,
    columns: Sequence[Column],
    kinds: Sequence[type[Meaning]],
    stated: Mapping[str, str],
) -> dict[int, Column]:
    """By cell. A sample suggests a meaning, and a second pass over all rows must bear it out."""
    size = np.clip(_SAMPLED_CELLS // len(columns), _FEWEST_SAMPLED, _SAMPLED_ROWS)
    pick = Pick(np.full(source.n_classes + 1, size / source.n_rows), 0)
    glance = source.reduce(functools.partial(_glance, pick))
    sample = np.concatenate(glance.samples).T

    def changed(ends: Mapping[int, Floats]) -> dict[int, Column]:
        found = {}
        for j, values in ends.items():
            kind = stated.get(columns[j].name)
            profile = _profile(sample[j], values, bool(glance.extents[2, j]), kind)
            found[j] = understood(columns[j], profile, kinds)
        return {j: column for j, column in found.items() if column is not columns[j]}

    numbers = [j for j, column in enumerate(columns) if column.kind == "number"]
    found = changed({j: glance.extents[:2, j] for j in numbers})
    if found and source.n_rows > size:
        return changed(source.reduce(functools.partial(_outermost, list(found))).by_cell)
    return found


def _with_columns(schema: Schema, changed: Mapping[int, Column]) -> Schema:
    places = {schema.positions[j]: column for j, column in changed.items()}
    inputs = tuple(places.get(place, column) for place, column in enumerate(schema.inputs))
    return dataclasses.replace(schema, inputs=inputs)


def _recoded(recoders: Mapping[int, Callable[[Floats], Floats]], block: Block) -> Block:
    cells = block.cells.copy()
    for j, recode in recoders.items():
        cells[:, j] = recode(cells[:, j])
    return block._replace(cells=cells)


def _without_rare_codes(source: Source, columns: Mapping[int, Column]) -> Iterator[Column]:
    """For a message, which names only the codes that several people of a sample hold."""
    coded = {j: c for j, c in columns.items() if any(isinstance(m, Codes) for m in c.meanings)}
    yield from (column for j, column in columns.items() if j not in coded)
    if not coded:
        return
    rows = source.sample(pick_evenly(source, _NAMING_ROWS, 0))
    people = np.asarray(rows.rows if rows.owners is None else rows.owners)
    for j, column in coded.items():
        codes = next(meaning for meaning in column.meanings if isinstance(meaning, Codes))
        tags = tags_of(codes.encode(rows.cells[:, j], column.name))
        counts = [len(np.unique(people[tags == at + 1])) for at in range(len(codes.codes))]
        named = codes.keeping(np.array(counts) >= _FEWEST_NAMED)
        meanings = tuple(named if meaning is codes else meaning for meaning in column.meanings)
        yield dataclasses.replace(column, meanings=meanings)


def _tell(columns: Iterable[Column]) -> None:
    noted = [(c.name, meaning.note()) for c in columns for meaning in c.meanings if meaning.note()]
    if noted:
        listed = "; ".join(f"in column {show(name)}, {note}" for name, note in noted[:_MOST_NAMED])
        more = f"; and likewise in {len(noted) - _MOST_NAMED:,} more" * (len(noted) > _MOST_NAMED)
        warn(
            f"The model takes, {listed}{more}. If these are true values, say so with "
            f"{setting('kinds', {noted[0][0]: 'number'})}."
        )


def _is_target(key: Any, y: Any) -> bool:
    return isinstance(key, str) and key == (y if isinstance(y, str) else getattr(y, "name", None))


def stating(reading: Reading, kinds: Any, y: Any = None) -> Reading:
    """`reading` under the option `kinds`, which may also name the target `y`."""
    if kinds is None or reading.like is not None:
        return reading
    ReadOptions(kinds=kinds)
    inputs = {key: kind for key, kind in kinds.items() if not _is_target(key, y)}
    return dataclasses.replace(reading, kinds={**reading.kinds, **inputs})


def _stated(source: Source, kinds: Any) -> dict[str, str]:
    """By name: the kinds of a file's options, and those of the option `kinds`."""
    names = [column.name for column in source.schema.inputs]
    target = source.target and source.target.name
    given = (kinds or {}).items()
    by_name = {key if key == target else names[find_column(key, names)]: k for key, k in given}
    return {**source.kinds, **by_name}


def with_meanings(
    source: Source, kinds: Any = None, like: Schema | None = None, *, quoting: bool = False
) -> Source:
    """The source as the automatic models see it. A numeric target is its blocks' last cell.

    Rows that are read `like` earlier ones already have their meanings. Only with `quoting` does the
    warning name a code that few people hold.
    """
    if like is not None:
        return source
    stated = _stated(source, kinds)
    schema, target = source.schema, source.target
    numeric = [target] if target is not None and target.kind == "number" else []
    columns = [*schema.columns, *numeric]
    changed = _changed_columns(source, columns, MEANINGS, stated)
    if numeric and (found := changed.pop(len(schema.columns), None)) and found.dtype == "float64":
        target = changed[len(schema.columns)] = found
    for column in (changed.get(j, column) for j, column in enumerate(columns)):
        if stated.get(column.name) == "date" and column.dtype not in ("date", "datetime"):
            raise ValueError(
                f"kinds: column {show(column.name)} holds no dates. Write them as 2024-12-31 or "
                "20241231, or give the column another kind."
            )
    if not changed:
        return source
    _tell(changed.values() if quoting else _without_rare_codes(source, changed))
    recoders = {j: column.encoded for j, column in changed.items() if column.recodes}
    mapped = Mapped(source, functools.partial(_recoded, recoders) if recoders else None)
    inputs = {j: column for j, column in changed.items() if j < len(schema.columns)}
    mapped.schema, mapped.target = _with_columns(schema, inputs), target
    return mapped


def _is_second(second: float, cells: Floats) -> Floats:
    return np.where(np.isnan(cells), np.nan, cells == second)


def with_flags_as_categories(source: Source, kinds: Any) -> Source:
    """For a mixture, whose normal components would each shrink onto one of a flag's values."""
    columns, changed, recoders = source.schema.columns, {}, {}
    for j, column in _changed_columns(source, columns, [Flag], _stated(source, kinds)).items():
        flag = column.meanings[-1]
        if isinstance(flag, Flag) and not columns[j].meanings:
            changed[j] = Column(column.name, "category", column.dtype, flag.levels)
            recoders[j] = functools.partial(_is_second, flag.levels[1])
    if not changed:
        return source
    mapped = Mapped(source, functools.partial(_recoded, recoders))
    mapped.schema = _with_columns(source.schema, changed)
    return mapped
