"""`audit`: every comparison of two tables, and what among them calls for a warning."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from genlearn.core.arrays import Ints, Seed
from genlearn.core.forks import require_polars_threads
from genlearn.core.messages import Display, Displayed, formatted, show, show_all
from genlearn.core.options import is_auto, option_name, require_choice, seed_of
from genlearn.core.plain import json_ready
from genlearn.evaluation.audit import measures
from genlearn.evaluation.audit.disclosure import Histograms, Line, histograms_of
from genlearn.evaluation.audit.histories import HistoryAudit, compare_histories
from genlearn.evaluation.audit.measures import (
    Detection,
    Nearness,
    copied_share,
    detect,
    nearness,
    repeated_share,
)
from genlearn.evaluation.audit.risks import measure_risks
from genlearn.evaluation.audit.tables import AuditedTables, links_in, read_alike, sample_of
from genlearn.evaluation.audit.times import time_warnings
from genlearn.model.related.frames import are_related
from genlearn.rules.links import Links

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_PRINTED = 15


def column_table(columns: pl.DataFrame, most: int) -> Display:
    """The first `most` rows of an audit's `columns`, as they are printed."""
    header = ["column", "importance", "distance", "real", "other", "real empty", "other empty"]
    lines = [
        [
            row["column"],
            formatted(row["importance"], ".1%"),
            formatted(row["distance"], ".3f"),
            *(row[table] or "" for table in ("real", "other")),
            *(formatted(row[f"{table}_empty"], ".1%") for table in ("real", "other")),
        ]
        for row in columns.head(most).iter_rows(named=True)
    ]
    more = [f"And {rest:,} more columns."] if (rest := len(columns) - len(lines)) else []
    return Display("", header, lines, more, left=(0, 3, 4))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Displayed):
    """The result of `audit`, which describes these fields."""

    safe: bool
    reasons: tuple[str, ...]
    risks: pl.DataFrame
    detected: float
    closer: float | None
    copies: float
    chance_copies: float
    columns: pl.DataFrame
    pairs: pl.DataFrame
    links: pl.DataFrame
    histories: HistoryAudit | None
    rows: dict[str, int]
    warnings: tuple[str, ...]
    remarks: tuple[str, ...]
    _histograms: tuple[Histograms, ...]
    _nearness: Nearness

    @property
    def notes(self) -> tuple[str, ...]:
        return self.reasons + self.warnings + self.remarks

    @property
    def verdict(self) -> str:
        if not self.safe:
            return "Not safe: the other table gives real people away."
        if not self.rows["holdout"]:
            return "Safe as far as checked: with no holdout, only recurring values are."
        return "Safe: no test tells more of real people than of held-out ones."

    @property
    def panels(self) -> tuple[str, ...]:
        return ("importance", *(("pairs",) if len(self.pairs) else ()), "nearness")

    def plot(self, *, panel: str | None = None, column: str | None = None) -> "Figure":
        """Both tables' shares of one `column`, or of the twelve that tell them apart best.

        Or a `panel`: "importance", "pairs" or "nearness"; with groups also "lengths" or
        "histories".
        """
        from genlearn.evaluation.audit import figures, history_figures

        of_histories = () if self.histories is None else self.histories.panels
        require_choice("panel", panel or "columns", ("columns", *self.panels, *of_histories))
        if self.histories is not None and panel == "lengths":
            return history_figures.lengths(self.histories.length_shares)
        if self.histories is not None and panel == "histories":
            return history_figures.histories(self.histories.courses)
        if panel == "importance":
            return figures.importance(self.columns)
        if panel == "pairs":
            return figures.pairs(self.pairs)
        if panel == "nearness":
            return figures.nearness(self._nearness)
        return figures.columns(self._histograms, column, ("real", "other"))

    def to_dict(self) -> dict[str, Any]:
        """The audit as plain values, ready for strict JSON."""
        names = "safe", "reasons", "detected", "closer", "copies", "chance_copies", "rows", "notes"
        frames = "risks", "columns", "pairs", "links"
        fields = {name: getattr(self, name) for name in (*names, *frames)}
        histories = {"histories": self.histories.to_dict()} if self.histories else {}
        return dict(json_ready(fields | histories))

    def display(self) -> Display:
        closer = "no holdout" if self.closer is None else f"{self.closer:.3f}"
        title = (
            f"Detected {self.detected:.3f}, closer {closer} (0.5 is ideal for both), copies "
            f"{self.copies:.1%} ({self.chance_copies:.1%} by chance)"
        )
        table = column_table(self.columns, _MOST_PRINTED)
        remarks = [*table.remarks, *([self.histories.sentence] if self.histories else [])]
        remarks += [*self.warnings, *self.remarks, self.verdict, *self.reasons]
        return Display(title, table.header, table.rows, remarks, table.left)


