"""Levels that differ only in letter case, which may be one level or two."""

from collections import Counter, defaultdict

import polars as pl

from genlearn.core.messages import show
from genlearn.core.options import file_setting
from genlearn.tables.screening import is_identifier

_MOST_LEVELS = 10_000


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
        alike: dict[str, list[str]] = defaultdict(list)
        for level in levels:
            alike[level.casefold()].append(level)
        merged = {other: usual for usual, *others in alike.values() for other in others}
        if merged and case == "error":
            other, usual = next(iter(merged.items()))
            raise ValueError(
                f"Column {show(self.name)} of {label} holds both {show(usual)} and {show(other)}, "
                f"which differ only in case. Make them one level with "
                f"{file_setting('case', 'merge')}, "
                f"or two with {file_setting('case', 'keep')}."
            )
        return merged
