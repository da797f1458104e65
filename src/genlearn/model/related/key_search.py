"""Finding keys by their names, by uniqueness, and by inclusion dependencies."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from genlearn.core.messages import show
from genlearn.core.options import is_auto
from genlearn.model.related.frames import (
    EMPTY,
    Frames,
    comparable,
    parent_rows,
    repeated_rows,
    require_unique,
)
from genlearn.table.group_names import KeyName, is_time, key_name
from genlearn.table.keys import ForeignKey, Keys, Names, UniqueKey, parse_keys
from genlearn.table.screening import is_key

_NUMBERED = re.compile(r"(?i)(.*[\W_])?(id|key|code|no|nr|num|number|ref|uuid|sku)|.*[a-z]id")
_BARE = re.compile(r"id|key|code|no|nr|num|number|uuid|pk|index")
_COUNTER = re.compile(r"(?i).*(line|seq|position|rank|version|(\b|_)(no|nr|num|number)\b).*")
# Roles that a row of the same table plays, and those that a person does.
_SUPERIOR = re.compile(
    r"(manager|mgr|parent|supervisor|boss|reportsto|refer|mentor|(in)?reply|previous|prev).*"
)
_PERSON_ROLE = re.compile(
    r"(manager|head|sender|recipient|receiver|author|owner|buyer|seller|assignee|follower|followee"
    r"|friend|from|to|supportrep|salesrep)(id)?|.*edby(id)?"
)
# The least share of rows with a parent, where names match and where only values do.
_NAMED_SHARE, _UNNAMED_SHARE = 0.5, 0.98
# A column that is named as its table's key is meant as one, even with so many distinct values.
_NEARLY_UNIQUE = 0.9
_LOG_CHANCE = math.log(1e-6)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def singular(table: str) -> str:
    for plural, ending in (("people", "person"), ("ies", "y"), ("sses", "ss"), ("ches", "ch")):
        if table.casefold().endswith(plural):
            return table[: -len(plural)] + ending
    return re.sub(r"(?i)(?<=us)es$|(?<![su])s$", "", table)


def _stem(table: str) -> str:
    return _plain(re.sub(r"(?i)^(dim|fact|tbl)_", "", singular(table)))


def _is_numbered(name: str) -> bool:
    return is_key(name) or _NUMBERED.fullmatch(name) is not None


def _names_table(table: str, column: str) -> bool:
    """Whether a column is named as that table's own key."""
    return _BARE.fullmatch(_plain(column).removeprefix(_stem(table)) or "id") is not None


def _may_be_key(series: pl.Series) -> bool:
    if series.dtype.is_float():
        return bool((series.drop_nans().drop_nulls() % 1 == 0).all())
    dtype = series.dtype
    return dtype.is_integer() or dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date, pl.Decimal)


def _candidates(name: str, frame: pl.DataFrame) -> list[str]:
    """The columns that may be its key, the likeliest first."""
    found = []
    for at, series in enumerate(frame):
        named = _names_table(name, series.name)
        if (named or not at or _is_numbered(series.name)) and _may_be_key(series):
            distinct = comparable(series).drop_nulls().n_unique()
            if distinct >= len(frame) * (_NEARLY_UNIQUE if named else 1):
                found.append((not named, at, series.name))
    return [column for *_, column in sorted(found)]


def _name_matches(column: str, parent: str, key: str) -> bool:
    column, stem, plain = _plain(column), _stem(parent), _plain(key)
    if _BARE.fullmatch(plain):
        return column == stem or column.endswith((stem + plain, _plain(parent) + plain))
    return column in (stem, plain) or (_is_numbered(key) and column.endswith(plain))


def _beyond_chance(child: pl.Series, parent: pl.Series) -> bool:
    """Whether its values would hardly all be among the parent's keys, if they were unrelated."""
    values = child.drop_nulls().unique()
    if not parent.dtype.is_numeric() or not child.dtype.is_numeric():
        return len(values) > 2 and not child.dtype.is_numeric() and child.dtype != pl.Date
    low, high = values.cast(pl.Float64).sort()[[0, -1]]
    density = parent.is_between(low, high).sum() / (high - low + 1)
    return bool(0 < density < 0.5 and len(values) * math.log(density) < _LOG_CHANCE)


def _merit(frames: Frames, key: ForeignKey) -> tuple[Any, ...] | None:
    """How likely a key of one column is, for comparing parents; None if it is none."""
    (column,), (target,) = key.columns, key.parent_columns
    child, parent, is_self = frames[key.table], frames[key.parent], key.table == key.parent
    owns, named = _names_table(key.parent, target), _name_matches(column, key.parent, target)
    if (is_self and column == target) or (_BARE.fullmatch(_plain(column)) and not named):
        return None
    is_person = key_name(singular(key.parent)) >= KeyName.PERSON
    role = _SUPERIOR if is_self else _PERSON_ROLE if is_person else None
    has_role = owns and role is not None and role.fullmatch(_plain(column)) is not None
    if not (named or has_role or _is_numbered(column) or not child[column].dtype.is_numeric()):
        return None
    if _names_table(key.table, column) and not repeated_rows(child, key.columns) and not owns:
        return None
    rows = parent_rows(frames, key)
    if not len(rows := rows[rows != EMPTY]):
        return None
    share = float((rows >= 0).mean())
    sure = named and (owns or _is_numbered(target))
    if share < (_NAMED_SHARE if sure else _UNNAMED_SHARE):
        return None
    if not (sure or has_role or _beyond_chance(child[column], parent[target])):
        return None
    return named, owns, round(share, 2), has_role and is_self, len(parent)


