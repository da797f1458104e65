"""Leaving a table's personal details out of what is read for a model."""

import dataclasses

import numpy as np

from genlearn.core.arrays import Ints
from genlearn.core.messages import show_all, warn
from genlearn.core.options import setting
from genlearn.table.frames import Table
from genlearn.table.grouping import Grouping
from genlearn.table.personal import SHARED_KINDS, kind_of, stated_details
from genlearn.table.raw import Labels, as_labels
from genlearn.table.schema import Reading, find_column

# A detail with fewer values, such as a shop's address, is no person's.
_FEWEST_PEOPLE = 20


def _details(
    table: Table, reading: Reading, places: list[int], rows: slice | Ints
) -> dict[str, str]:
    """By name, the kind of each personal detail among the columns at `places`."""
    if (stated := stated_details(reading.personal)) is None or not (stated or table.names):
        return {}
    names, grouping, found = [table.name(j) for j in places], reading.grouping, {}
    given = {names[find_column(k, names)] for k, kind in reading.kinds.items() if kind != "ignored"}
    stated = {names[find_column(key, names)]: kind for key, kind in stated.items()}
    key = grouping.columns if grouping and grouping.kind == "key" else ()
    # Marks and copies are made of inputs, which go one to one with them for that reason.
    aliases = {*key, *grouping.aliases} if grouping and grouping.key else set()
    for name, j in zip(names, places, strict=True):
        if name in stated:
            found[name] = stated[name] or kind_of(name, table.column(j), rows, True) or "identifier"
        elif name not in given:
            kind = kind_of(name, table.column(j), rows, name in aliases)
            is_doubtful = grouping and name in grouping.columns and name not in key
            if name in key or (kind and not (is_doubtful and kind == "identifier")):
                found[name] = kind or "identifier"
    return found


def _dense_codes(table: Table, j: int, rows: slice | Ints) -> Ints:
    """Counted from 0, with -1 for a missing cell."""
    labels = as_labels(table.column(j))
    codes = labels.codes[rows]
    filled = ~labels.empty_codes[codes]
    dense = np.full(len(codes), -1)
    dense[filled] = np.unique(codes[filled], return_inverse=True)[1]
    return dense


def _repeating_key(
    table: Table, details: dict[str, str], places: list[int], rows: slice | Ints
) -> Grouping | None:
    """The detail that tells most people apart, if its values repeat, with the texts that do too."""
    telling = (j for j in places if details.get(table.name(j), "text") not in SHARED_KINDS)
    keys = {j: _dense_codes(table, j, rows) for j in telling}
    keys = {j: codes for j, codes in keys.items() if 0 < codes.max() < 0.9 * (codes >= 0).sum()}
    if not keys:
        return None
    key = max(keys, key=lambda j: keys[j].max())

    def is_alias(j: int) -> bool:
        pairs = np.column_stack([keys[key], _dense_codes(table, j, rows)])
        pairs = np.unique(pairs[pairs.min(axis=1) >= 0], axis=0)
        return all(len(np.unique(side)) == len(pairs) for side in pairs.T) and len(pairs) > 1

    texts = (j for j in places if isinstance(table.column(j), Labels))
    return Grouping(
        "key", (table.name(key),), aliases=tuple(map(table.name, filter(is_alias, texts)))
    )


def _people(
    table: Table, details: dict[str, str], places: list[int], rows: slice | Ints, is_cut: bool
) -> Grouping | None:
    """The details that tell most people apart, if any repeat, or may beyond `rows` that are cut."""
    at = {table.name(j): j for j in places}
    names = {kind: name for name, kind in details.items() if kind in ("first_name", "last_name")}
    options = [Grouping("key", (x,)) for x, kind in details.items() if kind not in SHARED_KINDS]
    options += [Grouping("marks", tuple(names.values()))] if len(names) == 2 else []
    counts = {}
    for option in options:
        codes = np.array([_dense_codes(table, at[name], rows) for name in option.columns])
        filled = codes[:, codes.min(axis=0) >= 0]
        count = len(np.unique(np.ravel_multi_index(tuple(filled), codes.max(axis=1) + 2)))
        if count >= _FEWEST_PEOPLE and (is_cut or count < filled.shape[1]):
            counts[option] = count < filled.shape[1], count
    return max(counts, key=counts.__getitem__, default=None)


def tell_of_details(names: list[str]) -> None:
    if names:
        warn(
            f"Left out as personal details, which new rows get invented: {show_all(names)}. If "
            f"they are not personal, fit with {setting('personal', None)}."
        )


def without_details(
    table: Table, reading: Reading, places: list[int], rows: slice | Ints, is_cut: bool
) -> Reading:
    """`reading`, with the personal details among the columns at `places` noted and ignored.

    The table may go on beyond the `rows` if it `is_cut`.
    """
    if not (details := _details(table, reading, places, rows)):
        return reading
    if reading.keyed_by_details and (grouping := _repeating_key(table, details, places, rows)):
        reading = dataclasses.replace(reading, grouping=grouping)
        details = _details(table, reading, places, rows)
    names = [table.name(j) for j in places]
    ignored = {names[find_column(k, names)] for k, x in reading.kinds.items() if x == "ignored"}
    if not set(names) - ignored - set(details):
        raise ValueError(
            f"Every column is a personal detail or an identifier: {show_all(names)}. Add one to "
            f"learn from, or if these are not personal fit with {setting('personal', None)}."
        )
    stated = {names[find_column(key, names)] for key in stated_details(reading.personal) or ()}
    tell_of_details([name for name in details if name not in ignored | stated])
    if not (reading.people or (reading.grouping and reading.grouping.columns)):
        # Hashing a long table's details would take a classical model longer than its fit.
        people = _people(table, details, places, rows, is_cut and not reading.keyed_by_details)
        reading = dataclasses.replace(reading, people=people)
    return dataclasses.replace(reading, details=tuple(details.items())).without(details)
