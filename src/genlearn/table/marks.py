"""Groups without a key, by record linkage: exact copies, and columns that mark a person's rows.

Rows that are equal by chance have many neighbours that differ in one cell only. Copies, and the
marks of a person, have few.
"""

import numpy as np

from genlearn.core.arrays import Floats, Ints, ratio
from genlearn.table.agreement import Agreement, Partition, count_pairs

# With fewer groups nothing is beyond chance, and with fewer repeats they mislead no fit.
FEWEST_GROUPS, LEAST_REPEATS = 30, 0.1
# Rows that share their values with more others will share them with new rows too.
LARGEST_SIZE = 50
_FEWEST_MARKS, _MOST_MARKS = 3, 14
# Pairs of rows must agree in the marks so many times as often as by chance.
_LIFT = 3
# A mark is implied by the others if its kappa, among pairs that agree in those, is above this.
_IMPLIED = 0.8


def _repeats(codes: Ints) -> float:
    return 1 - len(np.unique(codes)) / len(codes)


def has_copies(rows: Agreement, columns: list[int]) -> bool:
    """Whether many rows are equal in `columns`, and not by chance."""
    # One or two columns of measurements settle it for most tables.
    for some in (columns[:1], columns[:4], columns):
        if _repeats(codes := rows.hashes(some)) < LEAST_REPEATS:
            return False
    # A total changes with any of its parts, which would hide a row's neighbours.
    chances = sorted(count_pairs(rows.hashes([j])) / (rows.n**2 / 2) for j in columns)
    if (
        len(columns) < _FEWEST_MARKS
        or count_pairs(codes) < _LIFT * np.prod(chances[1:]) * rows.n**2 / 2
    ):
        return False
    groups = Partition(codes)
    first, isolated = groups.order[groups.starts], np.ones(len(groups), bool)
    for j in columns:
        but_one = (codes - rows.hashes([j]))[first]
        _, which, counts = np.unique(but_one, return_inverse=True, return_counts=True)
        isolated &= counts[which] == 1
    copies = groups.sizes - 1
    # One common row, such as that of zeros, is a point mass.
    enough = np.count_nonzero(copies[isolated]) >= FEWEST_GROUPS / 2
    beyond = np.minimum(copies, LARGEST_SIZE)[isolated].sum()
    return bool(enough and beyond >= max(LEAST_REPEATS * rows.n, copies.sum() / 2))


def _pairs_by_chance(rows: Agreement, marks: list[int]) -> tuple[float, Floats, Floats]:
    """The pairs that agree in all marks, and by mark, two measures of those that agree in the rest.

    These are how many would also agree in that mark by chance, and its kappa among them.
    """
    codes, every = rows.hashes(marks), rows.n * (rows.n - 1) / 2
    pairs = count_pairs(codes)
    chance = np.array([count_pairs(rows.hashes([j])) / every for j in marks])
    without = np.array([count_pairs(codes - rows.hashes([j])) for j in marks])
    expected = ratio((without - pairs) * chance, 1 - chance)
    return pairs, expected, ratio(pairs / without - chance, 1 - chance)


def _are_marks(rows: Agreement, marks: list[int], groups: Partition) -> bool:
    """Whether each agrees far more often than by chance given the others, and two nearly always."""
    if len(marks) < _FEWEST_MARKS or groups.typical_size > LARGEST_SIZE:
        return False
    if np.count_nonzero(groups.sizes > 1) < FEWEST_GROUPS / 2:
        return False
    pairs, expected, kappa = _pairs_by_chance(rows, marks)
    return bool(pairs >= _LIFT * expected.max() and np.count_nonzero(kappa > _IMPLIED) >= 2)


def _coarsened(rows: Agreement, marks: list[int], size: float) -> list[int]:
    """A mark that sometimes changes parts a person's rows, which is worse than joining a few."""
    _, expected, kappa = _pairs_by_chance(rows, marks)
    changing = [marks[at] for at in np.argsort(-expected) if at and kappa[at] < 0.99]
    for j in changing:
        fewer = [mark for mark in marks if mark != j]
        if Partition(rows.hashes(fewer)).typical_size > min(4 * size, rows.n / (2 * FEWEST_GROUPS)):
            break
        marks = fewer
    return marks


def marks_from(rows: Agreement, seed: int, others: list[int]) -> list[int]:
    """Forward selection from the column `seed`, by agreement among rows that are equal so far."""
    marks, others = [seed], [j for j in others if j != seed and rows.chance[j] < 0.97]
    while (groups := Partition(rows.hashes(marks))).repeats >= LEAST_REPEATS:
        kappa = rows.kappa(*groups.steps)[others]
        best = kappa.max(initial=0) if len(marks) < _MOST_MARKS else 0
        if best < _IMPLIED and _are_marks(rows, marks, groups):
            return _coarsened(rows, marks, groups.typical_size)
        if best < 0.02:
            break
        marks.append(others.pop(int(kappa.argmax())))
    return []


def marks_in_runs(rows: Agreement, columns: list[int]) -> list[int]:
    """The columns that all change together from one run of rows to the next, and at no other row.

    In a table that is only sorted, each column changes more often than the one before it.
    """
    kappa = rows.kappa(np.arange(rows.n - 1), np.arange(1, rows.n))
    columns = [j for j in columns if rows.chance[j] < 0.9]
    top = kappa[columns].max(initial=0)
    marks = [j for j in columns if 1 - kappa[j] < 1.25 * (1 - top)]
    if len(marks) < _FEWEST_MARKS or not 0.3 < top < 1 - 1 / LARGEST_SIZE:
        return []
    groups = Partition(rows.hashes(marks))
    return marks if groups.typical_size <= rows.n / FEWEST_GROUPS else []
