"""Two sets of related tables compared: keys, numbers of children, and a detector of families."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import Display, Displayed, formatted, held_warnings, show, show_all
from genlearn.core.options import require_choice
from genlearn.core.plain import json_ready
from genlearn.evaluation.audit import measures
from genlearn.evaluation.audit.auditing import Audit, audit_table
from genlearn.evaluation.audit.histories import GroupedRows
from genlearn.evaluation.audit.tables import FEWEST_ROWS
from genlearn.model.related.columns import own_columns
from genlearn.model.related.frames import (
    BROKEN,
    Frames,
    as_frames,
    children_of,
    parent_rows,
    repeated_rows,
)
from genlearn.model.related.key_search import checked_keys
from genlearn.model.related.plan import Plan, plan_of
from genlearn.table.decoding import free_name
from genlearn.table.encoding import Encoder
from genlearn.table.frames import as_table
from genlearn.table.keys import ForeignKey, Keys
from genlearn.table.schema import Reading, infer_schema
from genlearn.table.screening import screen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HALVINGS, _FEW_LEVELS, _MOST_PAIRED = 20, 12, 12
_SLIGHT_AUC, _SLIGHT_DISTANCE, _SLIGHT_ASSOCIATION = 0.15, 0.05, 0.15
_KEYS = {"key": str} | dict.fromkeys(
    ("broken", "real_broken", "real_children", "other_children", "distance", "halves", "detected"),
    float,
)
_PAIRS = dict.fromkeys(("key", "parent", "child"), str) | {"real": float, "other": float}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelatedAudit(Displayed):
    """The result of `audit` for two sets of tables, which describes these fields."""

    safe: bool
    reasons: tuple[str, ...]
    keys: pl.DataFrame
    unique: pl.DataFrame
    pairs: pl.DataFrame
    tables: dict[str, Audit]
    rows: dict[str, tuple[int, int]]
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]
    _schema: Keys

    @property
    def notes(self) -> tuple[str, ...]:
        return self.reasons + self.warnings + self.remarks

    @property
    def verdict(self) -> str:
        if not self.safe:
            return "Not safe: the other tables give real people away."
        if not any(table.rows["holdout"] for table in self.tables.values()):
            return "Safe as far as checked: with no holdout, only recurring values are."
        return "Safe: no test tells more of real people than of held-out ones."

    def with_risks_of(self, trial: "RelatedAudit") -> "RelatedAudit":
        """With what an audit against a holdout found in tables that were made in the same way."""
        tables = dict(self.tables)
        for name in tables.keys() & trial.tables.keys():
            table, tried = tables[name], trial.tables[name]
            risks = pl.concat([table.risks, tried.risks]).sort("p_value", maintain_order=True)
            tables[name] = dataclasses.replace(
                table,
                safe=table.safe and tried.safe,
                reasons=table.reasons + tried.reasons,
                risks=risks.unique("risk", keep="first", maintain_order=True),
                closer=tried.closer,
                rows=table.rows | {"holdout": tried.rows["holdout"]},
                _nearness=tried._nearness,
            )
        safe, reasons = self.safe and trial.safe, self.reasons + trial.reasons
        return dataclasses.replace(self, safe=safe, reasons=reasons, tables=tables)

    def plot(self, *, panel: str = "schema") -> "Figure":
        """The tables and their keys. Each of `tables` has plots of its own."""
        from genlearn.evaluation.audit.schema_figure import schema_figure

        require_choice("panel", panel, ("schema",))
        broken = set(self.keys.filter(pl.col("broken") > pl.col("real_broken"))["key"])
        return schema_figure(self._schema, self.rows, broken)

    def to_dict(self) -> dict[str, Any]:
        """The audit as plain values, ready for strict JSON."""
        names = "safe", "reasons", "rows", "notes", "keys", "unique", "pairs"
        plain = {name: getattr(self, name) for name in names}
        tables = {name: table.to_dict() for name, table in self.tables.items()}
        return dict(json_ready(plain)) | {"tables": tables}

    def key_table(self) -> Display:
        header = ["key", "broken", "real children", "other", "distance", "halves", "detected"]
        forms = ".1%", ".2f", ".2f", ".3f", ".3f", ".3f"
        rows = self.keys.drop("real_broken").iter_rows()
        return Display(
            "", header, [[key, *map(formatted, figures, forms)] for key, *figures in rows]
        )

    def display(self) -> Display:
        table = self.key_table()
        title = f"{len(self.rows)} tables (0 is ideal for distance, and 0.5 for detected)"
        return Display(title, table.header, table.rows, [*self.notes, self.verdict])


class _Cells(NamedTuple):
    """A table's own columns, in the real set and in the other."""

    names: list[str]
    widths: Ints
    sides: tuple[Floats, Floats]


