"""Fitting related tables: each one given what its rows inherit, with values counted by person."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from genlearn.core import progress
from genlearn.core.arrays import Floats, Ints
from genlearn.core.levels import positions
from genlearn.core.messages import held_warnings, show, suggest, warn
from genlearn.io.sources.base import Block, Blocks, Mapped, Surveyor, part_of, uniform
from genlearn.io.sources.meanings import with_meanings
from genlearn.io.sources.opening import open_source
from genlearn.model.automatic.neighbours import Neighbours
from genlearn.model.automatic.table import TableLearner
from genlearn.model.histories.sequences import SequenceFitter, Sequences
from genlearn.model.model import Model
from genlearn.model.protection.links import with_masked_gaps, without_rare_result
from genlearn.model.protection.masking import Mask
from genlearn.model.protection.protector import Protector
from genlearn.model.related.aggregates import Aggregate, find_aggregates
from genlearn.model.related.choices import classes_of, concentrations
from genlearn.model.related.columns import draws_choice, learnt_columns, time_of, written_columns
from genlearn.model.related.frames import Frames, key_texts
from genlearn.model.related.key_search import checked_keys
from genlearn.model.related.plan import Plan, plan_of
from genlearn.model.related.tables import (
    DrawnTable,
    KeptTable,
    Reference,
    RelatedTables,
    TableRows,
    added,
    choosing_widths,
    kept_rows,
    lineage_of,
    main_inputs,
    moved,
    rows_of,
    taken,
)
from genlearn.model.synthesis.identifiers import identifiers_of
from genlearn.rules.base import Link
from genlearn.rules.finding import links_of
from genlearn.rules.identity import Identity
from genlearn.rules.links import Links
from genlearn.rules.order import Order
from genlearn.rules.product import Product
from genlearn.table.derived import DerivedInputs
from genlearn.table.encoding import Encoder
from genlearn.table.frames import as_table
from genlearn.table.keys import ForeignKey
from genlearn.table.schema import Column, Reading, Schema, infer_schema

# A child sees so many inherited cells beyond those that it is linked to, and none of more levels.
_MOST_INPUTS, _MOST_LEVELS = 12, 60
_MOST_WANTED = 2
_FEWEST_AGREEING, _AGREEMENT = 8, 0.99


@dataclass(frozen=True, eq=False)
class _PersonMask(Mask):
    """For rows that are grouped by their parent's place in `people`."""

    people: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def groups(self, rows: Block) -> Ints | None:
        return self.people[rows.groups] if self.by_group else None


def _of_people(people: Ints, block: Block) -> Block:
    return block._replace(groups=people[np.asarray(block.rows)])


def _masked(mask: Mask, link: Link, rows: Block) -> Link:
    """Without any value that only a few people hold."""
    if isinstance(link, Product):
        return without_rare_result(mask, link, rows)
    return with_masked_gaps(mask, link, rows) if isinstance(link, Order) else link


def _block(cells: Floats, groups: Ints | None = None) -> Block:
    return Block(np.ascontiguousarray(cells), None, None, range(len(cells)), groups)


@contextlib.contextmanager
def about_table(name: str) -> Iterator[None]:
    """Warnings and errors say which table they are about."""
    try:
        with held_warnings() as held:
            yield
    except ValueError as error:
        raise ValueError(f"Table {show(name)}: {error}") from error
    for message in dict.fromkeys(map(str, held)):
        warn(f"Table {show(name)}: {message}")


