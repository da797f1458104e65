"""Structural missingness: a column that is empty with some values of another."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.formulas import name_pattern
from genlearn.core.messages import show, suggest
from genlearn.core.records import record
from genlearn.rules.base import FORMS, LABEL, Columns, Link, Statement, beyond_chance, kind_of_link
from genlearn.rules.completion import Completion
from genlearn.rules.lookup import Keyed, is_key_column, leads, log_chance_of_equal, require_levels


@kind_of_link(30)
@record("blank")
@dataclass(frozen=True, eq=False)
class Blank(Keyed):
    """The second cell is empty (1) with some keys, of which the last may be NaN.

    If `exact`, it is not empty (0) with any other value.
    """

    exact: bool = False

    def value_of(self, keys: Floats) -> Floats:
        said = super().value_of(keys)
        return np.where(np.isnan(said) & ~np.isnan(keys), 0.0, said) if self.exact else said

    def check(self, widths: Ints) -> None:
        super().check(widths)
        require_levels(self.values, 2)

    def empties(self, rows: Floats, otherwise: Bools) -> Bools:
        """In which rows the cell is empty, with `otherwise` for those where that is open."""
        said = self.value_of(rows[:, self.cells[0]])
        return np.where(np.isnan(said), otherwise, said == 1)

    def broken(self, rows: Floats) -> Bools:
        key, cell = self.cells
        return np.asarray(abs(self.value_of(rows[:, key]) - np.isnan(rows[:, cell])) > 0)

    def contradicted(self, rows: Floats) -> Bools:
        return np.asarray(self.broken(rows) & ~np.isnan(rows[:, self.cells]).any(axis=1))

    def held(self, completion: Completion, at: Ints) -> Floats:
        return np.where(completion.given[at, self.cells[1]], 0.0, np.nan)

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        return find_blanks(columns, known)

    @classmethod
    def parse(cls, rule: Statement, known: Sequence[Link]) -> Sequence[Link]:
        subject, *rest = rule.split(r"\bis\s+empty\b")
        if not rest:
            return []
        column = rf"{name_pattern(rule.names)}|[\w.]+"
        form = rf"\s*(exactly\s+when|when|unless)\s+({column})\s*(?:\bis\b|==?)\s*(.+)"
        if not (found := re.fullmatch(form, "".join(rest[1:]))):
            raise rule.error(
                f'needs "when", "exactly when" or "unless", a column and a value. {FORMS}'
            )
        (cell, key), word = rule.pair(subject, found[2]), found[1]
        named = np.any(
            [_keys_named(rule, key, value) for value in _VALUE.findall(found[3])], axis=0
        )
        emptying = ~named if word == "unless" else named
        link = blank_of(rule.columns, key, cell, emptying, word.startswith("exactly"))
        return [dataclasses.replace(link, text=rule.text)]

    @classmethod
    def arranged(cls, links: Sequence[Link]) -> Sequence[Link]:
        """Last, and each after those that empty its key."""
        blanks = [link for link in links if isinstance(link, Blank)]
        turns = {a: sum(leads(blanks, b.cells[1], a.cells[0]) for b in blanks) for a in blanks}
        return [link for link in links if link not in turns] + sorted(blanks, key=turns.__getitem__)


# One value of a list that "or" joins.
_VALUE = re.compile(r"""\s*('(?:[^']|'')*'|"[^"]*"|.+?)(?:\s+or\s|\s*$)""")


def _keys_named(rule: Statement, key: int, value: str) -> Bools:
    """Which of the key's distinct values a user means."""
    keys = rule.columns.distinct(key)[0]
    texts = ["empty" if np.isnan(code) else rule.columns.plain(key, code) for code in keys]
    bare = value[1:-1].replace("''", "'") if value[0] in "'\"" else value
    found = np.isnan(keys) if value == "empty" else (np.array(texts) == bare) & ~np.isnan(keys)
    if not found.any():
        name = show(rule.columns.by_cell[key].name)
        raise rule.error(f"needs a row where {name} is {show(bare)}. {suggest(bare, texts)}")
    return np.asarray(found)