def _cells(name: str, columns: list[str], plans: tuple[Plan, Plan]) -> _Cells:
    sizes = [len(plan.frames[name]) for plan in plans]
    none = _Cells([], np.empty(0, np.int64), (np.empty((sizes[0], 0)), np.empty((sizes[1], 0))))
    if not columns or not all(sizes):
        return none
    parts = (pl.DataFrame([plan.frames[name][column] for column in columns]) for plan in plans)
    # Each set has levels of its own.
    parts = (part.cast({x.name: pl.String for x in part if x.dtype == pl.Enum}) for part in parts)
    table = as_table(pl.concat(parts, how="vertical_relaxed"))
    with held_warnings():
        schema = infer_schema(table, screen(table, Reading()))
    cells = Encoder(schema, table).cells(slice(None))
    names = [column.name for column in schema.columns]
    return _Cells(names, schema.widths, (cells[: sizes[0]], cells[sizes[0] :]))


def kolmogorov_distance(first: Ints, second: Ints) -> float | None:
    if not len(first) or not len(second):
        return None
    values = np.union1d(first, second)
    a, b = (np.sort(x).searchsorted(values, "right") / len(x) for x in (first, second))
    return float(abs(a - b).max())


def _between_halves(counts: Ints, rng: np.random.Generator) -> float | None:
    if len(counts) < 2:
        return None
    halves = (np.array_split(rng.permutation(counts), 2) for _ in range(_HALVINGS))
    return float(np.mean([kolmogorov_distance(*pair) or 0.0 for pair in halves]))


def _families(parent: Floats, child: Floats, widths: Ints, rows: Ints) -> Floats:
    """Each parent, its number of children, and summaries of those that ignore their order."""
    counts = children_of(rows, len(parent))
    few = np.flatnonzero((widths > 0) & (widths <= _FEW_LEVELS))
    levels = [child[:, j] == level for j in few for level in range(widths[j])]
    size = 2 * len(widths) + 4 * int((widths == 0).sum()) + len(levels)
    summaries = np.full((len(parent), size), np.nan)
    if size and (rows >= 0).any():
        cells = np.column_stack([child, *levels])[rows >= 0]
        grouped = GroupedRows.of(cells, np.pad(widths, (0, len(levels))), rows[rows >= 0], None)
        cells, shares = np.hsplit(grouped.cells, [len(widths)])
        numbers = cells[:, widths == 0]
        found = [grouped.n_distinct(cells), grouped.means(np.isnan(cells) * 1.0)]
        found += [*grouped.moments(numbers), grouped.means(shares), *grouped.extremes(numbers)]
        summaries[counts > 0] = np.hstack(found).round(9)
    return np.column_stack([parent, counts, summaries])