# A difference is worth a warning if chance gives it less often than this, and it is not slight.
_CHANCE = 0.001
_SLIGHT_DISTANCE, _SLIGHT_SHARE, _SLIGHT_ASSOCIATION = 0.05, 0.02, 0.15


def _pairs(tables: AuditedTables, order: Ints, rng: np.random.Generator) -> pl.DataFrame:
    kept = np.sort(order[: measures.MOST_PAIRED])
    real, other = (
        sample_of(cells, measures.PAIRED_ROWS, rng)[:, kept]
        for cells in (tables.real, tables.other)
    )
    widths, names = tables.schema.widths[kept], [tables.schema.cell_name(j) for j in kept]
    found = (measures.associations(real, cells, widths) for cells in (real, other))
    lines = [
        (names[i], names[j], "Cramér's V" if widths[i] or widths[j] else "rank correlation", a, b)
        for (i, j), a, b in zip(itertools.combinations(range(len(kept)), 2), *found, strict=True)
    ]
    schema = dict.fromkeys(("first", "second", "measure"), str) | {"real": float, "other": float}
    table = pl.DataFrame(lines, schema, orient="row")
    gap = (pl.col("other") - pl.col("real")).abs()
    rows = np.minimum(measures.telling_rows(real), measures.telling_rows(other)).astype(np.int64)
    return table.with_columns(gap=gap, rows=rows).sort("gap", descending=True, maintain_order=True)


def _columns(
    tables: AuditedTables, order: Ints, rng: np.random.Generator
) -> tuple[pl.DataFrame, tuple[Histograms, ...]]:
    """The tests take one random row of each group, since a group's rows are not independent."""
    cells, people = (tables.real, tables.other), (tables.people["real"], tables.people["other"])
    turns = [rng.permutation(len(codes)) for codes in people]
    tested = [at[np.unique(codes[at], True)[1]] for codes, at in zip(people, turns, strict=True)]
    lines, histograms = [], []
    for j in order:
        column, (first, second) = tables.schema.columns[j], (rows[:, j] for rows in cells)
        real, other = map(Line.of, (first, second), people)
        empty = {"real_empty": np.isnan(first).mean(), "other_empty": np.isnan(second).mean()}
        tests = measures.p_values(column, first[tested[0]], second[tested[1]])
        lines.append(measures.compare_column(column, real, other) | empty | tests)
        histograms.append(histograms_of(column, real, other))
    table = pl.DataFrame(lines, infer_schema_length=None)
    table = table.cast({"distance": float, "unseen": float, "real": str, "other": str})
    return table.insert_column(2, table.drop_in_place("p_value")), tuple(histograms)


def _links(tables: AuditedTables, links: Links) -> pl.DataFrame:
    """The real table's links, with the shares of other and of held-out rows that break each."""
    real, other, baseline = (
        links.broken(cells).mean(axis=1) for cells in (tables.real, tables.other, tables.baseline)
    )
    table = pl.DataFrame({"link": links.texts, "broken": other, "by_chance": baseline})
    return table.cast({"link": str}).filter(real == 0)


def _beyond_chance(share: float, usual: float, n: int, slight: float) -> bool:
    middle = (share + usual) / 2
    return share - usual > max(4 * np.sqrt(2 * middle * (1 - middle) / n), slight)


