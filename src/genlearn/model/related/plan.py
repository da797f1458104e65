"""The order in which related tables are drawn, and the part that each foreign key plays."""

import graphlib
import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Bools, Ints
from genlearn.core.messages import show, show_all, suggest, warn
from genlearn.core.options import is_auto
from genlearn.io.sources.base import uniform
from genlearn.model.related.frames import BROKEN, EMPTY, Frames, parent_rows
from genlearn.model.related.key_search import singular
from genlearn.table.frames import as_table
from genlearn.table.group_names import KeyName, is_trait, key_name
from genlearn.table.keys import ForeignKey, Keys
from genlearn.table.personal import kind_of

_MOST_CODES = 500
_CODES = re.compile(
    r"(?i)(.*[\W_])?(country|nation|state|province|region|county|district|territory|city|town|zone"
    r"|currency|language|airline|carrier|airport|station|route|store|shop|branch|warehouse|office"
    r"|department|dept|product|brand|manufacturer|campaign|promotion|channel|plan|course|genre|tag"
    r"|colou?r|size|role|\w*category|\w*type|\w*status|method|reason|lookup|code|species|drug)"
    r"([\W_]?(id|key|code|no))?"
)
# With fewer rows, a table that is not known to hold people is taken for their setting.
_FEWEST_PEOPLE = 20


@dataclass(frozen=True, eq=False)
class Role:
    """A table is `kept` as it is, or drawn as the children of its `main` key, or else as a root.

    Its rows then pick the parents of its `choices`. Those of its `late` keys, which close a cycle,
    are picked when all tables are there. Any other key follows from these.
    """

    kept: bool
    main: ForeignKey | None = None
    choices: tuple[ForeignKey, ...] = ()
    late: tuple[ForeignKey, ...] = ()

    @property
    def early(self) -> tuple[ForeignKey, ...]:
        return (self.main, *self.choices) if self.main else self.choices


def _details(frame: pl.DataFrame) -> set[str | None]:
    table = as_table(frame)
    kinds = {kind_of(table.name(j), table.column(j), slice(1000)) for j in range(table.width)}
    return kinds - {None, "identifier", "text"}


def _names(name: str, keys: Keys) -> list[str]:
    """The table's name in the singular, and its key's. A bare "id" suggests nothing."""
    single = [columns[0] for columns in keys.unique_in(name) if len(columns) == 1]
    referring = {column for key in keys.parents_of(name) for column in key.columns}
    return [singular(name), *(x for x in single[:1] if len(x) > 4 and x not in referring)]


def _holds_people(name: str, frame: pl.DataFrame, keys: Keys) -> bool:
    is_person = max(map(key_name, _names(name, keys))) >= KeyName.PERSON
    if is_person or any(map(is_trait, frame.columns)):
        return True
    # Airlines and countries have names too.
    return bool(_details(frame) - {"name"})


def _holds_codes(name: str, frame: pl.DataFrame, keys: Keys) -> bool:
    """In doubt it does not, since keeping a table of people would give them all away."""
    targets = {column for key in keys.children_of(name) for column in key.parent_columns}
    if not targets or _holds_people(name, frame, keys):
        return False
    if all(frame[column].dtype == pl.Date for column in targets):
        return True
    labels = not any(s.dtype.is_numeric() or s.dtype.is_temporal() for s in frame.drop(targets))
    is_lookup = any(map(_CODES.fullmatch, _names(name, keys)))
    few = labels and len(frame) < _FEWEST_PEOPLE and not _details(frame)
    return len(frame) <= _MOST_CODES and (is_lookup or few)


def _ordered(
    frames: Frames, keys: Keys, rows: dict[ForeignKey, Ints]
) -> tuple[list[str], set[Any]]:
    """The tables with parents first, and the keys at which cycles are broken."""
    late = {key for key in keys.foreign if key.table == key.parent}
    while True:
        edges = [key for key in keys.foreign if key not in late]
        graph = {name: [key.parent for key in edges if key.table == name] for name in frames}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order()), late
        except graphlib.CycleError as error:
            steps = set(itertools.pairwise(error.args[1]))
        cycle = [key for key in edges if (key.parent, key.table) in steps]
        breakable = [key for key in cycle if key.optional or (rows[key] == EMPTY).any()]
        if not breakable:
            raise ValueError(
                f"The keys {' and '.join(map(str, cycle))} form a cycle, and none of them is ever "
                "empty, so no table can come first. State the keys without one of these."
            )
        late.add(min(breakable, key=lambda key: len(frames[key.table])))


def _stated_tables(option: Any, frames: Frames) -> list[str]:
    names = [] if option is None else [option] if isinstance(option, str) else option
    if not isinstance(names, list | tuple):
        raise ValueError(f'keep must be "auto", None or a list of tables, not {show(option)}.')
    for name in names:
        if name not in frames:
            raise ValueError(f"keep names the unknown table {show(name)}. {suggest(name, frames)}")
    return list(names)


def _may_be_empty(keys: Keys, key: ForeignKey, rows: Ints) -> bool:
    if key.optional or (rows == EMPTY).any():
        return True
    primary = (x.columns for x in keys.unique if x.primary and x.table == key.table)
    return not keys.enforced and not set(key.columns) & set(next(primary, ()))