@dataclass(frozen=True, eq=False)
class RelatedFitter:
    """`learner` has the seed and the options that all tables share."""

    plan: Plan
    learner: TableLearner
    personal: Any
    min_count: int
    n_threads: int | None
    tables: dict[str, KeptTable | DrawnTable] = field(default_factory=dict)
    real: dict[str, TableRows] = field(default_factory=dict)
    # By table, the columns of its inherited cells and then of its own, under whole names.
    named: dict[str, list[Column]] = field(default_factory=dict)

    @functools.cached_property
    def _times(self) -> dict[str, str | None]:
        return {name: time_of(self.plan, name) for name in self.plan.roles}

    def _kept(self, name: str) -> KeptTable:
        frame, keys = self.plan.frames[name], self.plan.keys
        keyed = [key.columns for key in keys.every if key.table == name]
        exact = {x: "category" for columns in keyed for x in columns if frame[x].dtype.is_integer()}
        schema = infer_schema(table := as_table(frame), Reading(kinds=dict(exact.items())))
        cells = Encoder(schema, table).cells(slice(None)) if len(frame) else np.empty(frame.shape)
        return KeptTable(name, written_columns(self.plan, name)[0], schema, cells)

    def _surveyed(self, name: str) -> tuple[TableLearner, Model, Block]:
        """A model of a table's columns and links, and all its rows with rare levels pooled."""
        frame, kinds = learnt_columns(self.plan, name, self._times)
        people = self.plan.people(name)
        fresh = dict.fromkeys(written_columns(self.plan, name)[1], "ignored")
        personal = self.personal
        if isinstance(personal, dict | list | tuple):
            stated = personal if isinstance(personal, dict) else dict.fromkeys(personal)
            bare = {str(key).removeprefix(f"{name}."): kind for key, kind in stated.items()}
            personal = {column: kind for column, kind in bare.items() if column in frame.columns}
        reading = Reading(kinds=dict((kinds | fresh).items()), personal=personal)
        with contextlib.closing(open_source(frame, None, None, reading, self.n_threads)) as opened:
            source = with_meanings(opened, kinds)
            if len(np.unique(people)) < len(people):
                source = Mapped(source, functools.partial(_of_people, people))
            dated = {added("first", key) for key in self.plan.keys.children_of(name)}
            structure = source.schema.cells_named(kinds.keys() - dated).tolist()
            protector = Protector.of(source, self.min_count, structure)
            learner = dataclasses.replace(self.learner, protector=protector)
            model: Model = learner.surveyed(source)
            rows = learner.protector.pooled(source.sample())
        return learner, model.adding(identifiers_of(frame, model.schema, len(frame))), rows

    def _scope(self, key: ForeignKey, lineage: dict[str, Ints]) -> str | None:
        """The largest table in which a row and the parent that it picks have the same ancestor."""
        rows, theirs = self.plan.rows[key], self.real[key.parent].lineage
        found = []
        for name in sorted(lineage.keys() & theirs.keys() - ({key.parent} & {key.table})):
            ours, other = lineage[name][rows >= 0], theirs[name][rows[rows >= 0]]
            varied = len(ours) >= _FEWEST_AGREEING and np.ptp(ours) > 0
            if varied and np.mean((ours == other) & (ours >= 0)) >= _AGREEMENT:
                found.append(name)
        return max(found, key=lambda name: len(self.plan.frames[name]), default=None)

    def _reference(self, key: ForeignKey, model: Model | None = None) -> Reference:
        """`model` is that of the key's table, for a kept parent."""
        plan, rows = self.plan, self.plan.rows[key]
        reference = Reference(
            key,
            float((rows >= 0).sum() / len(plan.frames[key.parent])),
            any(set(columns) <= set(key.columns) for columns in plan.keys.unique_in(key.table)),
            float((rows < 0).mean()),
            differs=tuple(
                other
                for other in plan.roles[key.table].early
                if other.parent == key.parent
                and not ((plan.rows[other] == rows) & (rows >= 0)).any()
            ),
        )
        if model is None or not draws_choice(plan, key):
            return reference
        column = next(x for x in model.schema.columns if x.name == added("choice", key))
        texts = key_texts(plan.frames[key.parent], key.parent_columns).fill_null("").to_list()
        return dataclasses.replace(
            reference, options=positions(column.levels[: column.n_named], texts)
        )

    def _choices(self, table: DrawnTable) -> Iterator[Reference]:
        plan, real = self.plan, self.real
        for at, choice in enumerate(table.choices):
            if draws_choice(plan, key := choice.key):
                yield choice
                continue
            assert table.main is not None
            before = {x.key: plan.rows[x.key] for x in table.early[: at + 1]}
            if scope := self._scope(key, lineage_of(before, real)):
                yield dataclasses.replace(choice, scope=scope)
                continue
            above, other = real[table.main.key.parent], real[key.parent]
            filled, parents = plan.rows[key] >= 0, self._groups(table)
            chosen = plan.rows[key][filled]
            context = taken(above.cells, plan.rows[table.main.key][filled])
            widths = np.append(other.own_widths, above.own_widths)
            block = _block(np.hstack([other.cells[chosen], context]))
            d = len(other.own_widths)
            strength = Neighbours(block, widths).association[:d, d:].max(axis=1)
            usable = (j for j in np.argsort(-strength).tolist() if widths[j] <= _MOST_LEVELS)
            wanted = tuple(j for j in usable if np.ptp(np.nan_to_num(block.cells[:, j])))
            rng = np.random.default_rng(self.learner.seed)
            repeats = concentrations(chosen, parents[filled], plan.people(table.name)[filled], rng)
            yield dataclasses.replace(choice, wanted=wanted[:_MOST_WANTED], repeats=repeats)

    def _late(self, reference: Reference) -> Reference:
        key, rows = reference.key, self.real[reference.key.table]
        scope, wanted = self._scope(key, rows.lineage), tuple[int, ...]()
        if key.table == key.parent:
            # The category in which a row most exceeds chance in agreeing with its parent.
            at = self.plan.rows[key]
            ours, theirs = rows.cells[at >= 0], rows.cells[at[at >= 0]]
            shuffled = np.random.default_rng(0).permutation(theirs)
            gain = ((ours == theirs).mean(axis=0) - (ours == shuffled).mean(axis=0)) * (
                rows.own_widths > 0
            )
            wanted = (int(gain.argmax()),) if gain.max() > 0.1 else ()
        return dataclasses.replace(reference, scope=scope, wanted=wanted)

    def _groups(self, table: DrawnTable) -> Ints:
        """A row without a parent is a group of its own."""
        assert table.main is not None
        rows = self.plan.rows[table.main.key]
        return np.where(rows >= 0, rows, rows.max() + 1 + np.arange(len(rows)))

    def _crossing(self, table: DrawnTable, mask: Mask) -> Links:
        """The links between inherited numbers and the table's own, over all its cells."""
        rows, columns = self.real[table.name], self.named[table.name]
        cells, d = np.hstack([rows.inherited, rows.cells]), rows.inherited.shape[1]
        numbers = [
            j for j in np.flatnonzero(rows.widths == 0).tolist() if "[rows: " not in columns[j].name
        ]
        if self.learner.links is None or not numbers or not numbers[0] < d <= numbers[-1]:
            return Links()
        schema = Schema(tuple(columns[j] for j in numbers), True)
        block = _block(cells[:, numbers], rows.people)
        found = links_of(Blocks.of(block, schema, None), Surveyor(schema)(block), "auto")
        rules = (
            _masked(mask, rule, block)
            for rule in found.rules
            if numbers[min(rule.cells)] < d <= numbers[max(rule.cells)]
            if isinstance(rule, Identity | Product | Order if table.main else Order)
        )
        return moved(Links(tuple(rules)), dict(enumerate(numbers)))

    def _with_inputs(self, table: DrawnTable, mask: Mask) -> DrawnTable:
        rows, crossing = self.real[table.name], self._crossing(table, mask)
        d = rows.inherited.shape[1]
        inputs = {j for rule in crossing.rules for j in rule.cells if j < d}
        if table.main is not None:
            block = _block(np.hstack([rows.inherited, rows.cells]))
            association = Neighbours(block, rows.widths).association
            above = len(self.real[table.main.key.parent].widths)
            strength = association[:d, d:].max(axis=1)
            strength[:above] = association[:above, above:].max(axis=1)
            usable = [j for j in np.argsort(-strength).tolist() if rows.widths[j] <= _MOST_LEVELS]
            inputs |= set(usable[:_MOST_INPUTS])
            first = added("first", table.main.key)
            inputs |= {j for j in range(above) if self.named[table.name][j].name.endswith(first)}
        places = {j: at for at, j in enumerate([*sorted(inputs), *range(d, len(rows.widths))])}
        return dataclasses.replace(
            table, inputs=(*sorted(inputs),), crossing=moved(crossing, places)
        )

    def _sequences(
        self, table: DrawnTable, cells: Floats, widths: Ints, mask: Mask, **options: Any
    ) -> Sequences:
        learner, groups = self.learner, self._groups(table)
        people = self.plan.people(table.name)[np.unique(groups, return_index=True)[1]]
        by_person = _PersonMask(
            self.min_count, mask.by_group, mask.days, calendars=mask.calendars, people=people
        )
        fit = SequenceFitter(
            learner.seed, bool(learner.trees), learner.advised, self.n_threads, by_person
        )
        return fit(cells, widths, groups, **options)

    def _choosing(self, table: DrawnTable, mask: Mask) -> Sequences | None:
        rows, inputs = self.real[table.name], main_inputs(table, self.real)
        parts = [rows.inherited[:, inputs], rows.cells[:, table.markers]]
        for choice in table.choices:
            other, wanted = self.real[choice.key.parent], list(choice.wanted)
            classes = classes_of(other.cells[:, wanted], other.own_widths[wanted])
            parts.append(taken(classes.astype(np.float64), rows.parents[choice.key]))
        if (cells := np.hstack(parts)).shape[1] == len(inputs):
            return None
        widths, constant = choosing_widths(table, self.real), range(len(inputs))
        return self._sequences(table, cells, widths, mask.of_others(), limits={}, constant=constant)

    def _rows(self, table: DrawnTable, mask: Mask) -> Sequences | None:
        rows, inputs, model = self.real[table.name], list(table.inputs), table.model
        d, places = len(inputs), range(len(model.schema.widths))
        constant = [*range(d), *(d + j for j in table.markers)]
        if len(constant) == d + len(places):
            return None
        links = moved(model.links, {j: d + j for j in places})
        columns = [*(self.named[table.name][j] for j in inputs), *model.schema.columns]
        options: dict[str, Any] = {"links": Links((*links.rules, *table.crossing.rules))}
        chosen = set(range(len(main_inputs(table, self.real)), d))
        for j in model.schema.cells_named([self._times[table.name] or ""]).tolist():
            # Choices are made first and in no order, so a time that they bound cannot rise.
            low, high = model.survey.low[j], model.survey.high[j]
            is_free = not table.crossing.linked_to(d + j) & chosen
            if is_free and not model.schema.widths[j] and low < high:
                options |= {"time": d + j, "period": (low, high)}
        return self._sequences(
            table,
            np.hstack([rows.inherited[:, inputs], rows.cells]),
            np.append(rows.widths[inputs], model.schema.widths),
            mask.of_others([*[-1] * d, *places]),
            limits=table.limits_after(rows.widths[inputs]),
            constant=constant,
            derived=DerivedInputs.of(tuple(columns)),
            **options,
        )

    def _name_cells(self, table: KeptTable | DrawnTable) -> None:
        found: list[Column] = []
        for reference in table.early if isinstance(table, DrawnTable) else ():
            above, key = self.named[reference.key.parent], reference.key
            is_main = isinstance(table, DrawnTable) and reference is table.main
            found += above if is_main else above[self.real[key.parent].inherited.shape[1] :]
        renamed = (
            dataclasses.replace(x, name=f"{table.name}.{x.name}") for x in table.schema.columns
        )
        self.named[table.name] = [*found, *renamed]

    def _drawn(self, name: str) -> DrawnTable:
        plan, role = self.plan, self.plan.roles[name]
        learner, model, rows = self._surveyed(name)
        table = DrawnTable(
            name,
            written_columns(plan, name)[0],
            len(rows.cells),
            model,
            self._reference(role.main) if role.main else None,
            tuple(self._reference(key, model) for key in role.choices),
            tuple(map(self._reference, role.late)),
        )
        parents, mask = {key: plan.rows[key] for key in role.early}, learner.protector.mask
        self.real[name] = rows_of(table, rows.cells, parents, plan.people(name), self.real)
        self._name_cells(table)
        table = dataclasses.replace(table, choices=tuple(self._choices(table)))
        table = self._with_inputs(table, mask)
        if table.main is not None:
            choosing = self._choosing(table, mask)
            return dataclasses.replace(table, choosing=choosing, rows=self._rows(table, mask))
        share = self.learner.most_rows(len(model.schema.widths)) / table.n_rows
        some = part_of(rows, uniform(np.arange(table.n_rows), learner.seed) < share)
        synthesizer = learner.synthesizer_fitter(model, self.n_threads)(some)
        return dataclasses.replace(table, model=model.adding(synthesizer))

    def _aggregates(self, table: DrawnTable) -> Iterator[Aggregate]:
        for key in (reference.key for reference in table.early):
            if isinstance(parent := self.tables[key.parent], DrawnTable):
                units = {j: limit.unit for j, limit in parent.limits.items()}
                cells = self.real[key.parent].cells, self.real[key.table].cells
                names = _numbers(parent), _numbers(table)
                yield from find_aggregates(key, self.plan.rows[key], cells, names, units)

    def __call__(self) -> RelatedTables:
        with progress.task("Learning tables", len(self.plan.roles)) as advance:
            for name, role in self.plan.roles.items():
                with about_table(name):
                    self.tables[name] = table = self._kept(name) if role.kept else self._drawn(name)
                if isinstance(table, KeptTable):
                    self.real[name] = kept_rows(table)
                    self._name_cells(table)
                advance()
        drawn = [table for table in self.tables.values() if isinstance(table, DrawnTable)]
        for table in drawn:
            self.tables[table.name] = dataclasses.replace(
                table, late=(*map(self._late, table.late),)
            )
        linked = drawn if self.learner.links is not None else []
        aggregates = tuple(found for table in linked for found in self._aggregates(table))
        tables = tuple(self.tables.values())
        return RelatedTables(tuple(self.plan.frames), self.plan.keys, tables, aggregates)


