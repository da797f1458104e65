"""Which rows of a table belong together, and a code for each row's group by hashing its key."""

import hashlib
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.messages import show, show_all, suggest
from genlearn.core.records import record
from genlearn.table.frames import Table
from genlearn.table.raw import HUGE, Numbers, Raw, as_labels, has_huge

KINDS = ("key", "doubtful", "marks", "copies", "rows")


def mixed(bits: Ints, salt: int = 0) -> Ints:
    """The SplitMix64 hash of each number."""
    state = (bits.astype(np.uint64) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return state.view(np.int64)


def bits_of(values: Floats) -> Ints:
    """Whole numbers that equal values share, whatever the sign of a 0 or the bits of a NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.int64)


def _level_bits(level: Any) -> int:
    """A number has the bits of its float, as one part of a table may hold it in either type."""
    if level is None or (isinstance(level, numbers.Real) and abs(float(level)) < HUGE):
        return int(np.float64(np.nan if level is None else float(level) + 0.0).view(np.int64))
    digest = hashlib.blake2b(str(level).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _cell_bits(raw: Raw) -> tuple[Ints, Bools]:
    """Bits that stand for each cell's value, and whether it is missing."""
    if isinstance(raw, Numbers) and not has_huge(values := raw.floats()):
        return bits_of(values), np.isnan(values)
    labels = as_labels(raw)
    bits = np.array([*map(_level_bits, labels.levels), _level_bits(None)], np.int64)
    return bits[labels.codes], bits[labels.codes] == bits[-1]


@record("grouping")
@dataclass(frozen=True)
class Grouping:
    """Rows are of one group if they are equal in `columns`.

    Of the `kind` "key", that is one column which is no input. A "doubtful" key stays an input, as
    do the "marks" of a person whose key was dropped, and all columns of "copies". With "rows"
    there are no groups, but a `time` was named. A mark that rises with a clock, as age does with
    the year, counts less that clock: `counter` has both names.

    The other columns `constant` don't vary within a group, and of those the `aliases` also differ
    between any two groups. Groups that are `long` are too large to be sampled whole.
    """

    kind: str
    columns: tuple[str, ...]
    time: str | None = None
    constant: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    long: bool = False
    counter: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"Groups cannot be {show(self.kind)}. {suggest(self.kind, KINDS)}")
        if len(self.counter) not in (0, 2) or bool(self.columns) == (self.kind == "rows"):
            raise ValueError("The columns of the groups don't match their kind.")

    @property
    def key(self) -> str | None:
        return self.columns[0] if self.kind in ("key", "doubtful") else None

    @property
    def shown(self) -> str | tuple[str, ...] | None:
        """As the attribute `group_` has it."""
        return self.key or self.columns or None

    @property
    def described(self) -> str:
        """Words that can follow "by"."""
        if self.kind == "copies":
            return "distinct row"
        return f"group of {show_all(self.columns)}"

    def codes(self, table: Table, start: int | Ints = 0) -> Ints | None:
        """A code for each row, which is the same in any part of a table; None without `columns`.

        A row whose key is missing is a group of its own, by its number: rows count from `start`,
        or have those numbers.
        """
        places = {table.name(j): j for j in range(table.width)}
        if not self.columns or {*self.columns, *self.counter} - set(places):
            return None
        raws = {name: table.column(places[name]) for name in (*self.columns, *self.counter)}
        if self.counter:
            rising, clock = (raws[name] for name in self.counter)
            if not (isinstance(rising, Numbers) and isinstance(clock, Numbers)):
                return None
            raws[self.counter[0]] = Numbers(rising.floats() - clock.floats(), "float64")
        codes = np.zeros(table.n_rows, np.int64)
        for name in self.columns:
            bits, missing = _cell_bits(raws[name])
            codes = mixed(codes ^ mixed(bits, 1))
        if self.key and missing.any():
            rows = np.arange(start, start + table.n_rows) if isinstance(start, int) else start
            codes[missing] = mixed(rows[missing], 2)
        return codes
