"""Values of one real person that recur in another table, against Good and Turing's estimate.

New people too hold values that one real person has. How often is estimated in three ways, of which
the highest counts: by leaving each real person out in turn, by the holdout, and for numbers by
how often a value just misses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.evaluation.audit.tables import AuditedTables
from genlearn.table.grouping import bits_of, mixed
from genlearn.table.raw import Raw, as_labels
from genlearn.table.screening import is_key

# A generator may favour real values up to so many times, as any that fits a table does somewhat.
TOLERATED = 2.0
# What fewer people hold is rare.
FEWEST_PEOPLE = 5
_SHIFTS = np.array([-2, -1, 1, 2])
# Nobody hits on so long a text by chance, or on so many of a person's unshared values at once.
_LONG_TEXT, _UNSHARED_CELLS = 40, 3
# Nor on numbers that spread so many times wider than there are pairs of rows.
_SPARSE = 50
_PLACEHOLDER = 0.02
# The code of an empty cell.
EMPTY = int(bits_of(np.array([np.nan]))[0])


def joint_codes(cells: Floats) -> Ints:
    """A hash of each row."""
    codes = np.zeros(len(cells), np.int64)
    for line in cells.T:
        codes = mixed(codes ^ mixed(bits_of(line), 1))
    return codes


class Holdings(NamedTuple):
    """The distinct pairs of a value's code and a person who has it."""

    values: Ints
    people: Ints

    @classmethod
    def of(cls, values: Ints, people: Ints) -> "Holdings":
        first = np.unique(mixed(values, 1) ^ mixed(people, 2), return_index=True)[1]
        first = first[values[first] != EMPTY]
        return cls(values[first], people[first])

    def holders(self, values: Ints) -> Ints:
        """How many people have each of these values."""
        ordered = np.sort(self.values)
        return np.asarray(ordered.searchsorted(values, "right") - ordered.searchsorted(values))


class Recurrence(NamedTuple):
    """Of the other table's values of `what`, `n_values` are one real person's: the share `found`.

    They belong to `n_people`, and new people would give the share `chance`.
    """

    what: str
    columns: tuple[str, ...]
    n_values: int
    n_people: int
    found: float
    chance: float
    p_value: float


@dataclass(frozen=True, eq=False)
class _Values:
    """Each table's `codes` of the values of `columns`.

    Neighbouring values have neighbouring `steps`, where there are such. The real rows `telling`
    hold what no generator would hit on by chance.
    """

    what: str
    columns: tuple[str, ...]
    codes: dict[str, Ints]
    steps: dict[str, Ints] | None = None
    telling: Bools | None = None
    is_identifier: bool = False
    # Groups that are defined by equal values never share those, which says nothing of chance.
    estimable: bool = True
    # Whose each real row is, where the values say that better than the groups do.
    owners: Ints | None = None


def _near_misses(values: _Values, people: dict[str, Ints], real: Holdings) -> tuple[int, float]:
    """How often the other table's rare values lie beside one person's, and in how many tries."""
    if values.steps is None:
        return 0, 1.0
    single = values.steps["real"][real.holders(values.codes["real"]) == 1]
    rare = real.holders(values.codes["other"]) < FEWEST_PEOPLE
    steps = values.steps["other"]
    total = len(Holdings.of(values.codes["other"], people["other"])[0])
    asked = Holdings.of(steps[rare], people["other"][rare]).values
    return int(np.isin(asked[:, None] + _SHIFTS, single).sum()), total * len(_SHIFTS)