def _single_keys(frames: Frames, candidates: dict[str, list[str]]) -> list[ForeignKey]:
    found: dict[ForeignKey, tuple[Any, ...]] = {}
    for table, frame in frames.items():
        for column in (series.name for series in frame if _may_be_key(series)):
            keys = (
                ForeignKey(table, (column,), parent, (target,))
                for parent, targets in candidates.items()
                for target in targets
            )
            merits = {key: merit for key in keys if (merit := _merit(frames, key))}
            if merits:
                best = max(merits, key=merits.__getitem__)
                found[best] = merits[best]
    # Of two tables that go one to one, only one is the parent.
    for key in reversed(list(found)):
        back = ForeignKey(key.parent, key.parent_columns, key.table, key.columns)
        if back in found and key in found:
            del found[key if found[key] <= found[back] else back]
    return list(found)


def _pairs(frames: Frames, table: str, foreign: list[ForeignKey]) -> Iterator[Names]:
    """The columns that may together be the key of a table without one of a single column."""
    frame = frames[table]
    referring = [name for key in foreign if key.table == table for name in key.columns]
    referring = [name for name in frame.columns if name in referring]
    counters = [
        series.name
        for series in frame
        if series.name not in referring and (_may_be_key(series) or series.dtype == pl.Datetime)
        if is_time(series.name) or _COUNTER.fullmatch(series.name)
    ]
    yield from itertools.product(referring, counters)
    yield from itertools.combinations(referring, 2)
    others = [set(other.columns) for name, other in frames.items() if name != table]
    for size in (2, 3):
        for columns in itertools.combinations(frame.columns[:4], size):
            numbered = _is_numbered(columns[-1]) or columns[-1] in counters
            shared = size > 2 or any(set(columns) <= names for names in others)
            if numbered and shared and all(_may_be_key(frame[name]) for name in columns):
                yield columns


def _primary_key(
    frames: Frames, table: str, candidates: list[str], foreign: list[ForeignKey]
) -> UniqueKey | None:
    frame, targets = frames[table], [key.parent_columns for key in foreign if key.parent == table]
    singles = [(name,) for name in candidates if (name,) in targets or _is_numbered(name)]
    for columns in itertools.chain(singles, _pairs(frames, table, foreign)):
        whole = not any(frame[name].has_nulls() for name in columns)
        if whole and not repeated_rows(frame, columns):
            return UniqueKey(table, columns, True)
    return None


def _composite_keys(
    frames: Frames, primary: list[UniqueKey], foreign: list[ForeignKey]
) -> Iterator[ForeignKey]:
    for target, (table, frame) in itertools.product(primary, frames.items()):
        referring = {name for key in foreign if key.table == target.table for name in key.columns}
        # That one table's pairs are all among another's is seldom meant as a key.
        if len(target.columns) < 2 or set(target.columns) <= referring or table == target.table:
            continue
        if set(target.columns) <= set(frame.columns):
            key = ForeignKey(table, target.columns, target.table, target.columns)
            rows = parent_rows(frames, key)
            is_first = [*frames].index(target.table) < [*frames].index(table)
            mutual = len(frame) >= len(frames[target.table]) and not repeated_rows(
                frame, key.columns
            )
            included = (rows >= 0).sum() >= max(_UNNAMED_SHARE * (rows != EMPTY).sum(), 1)
            if included and (is_first or not mutual):
                yield key


def keys_of(frames: Frames, option: Any = "auto") -> Keys:
    """The keys under the option `keys`. Primary keys are sought wherever a list states none."""
    if isinstance(option, Keys):
        for key in option.every:
            parse_keys([str(key)], {name: frame.columns for name, frame in frames.items()})
        return option.completed()
    texts = [] if is_auto(option) else [option] if isinstance(option, str) else option
    if not isinstance(texts, list | tuple):
        raise ValueError(
            'keys must be "auto" or a list such as ["orders.customer_id -> customers.id"], not '
            f"{show(option)}."
        )
    stated = parse_keys(texts, {name: frame.columns for name, frame in frames.items()})
    candidates = {name: _candidates(name, frame) for name, frame in frames.items() if len(frame)}
    foreign = _single_keys(frames, candidates) if is_auto(option) else list(stated.foreign)
    keyed = {key.table for key in stated.unique if key.primary}
    found = (_primary_key(frames, *pair, foreign) for pair in candidates.items())
    primary = [key for key in found if key and key.table not in keyed]
    if is_auto(option):
        foreign += _composite_keys(frames, primary, foreign)
    return dataclasses.replace(
        stated, unique=(*stated.unique, *primary), foreign=tuple(foreign)
    ).completed()


def checked_keys(frames: Frames, option: Any) -> Keys:
    keys = keys_of(frames, option)
    for key in keys.unique:
        require_unique(frames, key)
    return keys