# A key is taken to empty a column only on the word of so many rows, and if there are few such.
_LEAST_BLANK_ROWS, _MOST_BLANK_KEYS = 10, 12


def blank_of(columns: Columns, key: int, cell: int, emptying: Bools, exact: bool) -> Blank:
    """`emptying` marks the key's distinct values. If `exact`, the cell is never empty otherwise."""
    keys, _, counts = columns.distinct(key)
    values = " or ".join(columns.value(key, code) for code in keys[emptying])
    when = "exactly when" if exact else "when"
    text = f"{columns.name(cell)} is empty {when} {columns.name(key)} is {values}"
    said = np.where(emptying, 1.0, 0.0 if exact else np.nan)
    # Where only the key's being empty matters, its values stay out of the model.
    kept = slice(-1 if np.isnan(keys[emptying]).all() else 0, None)
    return Blank(text, (key, cell), keys[kept], said[kept], counts[kept].astype(np.float64), exact)


def _emptying(columns: Columns, key: int, empty: Bools, is_key: bool) -> tuple[Bools, float]:
    """The key's values with which the cell is always empty, and how many rows have them."""
    keys, codes, counts = columns.distinct(key)
    always = (np.bincount(codes[empty], minlength=len(keys)) == counts) & (
        np.isnan(keys) & (key != LABEL) | ~np.isnan(keys) & is_key
    )
    always &= (counts >= _LEAST_BLANK_ROWS) | np.isnan(keys)
    tests = len(columns.by_cell) ** 2 * len(keys)
    # Those that account for every missing cell are judged together. Otherwise each must stand out
    # by itself, or a mostly empty column would collect many by luck.
    groups = codes if is_key else np.isnan(keys)[codes]
    if counts[always].sum() < empty.sum() or not beyond_chance(
        log_chance_of_equal(groups, empty), tests
    ):
        sure = [beyond_chance(count * np.log(empty.mean()), tests) for count in counts[always]]
        always[always] = np.array(sure, bool) & (counts[always] >= _LEAST_BLANK_ROWS)
    return always, float(counts[always].sum()) if always.sum() <= _MOST_BLANK_KEYS else 0.0


def find_blanks(columns: Columns, known: Sequence[Link]) -> list[Blank]:
    """For each column, the key that accounts for most of its missing cells."""
    found = [link for link in known if isinstance(link, Blank)]
    start, missing = len(found), np.isnan(columns.rows)
    usable = {
        j: is_key_column(columns, j)
        and (column.kind == "category" or columns.n_values(j) <= _MOST_BLANK_KEYS)
        for j, column in columns.by_cell.items()
    }
    # Emptier columns go first, so that the fuller of two nested ones is the key.
    for cell in sorted(set(columns.by_cell) - {LABEL}, key=lambda j: (-missing[:, j].sum(), -j)):
        empty, best = missing[:, cell], None
        if not _LEAST_BLANK_ROWS <= empty.sum() < len(empty) or any(
            link.cells[1] == cell for link in found
        ):
            continue
        for key in columns.by_cell:
            nested = missing[:, key].any() and not (missing[:, key] & ~empty).any()
            if (usable[key] or nested) and not leads(found, cell, key):
                emptying, told = _emptying(columns, key, empty, usable[key])
                # A value explains more than another missing cell does, and few values than many.
                merit = (
                    told,
                    not np.isnan(columns.distinct(key)[0][emptying]).any(),
                    -emptying.sum(),
                )
                if told and (best is None or merit > best[0]):
                    best = merit, key, emptying
        if best is not None:
            found.append(blank_of(columns, best[1], cell, best[2], best[0][0] == empty.sum()))
    return found[start:]
