"""`drift`: every event tested in every part of a batch, under one Bonferroni bound."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints, Seed
from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import Display, Displayed, count_of, show, show_all
from genlearn.core.options import is_auto, require_choice, seed_of
from genlearn.core.plain import json_ready
from genlearn.evaluation.audit.disclosure import Histograms, Line, histograms_of, typical
from genlearn.evaluation.audit.measures import compare_lines, detect
from genlearn.evaluation.audit.tables import FEWEST_ROWS, AuditedTables, read_alike
from genlearn.evaluation.drift.events import Event, Outcome, outcome_of
from genlearn.evaluation.drift.parts import Part, parts_of
from genlearn.evaluation.drift.references import (
    ModelReference,
    TableReference,
    drawn_from,
    model_in,
)
from genlearn.evaluation.drift.serial import Effects, Series

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A batch from the reference's source is said to drift at most so often, by all tests together.
_FALSE_ALARMS = 0.01
# Faults, distributions and relations each have this share of them, and the trees the rest.
_FAMILY_SHARE = 0.3
# Few tables have impossible values at all, so five in a batch of the reference's size are enough.
_IMPOSSIBLE_LEVEL = 0.032
# Less than this share of rows is no drift, unless the reference has no such row at all.
_SLIGHT_SHARE = 0.002
_SLIGHT_EFFECT = 1.5
_SLIGHT_AUC, _MOST_PRINTED, _MOST_RELATED = 0.05, 30, 300
# Of a column's changes, those that say most of the cause come first.
_FAULTS = ("impossible", "new level", "empty", "fraction", "link")
_KINDS = (*_FAULTS, "value", "level")
_PARTS: dict[str, Any] = {"part": pl.String, "rows": pl.Int64, "drifted": pl.List(pl.String)}
_CHANGES = {
    "part": pl.String,
    "column": pl.String,
    "kind": pl.String,
    "reference": pl.Float64,
    "batch": pl.Float64,
    "p_value": pl.Float64,
    "change": pl.String,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Drift(Displayed):
    """The result of `drift`, which describes these fields."""

    drifted: tuple[str, ...]
    changes: pl.DataFrame
    columns: pl.DataFrame
    parts: pl.DataFrame | None
    rows: dict[str, int]
    remarks: tuple[str, ...]
    _histograms: tuple[Histograms, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        found = (
            f"{show(column)}{'' if part is None else f' in {part}'}: {change}"
            for part, column, change in self.changes.select("part", "column", "change").rows()
        )
        return *found, *self.remarks

    @property
    def verdict(self) -> str:
        if not self.drifted:
            return f"No drift in {count_of(len(self.columns), 'column')}."
        return f"Drift in {show_all(self.drifted)}."

    def plot(self, *, panel: str | None = None, column: str | None = None) -> "Figure":
        """Both tables' shares of one `column`, or of the twelve that moved most.

        With `by`, the `panel` "parts" shows which columns moved in which parts.
        """
        from genlearn.evaluation.audit.figures import columns
        from genlearn.evaluation.drift.figures import parts

        panels = ("columns",) if self.parts is None else ("columns", "parts")
        require_choice("panel", panel or "columns", panels)
        if panel == "parts" and self.parts is not None:
            return parts(self.parts, self.columns["column"].to_list())
        return columns(self._histograms, column, ("reference", "batch"))

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, ready for strict JSON."""
        tables = {"changes": self.changes, "columns": self.columns, "parts": self.parts}
        listed = {name: table for name, table in tables.items() if table is not None}
        facts = {"drifted": self.drifted, "rows": self.rows, "notes": self.notes}
        return dict(json_ready(facts | listed))

    def change_table(self, most: int) -> Display:
        names = ["column", "change"] if self.parts is None else ["part", "column", "change"]
        lines = self.changes.head(most).select(names).fill_null("all").rows()
        more = [f"And {rest:,} more changes."] if (rest := len(self.changes) - len(lines)) else []
        return Display("", names, lines, more, left=(0, 1, 2))

    def display(self) -> Display:
        if not self.drifted:
            return Display(self.verdict, [], [], self.remarks)
        table = self.change_table(_MOST_PRINTED)
        remarks = [*table.remarks, *self.remarks]
        return Display(self.verdict, table.header, table.rows, remarks, table.left)