@dataclass(frozen=True, eq=False)
class _Comparison:
    """`plans` are of the real tables, or of held-out ones, and of the others."""

    plans: tuple[Plan, Plan]
    cells: dict[str, _Cells]
    rng: np.random.Generator

    def counts(self, key: ForeignKey) -> list[Ints]:
        return [children_of(plan.rows[key], len(plan.frames[key.parent])) for plan in self.plans]

    def detected(self, key: ForeignKey) -> float | None:
        parent, child, plans = self.cells[key.parent], self.cells[key.table], self.plans
        if plans[0].roles[key.parent].kept or min(map(len, parent.sides)) < FEWEST_ROWS:
            return None
        first, second = (
            _families(above, below, child.widths, plan.rows[key])
            for above, below, plan in zip(parent.sides, child.sides, plans, strict=True)
        )
        widths = np.pad(parent.widths, (0, first.shape[1] - len(parent.widths)))
        people = plans[0].people(key.parent), plans[1].people(key.parent)
        return float(measures.detect(first, second, widths, self.rng, people).auc)

    def pairs(self, key: ForeignKey) -> Iterator[tuple[Any, ...]]:
        """Each column of a parent with each of its children's."""
        parent, child = self.cells[key.parent], self.cells[key.table]
        above, below = parent.names[:_MOST_PAIRED], child.names[:_MOST_PAIRED]
        sides = []
        for side, plan in enumerate(self.plans):
            at = self.rng.permutation(np.flatnonzero(plan.rows[key] >= 0))[: measures.PAIRED_ROWS]
            theirs = parent.sides[side][plan.rows[key][at], : len(above)]
            sides.append(np.hstack([theirs, child.sides[side][at, : len(below)]]))
        if not above or not below or min(map(len, sides)) < FEWEST_ROWS:
            return
        widths = np.append(parent.widths[: len(above)], child.widths[: len(below)])
        found = (measures.associations(sides[0], cells, widths) for cells in sides)
        for (i, j), *both in zip(
            itertools.combinations(range(len(widths)), 2), *found, strict=True
        ):
            if i < len(above) <= j:
                yield str(key), above[i], below[j - len(above)], *both


def _like(real: Frames, tables: Any, called: str, keys: Keys) -> Frames:
    frames = as_frames(tables)
    if lacking := [name for name in real if name not in frames]:
        raise ValueError(f"The {called} tables lack {show_all(lacking)}. Give both the same names.")
    for key in keys.every:
        if not set(key.columns) <= set(frames[key.table].columns):
            raise ValueError(f"The {called} tables lack a column of the key {key}. Add it.")
    return frames


def _table_audit(
    name: str, columns: list[str], plans: list[Plan], rng: np.random.Generator
) -> Audit:
    """Of the table's own columns, with each row's person as its group."""
    group = free_name("person", columns) if plans[0].paths[name] else None
    frames = []
    for at, plan in enumerate(plans):
        people = [pl.Series(group, len(plans) * plan.people(name) + at)] if group else []
        frames.append(pl.DataFrame([*people, *(plan.frames[name][column] for column in columns)]))
    # A catalogue that the holdout shares has no held-out rows.
    held = frames[2:] if len(frames[-1]) >= FEWEST_ROWS else []
    held = [frame for frame in held if not plans[2].frames[name].equals(plans[0].frames[name])]
    with held_warnings():
        return audit_table(frames[0], frames[1], held[0] if held else None, rng, group, None)


def _warnings(
    keys: pl.DataFrame, unique: pl.DataFrame, pairs: pl.DataFrame, parents: list[int]
) -> Iterator[str]:
    for line, n in zip(keys.iter_rows(named=True), parents, strict=True):
        key, chance = line["key"], max(n, 1) ** -0.5
        if line["broken"] > line["real_broken"]:
            yield f"{line['broken']:.1%} of the other rows have no parent under the key {key}."
        if (line["distance"] or 0) > max(_SLIGHT_DISTANCE, 2 * (line["halves"] or 0)):
            yield f"The numbers of children differ by {line['distance']:.2f} under the key {key}."
        if (line["detected"] or 0) - 0.5 > max(_SLIGHT_AUC, 1.5 * chance):
            yield f"Trees tell the families apart (AUC {line['detected']:.2f}): {key}."
        gap = max(_SLIGHT_ASSOCIATION, 4 * chance)
        for _, parent, child, real, other, _ in (
            pairs.filter(pl.col("gap") > gap, key=key).head(1).rows()
        ):
            yield (
                f"{show(parent)} and {show(child)} go together differently across {key}: "
                f"{real:.2f} in the real tables and {other:.2f} in the others."
            )
    for key, repeated in unique.filter(pl.col("repeated") > 0).rows():
        yield f"{repeated:,} of the other rows repeat an earlier one under the key {key}."