def _on_likeness(found: Detection, table: pl.DataFrame, pairs: pl.DataFrame) -> list[str]:
    warnings, level = [], _CHANCE / len(table)
    if found.tells_apart:
        telling = table.filter(pl.col("importance") >= pl.col("importance").max() / 3)["column"]
        warnings.append(
            f"Trees tell the tables apart (AUC {found.auc:.2f}), mostly by {show_all(telling[:3])}."
        )
    shifted = table.filter(pl.col("p_value") < level, pl.col("distance") > _SLIGHT_DISTANCE)
    if len(shifted):
        names = shifted.sort("distance", descending=True)["column"]
        warnings.append(f"These columns are distributed differently: {show_all(names)}.")
    gap = (pl.col("real_empty") - pl.col("other_empty")).abs()
    if len(names := table.filter(pl.col("empty_p_value") < level, gap > _SLIGHT_SHARE)["column"]):
        warnings.append(f"These columns have another share of empty cells: {show_all(names)}.")
    beyond_chance = pl.col("gap") * pl.col("rows").sqrt() > 6
    if len(apart := pairs.filter(beyond_chance, pl.col("gap") > _SLIGHT_ASSOCIATION)):
        first, second, _, real, other, *_ = apart.row(0)
        warnings.append(
            f"{len(apart):,} pair(s) of columns go together differently, most of all {show(first)} "
            f"and {show(second)}: {real:.2f} in the real table and {other:.2f} in the other."
        )
    return warnings


def _on_nearness(near: Nearness, copies: float, by_chance: float, n: int) -> list[str]:
    warnings = []
    # Where real rows never repeat, even a few copies are no accident.
    if _beyond_chance(copies, by_chance, n, by_chance / 4) or (copies > 0.01 and not by_chance):
        warnings.append(
            f"{copies:.1%} of the other rows are exact copies of real rows, where chance gives "
            f"{by_chance:.1%}."
        )
    if near.closer is not None and near.closer > near.limit:
        warnings.append(
            f"The other rows are too near the real ones: {near.closer:.0%} lie closer to a real "
            "row than to a held-out one, where 50% would."
        )
    elif _beyond_chance(near.very_near, 0.05, len(near.fresh), 0.15):
        warnings.append(
            f"The other rows are too near the real ones: {near.very_near:.0%} lie as near to one "
            "as only 5% of new rows would."
        )
    return warnings