def _recurrence(values: _Values, people: dict[str, Ints], strangers: Bools) -> Recurrence | None:
    """`strangers` are the held-out rows that show what new people hold."""
    people = people if values.owners is None else people | {"real": values.owners}
    real, other = (Holdings.of(values.codes[name], people[name]) for name in ("real", "other"))
    holders, recurs = real.holders(real.values), real.holders(other.values) == 1
    if not (holders == 1).any() or not len(other.values):
        return None
    # Two people who share a value are one event, which each of them sees when left out.
    estimates = [(int((holders == 2).sum()) // 2, len(holders) / 2)]
    estimates.append(_near_misses(values, people, real))
    if "holdout" in values.codes and strangers.any():
        held = Holdings.of(values.codes["holdout"][strangers], people["holdout"][strangers])
        estimates.append((int((real.holders(held.values) == 1).sum()), max(len(held.values), 1)))
    events, tries = max(estimates, key=lambda estimate: estimate[0] / estimate[1])
    exposed = np.isin(values.codes["real"], other.values[recurs])
    # Invented names may be commoner ones than the real, but nothing excuses a unique identifier.
    tolerated = 1.0 if values.is_identifier and not events else TOLERATED
    count, weight = int(recurs.sum()), tolerated * len(recurs)
    # Given their sum, one of two Poisson counts is binomial.
    p_value = scipy.stats.binom.sf(count - 1, count + events, weight / (weight + tries))
    p_value = p_value if values.estimable else 1.0
    if not events and values.telling is not None and (exposed & values.telling).any():
        p_value = 0.0
    n_people = len(np.unique(people["real"][exposed]))
    shares = count / len(recurs), events / tries
    return Recurrence(values.what, values.columns, count, n_people, *shares, float(p_value))


def _steps(lines: dict[str, Floats]) -> dict[str, Ints] | None:
    """Numbers in units of the least gap between any two."""
    distinct = np.unique(np.concatenate([line[~np.isnan(line)] for line in lines.values()]))
    gaps = np.diff(distinct)
    # The dust of floating point is no gap.
    if not len(gaps := gaps[gaps > 1e-13 * abs(distinct).max(initial=0)]):
        return None
    steps = {name: np.rint((line - distinct[0]) / gaps.min()) for name, line in lines.items()}
    return {
        name: np.where(np.isnan(line), EMPTY, np.nan_to_num(line).astype(np.int64))
        for name, line in steps.items()
    }


def _spelt(raw: Raw) -> pl.DataFrame:
    """Each cell's text without case or punctuation, as a last run of digits and the rest."""
    labels = as_labels(raw)
    whole = (int(x) if isinstance(x, float) and x.is_integer() else x for x in labels.levels)
    texts = pl.Series("text", [*(None if x is None else str(x) for x in whole), None], pl.String)
    text = pl.col("text").str.to_lowercase().str.replace_all(r"[^\w@]", "")
    digits = r"([0-9]{1,18})([^0-9]*)$"
    spelt = texts.to_frame().select(
        text,
        rest=text.str.replace(digits, "#${2}").hash().reinterpret(signed=True),
        number=text.str.extract(digits).cast(pl.Int64).fill_null(0),
    )
    return spelt[labels.codes.astype(np.int64) % len(spelt)]


def _identifier(column: str, real: Raw, other: Raw, people: Ints) -> _Values:
    spelt = {"real": _spelt(real), "other": _spelt(other)}
    codes = {
        name: np.where(
            (frame["text"].fill_null("") == "").to_numpy(),
            EMPTY,
            frame["rest"].to_numpy() + frame["number"].to_numpy(),
        )
        for name, frame in spelt.items()
    }
    text, numbers = spelt["real"]["text"].fill_null(""), spelt["real"]["number"].to_numpy()
    spread = np.subtract(*np.quantile(numbers, [0.75, 0.25]))
    is_sparse = spread > _SPARSE * len(real) * len(other)
    personal = text.str.contains("@").to_numpy() | (is_sparse & (numbers > 0))
    # Such a value is one person's in however many rows, unless so many that it is a placeholder.
    _, value, counts = np.unique(codes["real"], return_inverse=True, return_counts=True)
    personal = personal & (counts[value] <= max(_PLACEHOLDER * len(real), 1))
    owners = (
        np.where(personal, codes["real"], people) if len(np.unique(people)) == len(people) else None
    )
    telling = personal | (text.str.len_chars() >= _LONG_TEXT).to_numpy()
    # Two tables that each number their rows share keys, and nothing else.
    steps = codes if is_key(column) and not telling.any() else None
    return _Values("values", (column,), codes, steps, telling, is_identifier=True, owners=owners)


def _histories(tables: AuditedTables, name: str, cells: Ints) -> Ints:
    """For each row a hash of its person's values, in whatever order; `EMPTY` for a single row."""
    _, group, lengths = np.unique(tables.people[name], return_inverse=True, return_counts=True)
    sums = np.zeros(len(lengths), np.int64)
    for j in cells:
        np.add.at(sums, group, mixed(bits_of(tables.cells[name][:, j]), int(j) + 1))
    return np.where(lengths > 1, sums, EMPTY)[group]


def _candidates(tables: AuditedTables, derived: set[int | None]) -> Iterator[_Values]:
    schema, cells, grouping = tables.schema, tables.cells, tables.grouping
    names = tuple(column.name for column in schema.columns)
    marks = () if grouping is None or grouping.key else grouping.columns
    yield from (_identifier(*found, tables.people["real"]) for found in tables.identifiers())
    unshared = np.zeros(len(tables.real), np.int64)
    for j, column in enumerate(names):
        lines = {name: rows[:, j] for name, rows in cells.items()}
        codes = {name: bits_of(line) for name, line in lines.items()}
        if j not in derived:
            unshared += (
                Holdings.of(codes["real"], tables.people["real"]).holders(codes["real"]) == 1
            )
        # The levels of a key that stays an input are what a model was told to draw.
        if not (grouping and column == grouping.key):
            steps = None if schema.widths[j] else _steps(lines)
            yield _Values("values", (column,), codes, steps, estimable=marks != (column,))
    if len(names) > 1:
        codes = {name: joint_codes(rows) for name, rows in cells.items()}
        yield _Values("rows", (), codes, telling=unshared >= _UNSHARED_CELLS, estimable=not marks)
    if grouping is None or not tables.keyed("other"):
        return
    if 1 < len(fixed := np.flatnonzero(np.isin(names, grouping.constant))) < len(names):
        codes = {name: joint_codes(rows[:, fixed]) for name, rows in cells.items()}
        yield _Values("values", tuple(names[j] for j in fixed), codes)
    untimed = np.flatnonzero([name not in (grouping.key, grouping.time) for name in names])
    yield _Values("histories", (), {name: _histories(tables, name, untimed) for name in cells})


def recurrences(tables: AuditedTables, derived: set[int | None]) -> list[Recurrence]:
    """Of each column, of whole rows and of whole histories. Links fix the cells `derived`."""
    strangers = ~tables.known_in_holdout()
    found = (_recurrence(each, tables.people, strangers) for each in _candidates(tables, derived))
    return [each for each in found if each is not None]
