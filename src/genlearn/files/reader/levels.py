"""Levels that differ only in letter case or in ways that no one sees."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from genlearn.core.messages import show, warn
from genlearn.core.options import file_setting
from genlearn.tables.screening import is_identifier

_MOST_LEVELS = 10_000
# Full-width letters become plain ones, and what has no width at all is dropped.
_PLAIN = {0xFF01 + k: 0x21 + k for k in range(94)} | dict.fromkeys([0xAD, 0x200B, 0x2060, 0xFEFF])


def _look(level: str) -> str:
    """What a reader sees, to whom a no-break space is a space."""
    return " ".join(level.translate(_PLAIN).split())


def _alike(levels: list[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each level that shares its key with an earlier one, the first of those."""
    first: dict[str, str] = {}
    return {x: usual for x in levels if (usual := first.setdefault(key(x), x)) != x}


class Spellings:
    """Counts one column's levels, for as long as they are few enough to be a category's."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.counts: Counter[str] = Counter()

    def add(self, cells: pl.Series) -> None:
        if len(self.counts) <= _MOST_LEVELS:
            self.counts.update(dict(cells.alias("level").drop_nulls().value_counts().iter_rows()))

    def merged(self, case: str, label: str) -> dict[str, str]:
        """The commonest spelling for each of the others; or an error, as `case` says."""
        levels = sorted(self.counts, key=lambda level: (-self.counts[level], level))
        if len(levels) > _MOST_LEVELS or is_identifier(self.name, levels, self.counts.total()):
            return {}
        merged = _alike(levels, lambda level: _look(level).casefold())
        cased = [pair for pair in merged.items() if _look(pair[0]) != _look(pair[1])]
        if cased and case == "error":
            other, usual = cased[0]
            raise ValueError(
                f"Column {show(self.name)} of {label} holds both {show(usual)} and {show(other)}, "
                f"which differ only in case. Make them one level with "
                f"{file_setting('case', 'merge')}, "
                f"or two with {file_setting('case', 'keep')}."
            )
        dotted = _alike([x for x in levels if x not in merged], lambda x: x.removesuffix("."))
        for other, usual in list(dotted.items())[:1]:
            warn(
                f"Column {show(self.name)} of {label} holds both {show(usual)} and {show(other)}, "
                "which count as two levels. If they are one, spell them alike."
            )
        return merged
