"""An ordered category, whose rank is an input beside its levels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from genlearn.core.arrays import Floats
from genlearn.core.levels import Level, in_order
from genlearn.core.records import record
from genlearn.table.meanings.base import ColumnPart, Meaning, kind_of_meaning
from genlearn.table.raw import Labels, Raw

if TYPE_CHECKING:
    from genlearn.table.decoding import Values


@kind_of_meaning
@record("ordered")
@dataclass(frozen=True)
class Ordered(Meaning):
    """`order` has all levels that the column's type declares, used or not."""

    order: tuple[Level, ...]

    @classmethod
    def of_written(cls, name: str, raw: Raw, kind: str | None) -> Self | None:
        ordered = isinstance(raw, Labels) and kind in (None, "category") and raw.order
        return cls(ordered) if ordered else None

    def in_order(self, levels: Iterable[Level]) -> tuple[Level, ...]:
        """Levels that only a later table has come last."""
        ranks = {level: rank for rank, level in enumerate(self.order)}
        return tuple(sorted(in_order(levels), key=lambda level: ranks.get(level, len(ranks))))

    def write(self, values: "Values", cells: Floats) -> "Values":
        return values._replace(order=self.in_order([*self.order, *(values.levels or ())]))

    def parts(self) -> tuple[ColumnPart, ...]:
        return (ColumnPart("rank"),) if len(self.order) > 2 else ()

    def split(self, cells: Floats) -> list[Floats]:
        return [cells for _ in self.parts()]

    def facts(self) -> dict[str, Any]:
        return {"ordered": True}