def audit(
    real: Any,
    other: Any,
    holdout: Any = None,
    rng: Seed = 0,
    *,
    group: Any = "auto",
    time: Any = "auto",
    keys: Any = "auto",
    keep: Any = "auto",
) -> Any:
    """Judge synthetic rows from any tool: do they pass for real, and give real people away?

    The verdict rests on known attacks, and is no proof against others. `drift` checks a batch.

    Parameters
    ----------
    real, other : tables or paths
        Columns are matched by name, or by position if they have none. Related tables come as
        mappings from names to tables.
    holdout : table or path, optional
        Random real people who had no part in making `other`. Without them, the only risk that
        is measured is that of recurring values.
    rng : int or numpy.random.Generator, optional
        For the folds, and for the samples that stand in for large tables.
    group, time : "auto", None or a column's name
        The key of a person's rows, and their time. "auto" seeks them in `real`.
    keys, keep : optional
        For related tables, as in `RelatedDensity`. The result then has `safe`, `reasons` and
        `notes`; the frames `keys`, `unique` and `pairs`; and in `tables` an audit of each.

    Returns
    -------
    result
        It prints, and has `plot` and `to_dict`. `report` makes a page of it.
    result.safe, result.reasons : bool, and a tuple of str
        Whether `other` passes every test of `risks`, and else why not.
    result.risks : Polars frame
        Recurring "values", rare "combinations", "membership" and "inference": the share that is
        `found`, that by `chance`, and a `p_value`.
    result.detected : float
        The AUC of boosted trees that tell `other` from `holdout`, or else from `real`. Tables of
        one source give 0.5.
    result.closer : float or None
        The share of `other` nearer to `real` than to `holdout`, taking equally many of each. New
        rows give 0.5, and copies up to 1.
    result.copies, result.chance_copies : floats
        The share of `other` that equals a row of `real`, and that share among real rows.
    result.columns, result.pairs, result.links : Polars frames
        Each column and each pair side by side, and how often each link of `real` is broken.
    result.histories : object or None
        Where rows have a key: the AUCs `steps` and `groups`, the distance between the `lengths`,
        and how the `columns` persist.
    result.notes : tuple of str
        The `reasons`, the `warnings`, and the `remarks` on what was left out.

    Notes
    -----
    In `columns`, `importance` is to the trees, `distance` is Kolmogorov's for numbers and the total
    variation for levels, and `unseen` is the share of new levels or of values beyond the real
    range. In `keys`, `distance` is between the numbers of children, `halves` is that between two
    halves of the real parents, and `detected` sees each parent with summaries of its children.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(400, 2))
    >>> result = audit({"a": x[:200, 0], "b": x[:200, 1]}, {"a": x[200:, 0], "b": x[200:, 1] + 2})
    >>> result.detected > 0.8, result.warnings[1]
    (True, "These columns are distributed differently: 'b'.")
    """
    require_polars_threads()
    generator = np.random.default_rng(seed_of(rng, "rng"))
    if are_related(real):
        from genlearn.evaluation.audit.related import audit_related

        if not (is_auto(group) and is_auto(time)):
            raise ValueError(
                f"{option_name('group')} and {option_name('time')} are for one table. In related "
                "ones the keys say whose row it is, so leave them out."
            )
        return audit_related(real, other, holdout, generator, keys, keep)
    if not (is_auto(keys) and is_auto(keep)):
        raise ValueError("keys and keep are for related tables. For one table, name its group.")
    return audit_table(real, other, holdout, generator, group, time)


def audit_table(
    real: Any, other: Any, holdout: Any, generator: np.random.Generator, group: Any, time: Any
) -> Audit:
    tables = read_alike(real, other, holdout, generator, group, time)
    schema, first, second, held, remarks = tables[:5]
    found = detect(tables.baseline, second, schema.widths, generator, tables.compared_groups)
    order = np.argsort(-found.importance, kind="stable")
    table, histograms = _columns(tables, order, generator)
    table.insert_column(1, pl.Series("importance", found.importance[order]))
    rules = links_in(tables, generator)
    pairs, links = _pairs(tables, order, generator), _links(tables, rules)
    near = nearness(first, second, held, schema.widths, generator, tables.groups)
    copies = copied_share(second, first)
    by_chance = repeated_share(first) if held is None else copied_share(held, first)
    n = min(len(first), len(second))
    warnings = _on_nearness(near, copies, by_chance, min(n, len(tables.baseline)))
    # An association may rest on no more than one row of each group.
    groups = min((len(np.unique(codes)) for codes in tables.groups.values()), default=len(first))
    warnings += _on_likeness(found, table, pairs.with_columns(pl.col("rows").clip(None, groups)))
    warnings += [
        f"{broken:.1%} of the other rows break a link of the real ones: {link}"
        for link, broken, usual in links.iter_rows()
        # New real rows too break a link of n rows, about once in n times.
        if broken > 5 * usual + 5 / n
    ]
    warnings += time_warnings(tables)
    histories = compare_histories(tables, generator)
    warnings += histories.warnings if histories else ()
    risks = measure_risks(tables, {rule.derived for rule in rules.rules}, generator)
    rows = {"real": len(first), "other": len(second), "holdout": 0 if held is None else len(held)}
    return Audit(
        safe=not risks.reasons,
        reasons=tuple(risks.reasons),
        risks=risks.table,
        detected=found.auc,
        closer=near.closer,
        copies=copies,
        chance_copies=by_chance,
        columns=table,
        pairs=pairs,
        links=links,
        histories=histories,
        rows=rows,
        warnings=tuple(warnings),
        remarks=(*risks.remarks, *remarks),
        _histograms=histograms,
        _nearness=near,
    )