@dataclass(frozen=True, eq=False)
class Plan:
    """`roles` has parents first. `rows` has for each key the parent's row, or EMPTY.

    `paths` has, by table, the keys that lead from a row to the person whom it belongs to.
    """

    frames: Frames
    keys: Keys
    roles: dict[str, Role]
    rows: dict[ForeignKey, Ints]
    paths: dict[str, tuple[ForeignKey, ...]]

    def people(self, name: str) -> Ints:
        """A code for each row's person. A row that leads to none is a person of its own."""
        rows = np.arange(len(self.frames[name]))
        if not self.paths[name]:
            return rows
        key = self.paths[name][0]
        above, at = np.append(self.people(key.parent), 0), self.rows[key]
        return np.where(at >= 0, above[at], above.max() + 1 + rows)

    def _root(self, name: str) -> str:
        return self.paths[name][-1].parent if self.paths[name] else name

    def split(
        self, share: float, fewest: int, least: int, seed: int
    ) -> tuple[Frames, Frames] | None:
        """The tables of most people, and those of a `share` of them, if there are `fewest`.

        That share holds at `least` so many people. Both sides have all of a catalogue. A key to a
        row of the other side is emptied.
        """
        owners = {self._root(name) for name in self.frames if self.paths[name]}
        held: dict[str, Bools] = {}
        for name, frame in self.frames.items():
            root = self._root(name)
            is_catalogue = root not in owners and self.keys.children_of(root)
            is_shared = is_catalogue and not _holds_people(root, frame, self.keys)
            if not (is_shared or self.roles[name].kept) and len(self.frames[root]) >= fewest:
                enough = np.partition(uniform(self.people(root), seed), least - 1)[least - 1]
                held[name] = uniform(self.people(name), seed) <= max(share, enough)
        if not held:
            return None
        return self._without(held), self._without({name: ~rows for name, rows in held.items()})

    def _without(self, dropped: dict[str, Bools]) -> Frames:
        frames = dict(self.frames)
        for key in (key for key in self.keys.foreign if key.parent in dropped):
            lost = np.flatnonzero(np.append(dropped[key.parent], False)[self.rows[key]])
            column = frames[key.table][key.columns[-1]].clone().scatter(lost, None)
            frames[key.table] = frames[key.table].with_columns(column)
        return frames | {name: frames[name].filter(~rows) for name, rows in dropped.items()}

    def of_others(self, frames: Frames) -> "Plan":
        """For other tables with the same columns."""
        rows = {key: np.maximum(parent_rows(frames, key), EMPTY) for key in self.keys.foreign}
        return Plan(frames, self.keys, self.roles, rows, self.paths)


def _without_orphans(frames: Frames, keys: Keys) -> Frames:
    """Rows whose parent is missing go, with their children, unless their key may be empty."""
    frames, told = dict(frames), set()
    while True:
        n_rows = sum(map(len, frames.values()))
        for key in keys.foreign:
            rows = parent_rows(frames, key)
            if not (broken := rows == BROKEN).any():
                continue
            fate = "As large a share of the new rows has that key empty."
            if not _may_be_empty(keys, key, rows):
                frames[key.table] = frames[key.table].filter(~broken)
                fate = "That key cannot be empty, so they are left out."
            if key not in told:
                told.add(key)
                warn(
                    f"{broken.sum():,} of the {len(rows):,} rows of {show(key.table)} have no "
                    f"parent under the key {key}. {fate}"
                )
        if n_rows == sum(map(len, frames.values())):
            return frames


def plan_of(frames: Frames, keys: Keys, keep: Any = "auto", details: Collection[str] = ()) -> Plan:
    """`details` are the columns that the user says are personal."""
    frames = _without_orphans(frames, keys)
    rows = {key: np.maximum(parent_rows(frames, key), EMPTY) for key in keys.foreign}
    order, late = _ordered(frames, keys, rows)
    stated = None if is_auto(keep) else _stated_tables(keep, frames)
    roles: dict[str, Role] = {}
    plan = Plan(frames, keys, roles, rows, dict.fromkeys(order, ()))
    depth, personal = dict.fromkeys(order, 0), dict.fromkeys(order, False)

    def merit(key: ForeignKey) -> tuple[Any, ...]:
        filled = round(float((rows[key] >= 0).mean()), 1)
        size = len(frames[key.parent]) * personal[key.parent]
        return len(key.columns), filled, personal[key.parent], depth[key.parent], size

    for name in order:
        frame, parents = frames[name], keys.parents_of(name)
        others = {key.parent for key in parents} - {name}
        drawn = [other for other in others if other not in roles or not roles[other].kept]
        if stated and name in stated and drawn:
            raise ValueError(
                f"Table {show(name)} cannot be kept, since it refers to {show_all(sorted(drawn))}, "
                "whose keys will be new. Keep those too, or neither."
            )
        has_details = any({x, f"{name}.{x}"} & set(details) for x in frame.columns)
        is_codes = stated is None and not (drawn or has_details) and _holds_codes(name, frame, keys)
        if is_codes or name in (stated or ()) or not len(frame):
            roles[name] = Role(kept=True)
            continue
        early, covered = [], set[str]()
        for key in sorted((key for key in parents if key not in late), key=merit, reverse=True):
            if not set(key.columns) <= covered and (rows[key] >= 0).any():
                early.append(key)
                covered |= set(key.columns)
        main = next((key for key in early if not roles[key.parent].kept), None)
        choices = sorted(
            (key for key in early if key != main), key=lambda k: not roles[k.parent].kept
        )
        last = tuple(key for key in parents if key in late and (rows[key] >= 0).any())
        roles[name] = Role(False, main, tuple(choices), last)
        personal[name] = has_details or _holds_people(name, frame, keys)
        if main is not None:
            is_setting = personal[name] or len(np.unique(plan.people(main.parent))) < _FEWEST_PEOPLE
            if personal[main.parent] or not is_setting:
                plan.paths[name] = (main, *plan.paths[main.parent])
            depth[name] = depth[main.parent] + 1
            personal[name] |= personal[main.parent]
    return plan
