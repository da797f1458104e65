"""Finding the group and the time of a table's rows, from names and functional dependencies."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show, show_all, warn
from genlearn.core.options import is_auto, option_name, setting
from genlearn.table.agreement import Agreement, Partition
from genlearn.table.frames import Table, is_label
from genlearn.table.group_names import KeyName, is_time, is_trait, key_name, mentions_time
from genlearn.table.grouping import Grouping
from genlearn.table.marks import (
    FEWEST_GROUPS,
    LARGEST_SIZE,
    LEAST_REPEATS,
    has_copies,
    marks_from,
    marks_in_runs,
)
from genlearn.table.raw import TIME_UNITS, Labels, Numbers, Raw, as_labels, has_huge
from genlearn.table.schema import find_column
from genlearn.table.screening import SCREENED_ROWS, is_identifier, is_key, written_meaning

# Of a wide table fewer rows are looked at, and of a very wide one only some columns are tried.
_MOST_CELLS, _FEWEST_ROWS, _MOST_TRIED = 4_000_000, 2000, 30
_LINKED_ROWS, _SEEDS = 30_000, 3
# Fits hold out a fifth of the groups.
_FEWEST_HELD_OUT = 5
_LONG, _MANY_GROUPS = 300, 100
# The log of the odds against chance at which a pattern counts as evidence.
_EVIDENCE = 15


def _as_meant(table: Table, j: int) -> Raw:
    """Dates and numbers that a frame holds as text, as the model will read them. A key stays."""
    raw, name = table.column(j), table.name(j)
    if isinstance(raw, Numbers) or key_name(name) > KeyName.SILENT:
        return raw
    meaning = written_meaning(table, j, None)
    return meaning.read(raw, name) if meaning else raw


def _values(raw: Raw, rows: slice | Ints) -> Floats:
    """Numbers as they are, and levels as their codes."""
    first = rows if isinstance(rows, slice) else slice(rows[-1] + 1)
    kept = slice(None) if isinstance(rows, slice) else rows
    if isinstance(raw, Numbers):
        values = raw.floats(first)[kept]
        if raw.dtype in TIME_UNITS or not has_huge(values[np.isfinite(values)]):
            return np.where(np.isinf(values), np.nan, values)
    return as_labels(raw).numbered(rows)


# Levels of so many rows, and dates this close together, repeat in any sample.
_ROWS_A_LEVEL, _DAYS_A_DATE = 8, 10


class _Search:
    """The first rows of the columns `places`, which are then known by their place among those."""

    def __init__(self, table: Table, rows: Ints | None, places: list[int]) -> None:
        self.table, self.names = table, [table.name(j) for j in places]
        most = int(np.clip(_MOST_CELLS // len(places), _FEWEST_ROWS, SCREENED_ROWS))
        self.first: slice | Ints = slice(most) if rows is None else rows[:most]
        self.raws = [_as_meant(table, j) for j in places]
        self.rows = Agreement(np.array([_values(raw, self.first) for raw in self.raws]))

    def named(self, columns: Any) -> tuple[str, ...]:
        return tuple(self.names[j] for j in columns)

    def is_date(self, j: int) -> bool:
        return isinstance(self.raws[j], Numbers) and self.raws[j].dtype in ("date", "datetime")

    def is_whole(self, j: int) -> bool:
        raw, values = self.raws[j], self.rows.values[j, :_FEWEST_ROWS]
        return (
            isinstance(raw, Numbers) and raw.dtype not in TIME_UNITS and not (values % 1 > 0).any()
        )

    def by_key(self, j: int) -> Partition:
        missing = np.isnan(self.rows.values[j])
        return Partition(np.where(missing, np.arange(self.rows.n), self.rows.hashes([j])))

    def is_identifier(self, j: int) -> bool:
        """Whether a model would leave the column out in any case."""
        raw, values = self.raws[j], self.rows.values[j]
        if not (raw.dtype in ("text", "object") or (is_key(self.names[j]) and "int" in raw.dtype)):
            return False
        found = np.unique(values := values[~np.isnan(values)]).tolist()
        levels = [raw.levels[int(code)] for code in found] if isinstance(raw, Labels) else found
        return is_identifier(self.names[j], levels, len(values))

    def has_schedule(self, groups: Partition) -> bool:
        """Whether a group has one row at a time beyond chance, or each run starts its time anew."""
        steps = groups.steps
        timely = [self.is_date(j) or mentions_time(name) for j, name in enumerate(self.names)]
        chance, agreement = self.rows.chance[timely], self.rows.between(*steps)[timely]
        if ((agreement < chance / 10) & (chance * len(steps[0]) > _EVIDENCE)).any():
            return True
        falls, within = np.diff(self.rows.values[timely]) < 0, np.diff(groups.codes) == 0
        anew = falls[:, ~within].sum(axis=1) > max(_EVIDENCE, len(groups) / 10)
        return groups.in_runs and bool((anew & ~falls[:, within].any(axis=1)).any())

    def judged(self, j: int, hint: KeyName) -> tuple[str, Partition] | None:
        """The kind of key that a column is, if it is one, and its groups."""
        groups, rows = self.by_key(j), self.rows
        count, n_steps = len(groups) - np.isnan(rows.values[j]).sum(), len(groups.steps[0])
        if hint == KeyName.NUMBERED_PERSON:
            # A long table in order of time may come to a person's second row only much later.
            later = self.table.n_rows >= SCREENED_ROWS and self.names[j].lower() != "id"
            repeated = later or n_steps >= max(3, 0.02 * rows.n)
            return ("key", groups) if repeated and count >= _FEWEST_HELD_OUT else None
        if groups.repeats < LEAST_REPEATS or count < (
            8 if hint == KeyName.PERSON else FEWEST_GROUPS
        ):
            return None
        telling = -n_steps * np.log(np.maximum(rows.chance, 1 / rows.n)) > _EVIDENCE
        fixed = [k for k in np.flatnonzero(rows.constant(groups) & telling).tolist() if k != j]
        scheduled, small = self.has_schedule(groups), groups.typical_size <= LARGEST_SIZE
        if hint == KeyName.PERSON:
            if fixed or scheduled or groups.in_runs:
                return "key", groups
            found = small and isinstance(self.raws[j], Labels)
        elif hint == KeyName.NUMBERED:
            if small and fixed and (scheduled or groups.in_runs):
                return "key", groups
            found = small or (groups.in_runs and bool(scheduled or fixed))
        else:
            # Two spellings of one thing fix each other, and a band or a total may follow a number.
            fixed = [k for k in fixed if not rows.is_alias(k, groups)]
            if small and fixed and scheduled and count >= _MANY_GROUPS:
                return "key", groups
            signs = (
                min(len(fixed), 2) + scheduled + (groups.in_runs and self.raws[j].dtype == "text")
            )
            found = (small and signs >= 2) or (scheduled and groups.in_runs)
        return ("key" if self.is_identifier(j) else "doubtful", groups) if found else None

    def key(self, hints: tuple[KeyName, ...]) -> Grouping | None:
        """Of the keys with the most telling name, that with the most groups."""
        for hint in hints if self.table.names else ():
            tried = [
                j
                for j, found in enumerate(self.hints)
                if found == hint
                and (isinstance(self.raws[j], Labels) or self.is_whole(j))
                and (hint > KeyName.NUMBERED or self.rows.chance[j] < 2 / FEWEST_GROUPS)
            ]
            keys = {j: found for j in tried[:_MOST_TRIED] if (found := self.judged(j, hint))}
            if keys:
                j = max(keys, key=lambda j: (keys[j][0] == "key", len(keys[j][1])))
                return Grouping(keys[j][0], (self.names[j],))
        return None

    @cached_property
    def hints(self) -> list[KeyName]:
        return [key_name(name) for name in self.names]

    @cached_property
    def inputs(self) -> list[int]:
        return [j for j in range(len(self.names)) if not self.is_identifier(j)]

    def repeats_by_chance(self, j: int) -> bool:
        """Whether it fixes all inputs, and repeats in any sample, as a town or a day does."""
        raw, values = self.raws[j], self.rows.values[j]
        distinct = np.unique(values)
        if isinstance(raw, Labels):
            common = len(distinct) <= len(values) / _ROWS_A_LEVEL
        elif raw.dtype in ("date", "datetime"):
            days = np.unique(raw.floats()[self.first]) / (1 if raw.dtype == "date" else 86400)
            common = (
                not (np.diff(days) % 1).any() and len(days) >= float(np.ptp(days)) / _DAYS_A_DATE
            )
        else:
            return False
        return common and len(distinct) == len(np.unique(self.rows.hashes(self.inputs)))

    def copies(self, target: Raw | None) -> Grouping | None:
        rows, columns = self.rows, self.inputs
        if not columns or any(map(self.repeats_by_chance, columns)):
            return None
        if target is not None:
            rows = Agreement(np.vstack([rows.values, _values(target, self.first)]))
            columns = [*columns, len(self.names)]
        return Grouping("copies", self.named(self.inputs)) if has_copies(rows, columns) else None

    def counter(self) -> tuple[int, int] | None:
        """A trait that may rise with a clock, as age does with the year, and that clock."""
        whole = [j for j in self.inputs if self.is_whole(j)]
        clocks = [j for j in whole if is_time(self.names[j])]
        traits = [j for j in whole if is_trait(self.names[j])]
        values = self.rows.values[:, :_LINKED_ROWS]

        def slope(pair: tuple[int, int]) -> float:
            trait, clock = values[list(pair)][:, ~np.isnan(values[list(pair)]).any(axis=0)]
            varied = len(np.unique(clock)) > 1
            return float(np.mean(trait * (clock - clock.mean())) / clock.var()) if varied else 0.0

        pairs = [(trait, clock) for trait in traits for clock in clocks]
        return next((pair for pair in pairs[:_MOST_TRIED] if 0.5 < slope(pair) < 1.5), None)

    def marks(self) -> Grouping | None:
        """A recipe or a place also repeats, but in new rows too.

        So marks count only if they are a person's by their names, or if their rows come in runs.
        """
        n, d = min(self.rows.n, _LINKED_ROWS), len(self.names)
        persistent = self.rows.kappa(np.arange(n - 1), np.arange(1, n)) > 0.3
        likely = [j for j in self.inputs if persistent[j] or is_trait(self.names[j])]
        if not likely:
            return None
        values, counter = self.rows.values[:, :n], self.counter()
        if counter:
            values = np.vstack([values, values[counter[0]] - values[counter[1]]])
        rows = Agreement(values)
        seeds = [d] * bool(counter) + sorted(likely, key=lambda j: rows.chance[j])[:_SEEDS]
        for seed in seeds:
            others = [j for j in self.inputs if seed < d or j not in (counter or ())]
            if not (marks := marks_from(rows, seed, others)):
                continue
            moving = list(counter) if counter and seed == d else []
            names = self.named(sorted(moving[0] if j == d else j for j in marks))
            if any(map(is_trait, names)) or Partition(rows.hashes(marks)).in_runs:
                return Grouping("marks", names, counter=self.named(moving))
        names = self.named(marks_in_runs(rows, self.inputs))
        return Grouping("marks", names) if any(map(is_trait, names)) else None

    def time(self, groups: Partition, others: list[int]) -> str | None:
        """A date or a column named as a time, before one that only rises within each group."""
        earlier, later = groups.steps
        if not len(later):
            timely = (
                j for j in others if is_time(self.names[j]) and isinstance(self.raws[j], Numbers)
            )
            return next((self.names[j] for j in timely), None)
        best, found = (0, 0.0), None
        for j in others:
            if not isinstance(self.raws[j], Numbers):
                continue
            changes = self.rows.values[j, later] - self.rows.values[j, earlier]
            changes = changes[~np.isnan(changes)]
            if len(changes) < len(later) / 2 or not changes.any():
                continue
            rising, falling = np.mean(changes > 0), np.mean(changes < 0)
            ordered = min(rising, falling) < 0.01 and len(changes) > _EVIDENCE
            if self.is_date(j) or is_time(self.names[j]):
                rank = 3 + ordered
                # A response time is named as one, but is neither in order nor on a schedule.
                rank *= bool(self.is_date(j) or ordered or self.is_whole(j))
            elif mentions_time(self.names[j]):
                rank = 2 * (ordered or self.rows.chance[j] / 10 > 1 - rising - falling)
            else:
                rank = int(ordered and rising > 0.99 and not is_key(self.names[j]))
            if rank and (score := (rank, float(rising + falling))) > best:
                best, found = score, self.names[j]
        return found

    def described(self, grouping: Grouping, time: Any) -> tuple[Grouping, Partition]:
        """With what its groups show of the other columns."""
        if grouping.key:
            groups = self.by_key(self.names.index(grouping.key))
        else:
            codes = grouping.codes(self.table)
            assert codes is not None
            groups = Partition(codes[self.first])
        is_constant = self.rows.constant(groups)
        others = [j for j, name in enumerate(self.names) if name != grouping.key]
        constant = [j for j in others if is_constant[j]]
        aliases = [j for j in constant if grouping.key and self.rows.is_alias(j, groups)]
        if is_auto(time):
            varying = [j for j in others if not is_constant[j]]
            time = self.time(groups, varying) if grouping.key else None
        facts: dict[str, Any] = {"constant": self.named(constant), "aliases": self.named(aliases)}
        long = groups.typical_size > _LONG
        return dataclasses.replace(grouping, time=time, long=long, **facts), groups


def _named(table: Table, option: str, value: Any, skip: tuple[int, ...]) -> int | None:
    """The column that an option names, unless it is "auto" or None."""
    if value is None or is_auto(value):
        return None
    if not is_label(value):
        raise ValueError(
            f'{option_name(option)} must be "auto", None or the name of a column, not '
            f"{show(value)}. Make the values a column of the table, and name that."
        )
    place = find_column(value, [table.name(j) for j in range(table.width)])
    if place in skip:
        raise ValueError(
            f"{option_name(option)} names {show(table.name(place))}, which is the target or holds "
            "the weights. Name another column."
        )
    return place


def _require_time(table: Table, place: int) -> None:
    raw, name = _as_meant(table, place), show(table.name(place))
    if isinstance(raw, Labels) and (levels := raw.used()[0]):
        raise ValueError(
            f"Column {name} must hold dates or numbers, to put the rows in order of time, but "
            f"holds {show(levels[0])}. Convert it, or name another column."
        )
    if isinstance(raw, Labels) or np.isnan(raw.floats(slice(SCREENED_ROWS))).all():
        raise ValueError(f"The time {name} is empty in every row. Name another column.")


def _check_named_key(search: _Search, name: str, groups: Partition) -> None:
    missing = int(np.isnan(search.rows.values[search.names.index(name)]).sum())
    n, count = search.rows.n, len(groups)
    rows = "every row" if n < _FEWEST_ROWS or n == search.table.n_rows < SCREENED_ROWS else None
    if missing == n:
        raise ValueError(
            f"The group {show(name)} is empty in {rows or f'the first {n:,} rows'}. Fill it in, or "
            "name another column."
        )
    if missing:
        warn(f"The group {show(name)} is empty in some rows. Each is taken as a group of its own.")
    elif count == n and rows:
        warn(f"The group {show(name)} differs in every row, so each row is a group of its own.")
    elif count < _FEWEST_HELD_OUT and rows:
        warn(
            f"The column {show(name)} holds {'one group only' if count == 1 else f'{count} groups'}"
            f", and a fit needs {_FEWEST_HELD_OUT} to hold some out. It holds out rows instead, so "
            "its answers may be too sure for new groups."
        )


def _announce(grouping: Grouping, groups: Partition, time_found: bool) -> None:
    names, size = show_all(grouping.columns), f"{len(groups.codes) / len(groups):.3g}"
    sized = f" of {size} rows on average" if groups.repeats > 0.01 else ", if it repeats later on"
    timed = f", and {show(grouping.time)} for their time" if time_found and grouping.time else ""
    found = {
        "key": f"Took {names} for the key of groups{sized}{timed}. The key is no "
        "input, and each group is held out whole.",
        "doubtful": f"Took {names} for a possible key of groups{sized}{timed}. "
        "That column stays an input, but each group is held out whole.",
        "marks": f"Rows that agree in {names} seem to be one person's, {size} on average. These "
        "stay inputs, but such rows are held out together.",
        "copies": f"Many rows are exact copies: a row is there {size} times on average. Copies "
        "are held out together.",
    }
    warn(
        f"{found[grouping.kind]} Name the key with {setting('group', grouping.key or 'COLUMN')}, "
        f"or take rows as independent with {setting('group', None)}."
    )


def find_grouping(
    table: Table,
    group: Any = "auto",
    time: Any = "auto",
    rows: Ints | None = None,
    skip: tuple[int, ...] = (),
    target: Raw | None = None,
    kinds: Mapping[str, str] | None = None,
) -> Grouping | None:
    """The groups under the options `group` and `time`, with a warning of whatever was guessed.

    Only `rows` count, and of those the first, so that a stream is judged as a frame is. The
    columns `skip` are no inputs. Copies are equal in their `target` too. A column that the user
    gave one of `kinds` is wanted as an input, and so is at most a doubtful key.
    """
    key, clock = _named(table, "group", group, skip), _named(table, "time", time, skip)
    if clock is not None:
        if clock == key:
            raise ValueError(f"{show(table.name(clock))} cannot be both the group and the time.")
        _require_time(table, clock)
        time = table.name(clock)
    places, found = [j for j in range(table.width) if j not in skip], None
    if key is not None:
        if len(places) < 2:
            raise ValueError(
                f"The group {show(table.name(key))} is no input, and there is no other column to "
                "learn from. Add one."
            )
        search = _Search(table, rows, places)
        found, groups = search.described(Grouping("key", (table.name(key),)), time)
        _check_named_key(search, table.name(key), groups)
    elif group is not None and len(places) > 1 and table.n_rows >= 2 * _FEWEST_HELD_OUT:
        search = _Search(table, rows, places)
        found = (
            search.key((KeyName.NUMBERED_PERSON, KeyName.PERSON, KeyName.NUMBERED))
            or search.copies(target)
            or search.key((KeyName.SILENT,))
            or search.marks()
        )
        doubtful = found is not None and found.kind != "key" and target is None
        if doubtful and any(map(search.repeats_by_chance, search.inputs)):
            found = None
        if found:
            if found.kind == "key" and (kinds or {}).get(found.columns[0], "ignored") != "ignored":
                found = dataclasses.replace(found, kind="doubtful")
            found, groups = search.described(found, time)
            _announce(found, groups, clock is None)
    return found or (None if clock is None else Grouping("rows", (), time))