def _numbers(table: DrawnTable) -> dict[int, str]:
    """By cell, the names of the table's own numbers."""
    written = {column.name for column in table.columns}
    columns = enumerate(table.schema.columns)
    return {j: x.name for j, x in columns if x.kind == "number" and x.name in written}


def _require_stated_columns(frames: Frames, personal: Any) -> None:
    known = [f"{table}.{name}" for table, frame in frames.items() for name in frame.columns]
    bare = {name for frame in frames.values() for name in frame.columns}
    for name in personal if isinstance(personal, dict | list | tuple) else ():
        if name not in bare and name not in known:
            raise ValueError(
                f"personal names the unknown column {show(name)}. {suggest(name, known)}"
            )


def fit_related(
    frames: Frames,
    learner: TableLearner,
    *,
    keys: Any = "auto",
    keep: Any = "auto",
    personal: Any = "auto",
    min_count: int = 5,
    n_threads: int | None = None,
) -> RelatedTables:
    personal = [personal] if isinstance(personal, str) and personal != "auto" else personal
    _require_stated_columns(frames, personal)
    stated = [str(name) for name in personal] if isinstance(personal, dict | list | tuple) else []
    plan = plan_of(frames, checked_keys(frames, keys), keep, stated)
    learner = dataclasses.replace(learner, min_count=min_count)
    return RelatedFitter(plan, learner, personal, min_count, n_threads)()