def audit_related(
    real: Any,
    other: Any,
    holdout: Any,
    rng: np.random.Generator,
    keys: Any = "auto",
    keep: Any = "auto",
) -> RelatedAudit:
    frames = as_frames(real)
    with held_warnings():
        plan = plan_of(frames, found := checked_keys(frames, keys), keep)
    given = {"other": other} | ({} if holdout is None else {"held-out": holdout})
    plans = [
        plan,
        *(plan.of_others(_like(frames, x, called, found)) for called, x in given.items()),
    ]
    columns = {
        name: [
            x for x in own_columns(plan, name).columns if all(x in p.frames[name] for p in plans)
        ]
        for name in frames
    }
    compared = plans[2] if plans[2:] else plan, plans[1]
    cells = {name: _cells(name, columns[name], compared) for name in frames}
    comparison, lines = _Comparison(compared, cells, rng), []
    for key in found.foreign:
        rows = (parent_rows(each, key) for each in (plans[1].frames, frames))
        broken = [float((at == BROKEN).sum() / max(len(at), 1)) for at in rows]
        first, second = comparison.counts(key)
        means = (float(counts.sum() / max(len(counts), 1)) for counts in (first, second))
        if plan.roles[key.parent].kept and second.any():
            # A kept table does not grow with the others.
            second = np.rint(second * first.sum() / second.sum()).astype(np.int64)
        distances = kolmogorov_distance(first, second), _between_halves(first, rng)
        lines.append((str(key), *broken, *means, *distances, comparison.detected(key)))
    by_key = pl.DataFrame(lines, _KEYS, orient="row")
    repeats = [(str(x), repeated_rows(plans[1].frames[x.table], x.columns)) for x in found.unique]
    unique = pl.DataFrame(repeats, {"key": str, "repeated": int}, orient="row")
    pairs = pl.DataFrame(
        [x for key in found.foreign for x in comparison.pairs(key)], _PAIRS, orient="row"
    )
    pairs = pairs.with_columns(gap=(pl.col("other") - pl.col("real")).abs().fill_nan(0))
    pairs = pairs.sort("gap", descending=True, maintain_order=True)
    sizes = {name: (len(frames[name]), len(plans[1].frames[name])) for name in frames}
    codes = [name for name in frames if plan.roles[name].kept and sizes[name][0]]
    small = [name for name in frames if name not in codes and min(sizes[name]) < FEWEST_ROWS]
    tables = {
        name: _table_audit(name, columns[name], plans, rng)
        for name in frames
        if columns[name] and name not in (*codes, *small)
    }
    skipped = ("as tables of codes", codes), ("with too few rows", small)
    reasons = tuple(
        f"In {show(name)}: {x}" for name, table in tables.items() for x in table.reasons
    )
    parents = [min(sizes[key.parent]) for key in found.foreign]
    within = (f"In {show(name)}: {x}" for name, table in tables.items() for x in table.warnings)
    return RelatedAudit(
        safe=not reasons,
        reasons=reasons,
        keys=by_key,
        unique=unique,
        pairs=pairs,
        tables=tables,
        rows=sizes,
        warnings=(*_warnings(by_key, unique, pairs, parents), *within),
        remarks=tuple(f"Not judged, {why}: {show_all(names)}." for why, names in skipped if names),
        _schema=found,
    )
