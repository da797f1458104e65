"""What an audit found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from genlearn.core.display import Display, Displayed
from genlearn.core.options import require_choice
from genlearn.evaluation.audit.columns import Histograms
from genlearn.evaluation.audit.nearness import Nearness
from genlearn.plain import json_ready

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PRINTED = 15


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def column_table(columns: pl.DataFrame, most: int) -> Display:
    """The first `most` rows of an audit's `columns`, as they are printed."""
    header = ["column", "importance", "distance", "real", "other", "real empty", "other empty"]
    lines = [
        [
            row["column"],
            percent(row["importance"]),
            "n/a" if row["distance"] is None else f"{row['distance']:.3f}",
            *(row[table] or "" for table in ("real", "other")),
            *(percent(row[f"{table}_empty"]) for table in ("real", "other")),
        ]
        for row in columns.head(most).iter_rows(named=True)
    ]
    more = [f"And {rest:,} more columns."] if (rest := len(columns) - len(lines)) else []
    return Display("", header, lines, more, left=(0, 3, 4))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Displayed):
    """The result of `audit`, which describes these fields."""

    detected: float
    closer: float | None
    copies: float
    chance_copies: float
    columns: pl.DataFrame
    pairs: pl.DataFrame
    links: pl.DataFrame
    rows: dict[str, int]
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]
    _histograms: tuple[Histograms, ...]
    _nearness: Nearness

    @property
    def notes(self) -> tuple[str, ...]:
        return self.warnings + self.remarks

    @property
    def panels(self) -> tuple[str, ...]:
        return ("importance", *(("pairs",) if len(self.pairs) else ()), "nearness")

    def plot(self, *, panel: str | None = None, column: str | None = None) -> "Figure":
        """Both tables' shares of one `column`, or of the twelve that tell them apart best.

        Or a `panel`: "importance", "pairs" or "nearness".
        """
        from genlearn.evaluation.audit import figures

        require_choice("panel", panel or "columns", ("columns", *self.panels))
        if panel == "importance":
            return figures.importance(self.columns)
        if panel == "pairs":
            return figures.pairs(self.pairs)
        if panel == "nearness":
            return figures.nearness(self._nearness)
        by_name = {own.column.name: own for own in self._histograms}
        if column is not None:
            require_choice("column", column, by_name)
        return figures.columns(self._histograms[:12] if column is None else [by_name[column]])

    def to_dict(self) -> dict[str, Any]:
        """The audit as plain values, ready for strict JSON."""
        names = "detected", "closer", "copies", "chance_copies", "rows", "notes"
        tables = {name: getattr(self, name).to_dicts() for name in ("columns", "pairs", "links")}
        return dict(json_ready({name: getattr(self, name) for name in names} | tables))

    def display(self) -> Display:
        closer = "no holdout" if self.closer is None else f"{self.closer:.3f}"
        title = (
            f"Detected {self.detected:.3f}, closer {closer} (0.5 is ideal for both), copies "
            f"{self.copies:.1%} ({self.chance_copies:.1%} by chance)"
        )
        table = column_table(self.columns, _MOST_PRINTED)
        return Display(title, table.header, table.rows, [*table.remarks, *self.notes], table.left)
