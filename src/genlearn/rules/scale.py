"""A number whose scale depends on a category, as a result's does on the kind of test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, require_shape
from genlearn.core.records import record
from genlearn.rules.base import Columns, Link, Repair, kind_of_link
from genlearn.rules.completion import Completion

# A level needs so many values to have a range, which is widened by this share at either end.
_LEAST_VALUES, _MARGIN = 20, 0.5
# A usual level's spread must be this much narrower than the column's, and than the widest level's.
_NARROWER = 8.0
_MOST_LEVELS = 200


@kind_of_link(25)
@record("scale", low="levels inf", high="levels inf", mean="levels", deviation="levels >=0")
@dataclass(frozen=True, eq=False)
class Scale(Link):
    """With each level of the first cell, the second lies from `low` to `high`.

    A value beyond that belongs to another level, and gives way to one near the level's `mean`.
    """

    low: Floats
    high: Floats
    mean: Floats
    deviation: Floats

    def check(self, widths: Ints) -> None:
        super().check(widths)
        key, _ = self.cells
        require_shape("the ranges of a link", self.low, int(widths[key]))

    @property
    def derived(self) -> int:
        return self.cells[1]

    def _outside(self, keys: Floats, x: Floats) -> Bools:
        levels = np.nan_to_num(keys).astype(np.int64)
        return np.asarray(~np.isnan(keys) & ((x < self.low[levels]) | (x > self.high[levels])))

    def broken(self, rows: Floats) -> Bools:
        return self._outside(*rows[:, self.cells].T)

    def rules_out(self, rows: Floats, j: int, at: Ints, x: Floats) -> Bools | bool:
        return j == self.derived and self._outside(rows[at, self.cells[0]], x)

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return (Repair(0, self._repaired),)

    def _repaired(self, completion: Completion, j: int, at: Ints, x: Floats) -> Floats:
        (keys, values), x = completion.rows[:, self.cells][at].T, x.copy()
        if j != self.derived:
            wrong, spread = self._outside(x, values), np.maximum(self.deviation, 1e-100)
            x[wrong] = (abs(values[wrong, None] - self.mean) / spread).argmin(axis=1)
            return x
        levels = keys[wrong := self._outside(keys, x)].astype(np.int64)
        moved = self.mean[levels]
        if completion.rng is not None:
            moved += self.deviation[levels] * completion.rng.standard_normal(len(levels))
            completion.limits[j].apply(moved)
        x[wrong] = np.clip(moved, self.low[levels], self.high[levels])
        return x

    @classmethod
    def find(cls, columns: Columns, known: Sequence[Link]) -> Sequence[Link]:
        keys = [j for j, column in columns.by_cell.items() if 1 < len(column.levels) < _MOST_LEVELS]
        settled, found = {j for link in known for j in link.cells}, []
        for cell in sorted(set(columns.numbers) - settled) if keys else ():
            rows = np.argsort(columns.rows[:, cell])[: (~np.isnan(columns.rows[:, cell])).sum()]
            gain, key = max((_narrowing(columns, key, cell, rows), key) for key in keys)
            if gain > np.log(_NARROWER):
                found.append(_scale_of(columns, key, cell))
        return found


def _narrowing(columns: Columns, key: int, cell: int, rows: Ints) -> float:
    """The log of how much narrower a usual level's quartiles are. The cell ascends in `rows`."""
    values, (levels, codes, _) = columns.rows[rows, cell], columns.distinct(key)
    codes = codes[rows].astype(np.uint8)
    counts = np.bincount(codes, minlength=len(levels))
    by_level = values[codes.argsort(kind="stable")]
    enough = (counts >= _LEAST_VALUES) & ~np.isnan(levels)
    starts, counts = (np.cumsum(counts) - counts)[enough], counts[enough]
    spans = by_level[starts + 3 * counts // 4] - by_level[starts + counts // 4]
    if 2 * counts[spans > 0].sum() < len(values):
        return 0.0
    whole = values[9 * len(values) // 10] - values[len(values) // 10]
    usual = np.average(np.log(spans[spans > 0]), weights=counts[spans > 0])
    return float(np.log(max(min(whole / 2, spans.max()), 1e-300)) - usual)


def ranges_of(keys: Floats, values: Floats, n_levels: int) -> Floats:
    """The `low`, `high`, `mean` and `deviation` of a `Scale`."""
    facts = np.tile([-np.inf, np.inf, 0.0, 0.0], (n_levels, 1))
    for level, line in enumerate(facts):
        if len(some := values[(keys == level) & ~np.isnan(values)]) >= _LEAST_VALUES:
            margin = _MARGIN * np.ptp(some)
            line[:] = some.min() - margin, some.max() + margin, some.mean(), some.std()
    return facts.T.copy()


def _scale_of(columns: Columns, key: int, cell: int) -> Scale:
    keys, values = columns.rows[:, key], columns.rows[:, cell]
    text = f"{columns.name(cell)} has its own range for each {columns.name(key)}"
    return Scale(text, (key, cell), *ranges_of(keys, values, len(columns.by_cell[key].levels)))