def _share(share: float) -> str:
    return "none" if not share else f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _sentence(outcome: Outcome) -> str:
    return (
        f"Rows that {outcome.text}: {outcome.n_rows:,} ({_share(outcome.batch)}); in the "
        f"reference, {_share(outcome.reference)}."
    )


@dataclass(frozen=True, eq=False)
class _Comparison:
    """The `cells` of `n` rows of the reference, and then of a part of the batch.

    The part has that `share` of the false alarms. The cells `keys` define the `people`, and so
    would put all rows with a wrong value in one group. `series` is the reference in order of time.
    """

    reference: TableReference
    cells: Floats
    people: Ints
    n: int
    share: float
    keys: tuple[int, ...]
    series: Series | None

    @classmethod
    def of(
        cls,
        reference: TableReference,
        tables: AuditedTables,
        part: Part,
        share: float,
        series: Series | None,
    ) -> "_Comparison":
        rows = {
            "real": slice(None) if part.reference is None else part.reference,
            "other": part.rows,
        }
        cells = [tables.cells[name][at] for name, at in rows.items()]
        first, second = (
            np.unique(tables.people[name][at], return_inverse=True)[1] for name, at in rows.items()
        )
        people = np.concatenate([first, second + first.max() + 1])
        key = None if tables.grouping is None else tables.grouping.key
        keys = tuple(tables.schema.cells_named([key] if key else []))
        both = np.asfortranarray(np.vstack(cells))
        return cls(reference, both, people, len(first), share, keys, series)

    @cached_property
    def _length(self) -> float:
        return self.series.length_of(self.cells[self.n :]) if self.series else 0.0

    @cached_property
    def _effects(self) -> dict[tuple[int, bool], Effects]:
        return {}

    def effects(self, j: int, kind: str = "shift") -> Effects:
        """What the reference never has is a fault in a single row, whatever its neighbours are."""
        if not (self.series and self._length) or (kind in _FAULTS and kind != "empty"):
            return Effects()
        if (key := (j, kind == "empty")) not in self._effects:
            self._effects[key] = self.series.effects(*key, len(self.cells) - self.n, self._length)
        return self._effects[key]

    def outcomes(self, events: Iterable[Event]) -> list[Outcome]:
        groups = self.people if self.people.max() + 1 < len(self.people) else None
        evidence = self.reference.evidence(self.n)
        found = (
            outcome_of(
                event,
                self.n,
                None if event.cells == self.keys else groups,
                evidence,
                self.effects(event.cells[0], event.kind),
            )
            for event in events
        )
        return [*filter(None, found)]

    def beyond_chance(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Of one of the three families of tests, with p-values that allow for all tests."""
        found, n_tests = [], len(outcomes) / (_FAMILY_SHARE * self.share)
        for outcome in outcomes:
            if outcome.kind == "impossible":
                p_value, level = outcome.p_value / self.share, _IMPOSSIBLE_LEVEL
            else:
                p_value, level = outcome.p_value * n_tests, _FALSE_ALARMS
            few = outcome.reference and abs(outcome.batch - outcome.reference) < _SLIGHT_SHARE
            if p_value < level and not few and not self.reference.is_slight(outcome):
                found.append(outcome._replace(p_value=p_value))
        return found

    def changes(self, watched: list[int], dated: list[int]) -> tuple[list[Outcome], list[Outcome]]:
        """Those beyond chance, and all outcomes. Of the cells `dated`, only emptiness counts."""
        reference, cells = self.reference, self.cells
        tested = self.outcomes(reference.emptiness(j, cells[:, j]) for j in (*watched, *dated))
        for j in watched:
            tested += self.outcomes(reference.of_values(j, cells[:, j], self.n, self.people))
        tested += self.outcomes(reference.of_links(cells))
        # The few tests of faults need not pay for the many of quantiles and values.
        found = self.beyond_chance([each for each in tested if each.kind in _FAULTS])
        found += self.beyond_chance([each for each in tested if each.kind not in _FAULTS])
        # A column that moved by itself is alone to blame for the links that it breaks.
        moved = {outcome.cells[0] for outcome in found if outcome.kind != "link"}
        found = [
            outcome._replace(cells=tuple(sorted(moved & {*outcome.cells})) or outcome.cells)
            for outcome in found
        ]
        moved = {j for outcome in found for j in outcome.cells}
        steady = [j for j in watched if j not in moved][:_MOST_RELATED]
        together = self.outcomes(reference.of_rows(cells, self.n, steady))
        return found + self.beyond_chance(together), tested


def _most_telling(outcomes: list[Outcome]) -> list[Outcome]:
    """Of one column's: the first kind and the strongest other, since many say the same."""

    def rank(outcome: Outcome) -> tuple[int, float, float]:
        kind = _KINDS.index(outcome.kind) if outcome.kind in _KINDS else len(_KINDS)
        return kind, outcome.p_value, -abs(outcome.batch - outcome.reference)

    first = min(outcomes, key=rank)
    largest = max(outcomes, key=lambda outcome: abs(outcome.batch - outcome.reference))
    gaps = [abs(outcome.batch - outcome.reference) for outcome in (first, largest)]
    return [first, largest] if gaps[1] > 2 * gaps[0] else [first]


def _lines(tables: AuditedTables, part: str | None, found: list[Outcome]) -> list[tuple[Any, ...]]:
    return [
        (part, column.name, each.kind, each.reference, each.batch, each.p_value, _sentence(each))
        for j, column in enumerate(tables.schema.columns)
        if (of_column := [outcome for outcome in found if j in outcome.cells])
        for each in _most_telling(of_column)
    ]


def _by_trees(
    tables: AuditedTables, watched: list[int], rng: np.random.Generator
) -> list[tuple[Any, ...]]:
    """A classifier two-sample test, for columns that go together in another way."""
    first, second = (cells[:, watched] for cells in (tables.real, tables.other))
    people = tables.people["real"], tables.people["other"]
    found = detect(first, second, tables.schema.widths[watched], rng, people)
    if found.auc - 0.5 <= max(3.1 * found.stderr, _SLIGHT_AUC):
        return []
    text = f"It goes with the other columns in another way: trees reach an AUC of {found.auc:.2f}."
    telling = np.argsort(-found.importance, kind="stable")[:3]
    return [
        (None, tables.schema.cell_name(watched[at]), "relation", None, None, None, text)
        for at in telling[found.importance[telling] >= found.importance.max() / 2]
    ]


def _changes(
    reference: TableReference,
    tables: AuditedTables,
    parts: list[Part],
    dated: list[int],
    clock: int | None,
    rng: np.random.Generator,
) -> tuple[pl.DataFrame, list[str]]:
    """Of the whole batch and of each part, and remarks on what is too little to count."""
    watched = [j for j in range(len(tables.schema.columns)) if j not in dated]
    compared = [part for part in parts if len(part.rows) >= FEWEST_ROWS]
    # Segments that are each as they were have not drifted, even if their shares have.
    as_whole = not parts or any(part.reference is None for part in parts) or not compared
    share, remarks = 0.5 if as_whole and compared else 1.0, []
    lines: list[tuple[Any, ...]] = [
        (None, name, "missing", None, None, 0.0, "The batch lacks this column.")
        for name in tables.lacking
    ]
    drawn, serial = isinstance(reference, ModelReference), dict[int, float]()

    def series_of(rows: Any) -> Series | None:
        return Series.of(tables.real[rows], tables.other, tables.schema.widths, clock, drawn)

    series = series_of(slice(None))
    if as_whole:
        everything = Part("", np.arange(len(tables.other)))
        whole = _Comparison.of(reference, tables, everything, share, series)
        serial = {j: x for j in watched if (x := whole.effects(j).batch) > _SLIGHT_EFFECT}
        found, tested = whole.changes(watched, dated)
        lines += _lines(tables, None, found)
        moved = {j for outcome in found for j in outcome.cells}
        remarks = [
            f"Too few to call drift, in {show(tables.schema.cell_name(each.cells[0]))}. "
            f"{_sentence(each)}"
            for each in tested
            if each.kind == "impossible" and each.n_rows and each.cells[0] not in moved
        ]
    with progress.task("Comparing the parts", len(compared)) as advance:
        for part in compared:
            of_part = series if part.reference is None or drawn else series_of(part.reference)
            comparison = _Comparison.of(reference, tables, part, share / len(compared), of_part)
            lines += _lines(tables, part.name, comparison.changes(watched, dated)[0])
            advance()
    if serial:
        remarks.append(
            f"Neighbouring rows are alike in {show_all(map(tables.schema.cell_name, serial))}, so "
            f"the batch counts as fewer independent rows: as few as "
            f"{max(len(tables.other) / max(serial.values()), 1):,.0f}."
        )
    # Trees would tell a model's draws from any real rows, and one stretch of a series from another.
    independent = [j for j in watched if j not in serial]
    if as_whole and not lines and len(independent) > 1 and not drawn:
        lines += _by_trees(tables, independent, rng)
    return pl.DataFrame(lines, _CHANGES, orient="row"), remarks


def _named(changes: pl.DataFrame) -> tuple[str, ...]:
    """The columns, the surest first."""
    surest = changes.sort("p_value", nulls_last=True, maintain_order=True)
    return tuple(surest["column"].unique(maintain_order=True))


def _counts_on(tables: AuditedTables, j: int) -> bool:
    """Whether a number rises by even steps through the reference, and on through the batch."""
    steps = np.diff(np.append(tables.real[:, j], tables.other[:, j]))
    return bool((steps > 0).all() and np.isclose(steps, np.median(steps)).mean() > 0.9)


def _dated(tables: AuditedTables, clocks: set[Any]) -> list[int]:
    """The cells that must move: `clocks`, counters, and dates mostly after the reference's."""

    def is_later(j: int) -> bool:
        real, other = (
            Line.of(tables.cells[n][:, j], tables.people[n]).values for n in tables.cells
        )
        return bool(len(real) and len(other) and np.median(other) > np.quantile(real, 0.99))

    return [
        j
        for j, column in enumerate(tables.schema.columns)
        if column.name in clocks
        or (column.kind == "number" and _counts_on(tables, j))
        or (column.dtype in ("date", "datetime") and is_later(j))
    ]


def _clock_among(tables: AuditedTables, dated: list[int], time: Any) -> int | None:
    """The cell that puts rows in order of time."""
    columns = tables.schema.columns
    numbers = [j for j in dated if columns[j].kind == "number"]
    named = (j for j in numbers if columns[j].name == time)
    times = (
        j for j in numbers if columns[j].dtype in ("date", "datetime") or _counts_on(tables, j)
    )
    return next(itertools.chain(named, times), None)


def _columns(
    tables: AuditedTables, drifted: tuple[str, ...]
) -> tuple[pl.DataFrame, tuple[Histograms, ...]]:
    """Side by side: first those that drifted, and then by distance."""
    lines, histograms = [], {}
    for j, column in enumerate(tables.schema.columns):
        cells = [tables.cells[name][:, j] for name in ("real", "other")]
        real, other = map(Line.of, cells, tables.people.values())
        texts = typical(column, real, real), typical(column, other, real)
        empty = (float(np.isnan(line).mean()) for line in cells)
        distance = compare_lines(column, *cells)[0]
        lines.append((column.name, column.name in drifted, distance, *texts, *empty))
        histograms[column.name] = histograms_of(column, real, other)
    schema = {"column": str, "drifted": bool, "distance": float, "reference": str, "batch": str}
    table = pl.DataFrame(
        lines, schema | {"reference_empty": float, "batch_empty": float}, orient="row"
    )
    table = table.sort("drifted", "distance", descending=True, nulls_last=True, maintain_order=True)
    return table, tuple(histograms[name] for name in table["column"])


def _read(
    reference: Any, batch: Any, group: Any, time: Any, rng: np.random.Generator
) -> tuple[AuditedTables, TableReference]:
    model = model_in(reference)
    real, schema = (reference, None) if model is None else (drawn_from(model, rng), model.schema)
    tables = read_alike(real, batch, None, rng, group, time, schema, ("reference", "batch"))
    if model is None:
        return tables, TableReference.of(tables, rng)
    return tables, ModelReference(tables.schema, model.whole.links, model.whole)


def drift(
    reference: Any,
    batch: Any,
    by: Any = None,
    *,
    group: Any = "auto",
    time: Any = "auto",
    rng: Seed = 0,
) -> Drift:
    """Name the columns of a batch that have moved away from a table, or from a model's rows.

    It finds shifts, and also changes in a few rows: impossible values, new levels, empty cells and
    broken links. A batch from the reference's source is seldom said to drift, however many
    columns and parts it has.

    Parameters
    ----------
    reference : table, fitted model, or the path of either
    batch : table or path
        Columns are matched by name, or by position if they have none.
    by : str, optional
        A column of the batch, or "day", "week", "month", "quarter" or "year". Each part is then
        compared by itself, and with the same segment of the reference if that has one.
    group, time : "auto", None or a column's name
        The key of rows that belong together, and the column that moves on with time.
    rng : int or numpy.random.Generator, optional
        For a model's draws, and for the samples that stand in for large tables.

    Returns
    -------
    result
        It prints, and has `plot` and `to_dict`. `report` makes a page of it.
    result.drifted : tuple of str
        The names of the columns that moved, the surest first.
    result.changes, result.columns, result.parts : Polars frames
        What moved and by how much; each column side by side; and with `by`, each part's verdict.
    result.notes : tuple of str
        A sentence for each change, and then `remarks` on what was left out.

    Notes
    -----
    A change's `kind` is "impossible" (the wrong sign, or far outside the range), "new level",
    "empty", "fraction" (among whole numbers), "link", "value" or "level" (one that has become more
    or less common), "tail" or "shift" (beyond a quantile), "relation" (between columns of which
    none moved by itself) or "missing" (the batch lacks the column). Periods of times with a zone
    are cut in UTC, and there may be 400 parts. Identifiers are not compared.

    Examples
    --------
    >>> price = np.random.default_rng(0).lognormal(3, size=2000).round(2)
    >>> price[-20:] *= -1
    >>> drift({"price": price[:1000]}, {"price": price[1000:]}).drifted
    ('price',)
    """
    require_polars_threads()
    generator = np.random.default_rng(seed_of(rng, "rng"))
    tables, against = _read(reference, batch, group, time, generator)
    clock = None if tables.grouping is None else tables.grouping.time
    cutter, parts = (None, []) if by is None else parts_of(tables, by, clock)
    dated = _dated(tables, {cutter, None if is_auto(time) else clock})
    ordering = _clock_among(tables, dated, clock)
    changes, remarks = _changes(against, tables, parts, dated, ordering, generator)
    if small := [part.name for part in parts if len(part.rows) < FEWEST_ROWS]:
        remarks.append(f"Too few rows to compare by themselves: {show_all(small)}.")
    if dated:
        remarks.append(
            "Compared only in their empty cells, since they are expected to differ: "
            f"{show_all(map(tables.schema.cell_name, dated))}."
        )
    drifted = _named(changes)
    columns, histograms = _columns(tables, drifted)
    verdicts = [(p.name, len(p.rows), [*_named(changes.filter(part=p.name))]) for p in parts]
    return Drift(
        drifted=drifted,
        changes=changes,
        columns=columns,
        parts=None if by is None else pl.DataFrame(verdicts, _PARTS, orient="row"),
        rows={"reference": against.n_rows(tables), "batch": len(tables.other)},
        remarks=(*tables.notes, *remarks),
        _histograms=histograms,
    )
