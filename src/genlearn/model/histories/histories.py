"""The part that draws whole histories: a group's constants and length, and then its rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.messages import show, show_all
from genlearn.core.records import Part, record
from genlearn.io.sources.base import Block, Surveyor
from genlearn.mixture.joint import Given
from genlearn.model.abilities import Draw, learnt_from
from genlearn.model.histories.sequences import SequenceFitter, Sequences, constant_cells
from genlearn.model.model import Model, Training
from genlearn.model.protection.census import Extremes
from genlearn.model.protection.links import with_masked_gaps
from genlearn.model.protection.masking import Mask
from genlearn.model.protection.protector import safe_ends
from genlearn.model.synthesis.fitting import SynthesizerFitter
from genlearn.model.synthesis.synthesizer import Synthesizer
from genlearn.rules.finding import find_links
from genlearn.rules.links import Links
from genlearn.rules.order import Order
from genlearn.table.decoding import free_name
from genlearn.table.derived import DerivedInputs
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Limit, limits_of


@record("histories", lengths="2 inf >0")
@dataclass(frozen=True, eq=False)
class Histories(Part):
    """`heads` draws a group's constant cells and then its length, which lies within `lengths`.

    If `starts`, its first time comes before the length, which the end of the period cuts short.
    """

    heads: Synthesizer
    lengths: Floats
    rows: Sequences
    starts: bool = False

    does = "draw histories"

    @property
    def head_cells(self) -> list[int]:
        time = self.rows.time
        return [*self.rows.constant, *([time] if self.starts and time is not None else [])]

    def check(self, widths: Ints, n_classes: int) -> None:
        self.rows.check(widths)
        self.heads.check(np.append(widths[self.head_cells], 0), 1)

    def facts(self) -> dict[str, Any]:
        return {"generator": "chain"} | learnt_from(self.rows.n_rows)

    def head_sampler(self, given: Given, schema: Schema) -> Draw:
        """It draws rows of the table's cells, of which only `head_cells` are filled.

        Each row's label is its group's length.
        """
        places = {j: at for at, j in enumerate(self.head_cells)}
        constant, possible = self.rows.constant, self.rows.possible(given.limits)
        for j, condition in given.conditions.items():
            if j not in constant and condition.option != "bounds":
                names = [schema.columns[j].name for j in constant]
                others = f"Name one that does not: {show_all(names)}." if names else "So do all."
                raise ValueError(
                    f"given: {show(schema.columns[j].name)} changes within a history. {others} "
                    "Or filter the new rows afterwards."
                )
        limits = {at: possible[j] for j, at in places.items() if j in possible}
        limits[len(places)] = Limit(self.lengths[0], self.lengths[1], 1)
        conditions = {places[j]: c for j, c in given.conditions.items() if j in constant}
        draw = self.heads.sampler(given._replace(conditions=conditions, limits=limits))

        def draw_heads(n: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
            heads, cells = draw(n, rng)[0], np.full((n, len(self.rows.widths)), np.nan)
            cells[:, list(places)] = heads[:, :-1]
            return cells, self.rows.feasible(cells, heads[:, -1].astype(np.int64), given.limits)

        return draw_heads


def _head_model(model: Model, cells: list[int], heads: Block, mask: Mask) -> Model:
    """A model of nothing but the columns and links of the groups' constants and lengths."""
    columns = [model.schema.columns[j] for j in cells]
    length = Column(free_name("rows", [column.name for column in columns]), "number", "int64")
    schema = Schema((*columns, length), True)
    rules = tuple(
        dataclasses.replace(rule, cells=tuple(cells.index(j) for j in rule.cells))
        for rule in model.links.rules
        if set(rule.cells) <= set(cells)
    )
    # The table lists no order of two constants that a time lies between.
    found = find_links(heads, schema).rules if model.links.rules else ()
    listed = [set(rule.cells) for rule in rules]
    orders = (rule for rule in found if isinstance(rule, Order) and set(rule.cells) not in listed)
    rules = *(with_masked_gaps(mask, order, heads) for order in orders), *rules
    surveyed = mask(heads, schema.widths).cells.copy()
    if mask.by_group:
        # Lengths end where the table's own counters of them do.
        extremes = Extremes.of(heads.cells[:, -1], None, None, mask.min_count)
        shortest, longest = safe_ends(length, extremes, mask.min_count)
        surveyed[:, -1] = np.fmax(np.fmin(heads.cells[:, -1], longest), shortest)
    survey = Surveyor(schema)(heads._replace(cells=surveyed))
    training = Training(np.array([float(len(heads.cells))]))
    return Model(schema, None, survey, training, (Links(rules),))


def has_key(schema: Schema) -> bool:
    """Whether rows come in groups that new ones should form too."""
    return schema.grouping is not None and schema.grouping.kind == "key"


def fit_histories(fitter: SynthesizerFitter, rows: Block) -> Histories | None:
    """From `rows` that are whole groups, unless too few have more than one row."""
    model, groups, grouping = fitter.model, rows.groups, fitter.model.schema.grouping
    assert groups is not None and grouping is not None
    first, lengths = np.unique(groups, return_index=True, return_counts=True)[1:]
    if np.count_nonzero(lengths > 1) < (fitter.mask.min_count if fitter.mask.by_group else 1):
        return None
    constant = constant_cells(rows.cells, groups)
    times = model.schema.cells_named([grouping.time] if grouping.time else []).tolist()
    time = next((j for j in times if j not in constant and not model.schema.widths[j]), None)
    weights = None if rows.weights is None else rows.weights[first]
    cells, of_head = rows.cells[first], list(constant)
    if time is not None:
        np.fmin.at(cells[:, time], np.searchsorted(groups[first], groups), rows.cells[:, time])
        of_head += [time] * (len(np.unique(cells[:, time])) > 1)
    cells = np.ascontiguousarray(np.column_stack([cells[:, of_head], lengths]), np.float64)
    # Without groups, a weight would count as so many people.
    people = None if weights is None else groups[first]
    heads = Block(cells, None, weights, range(len(first)), people)
    mask = fitter.mask.of_others(of_head)
    of_heads = _head_model(model, of_head, heads, mask)
    limit = limits_of(of_heads.schema, of_heads.survey)[len(of_head)]
    options: dict[str, Any] = {"constant": constant, "links": model.links, "weights": rows.weights}
    options["derived"] = DerivedInputs.of(model.schema.columns)
    if time is not None:
        options |= {"time": time, "period": (model.survey.low[time], model.survey.high[time])}
    fit_rows = SequenceFitter(
        fitter.seed, bool(fitter.trees), fitter.learner, fitter.n_threads, fitter.mask
    )
    limits = limits_of(model.schema, model.survey)
    return Histories(
        dataclasses.replace(fitter, model=of_heads, mask=mask)(heads),
        np.array([max(limit.low, 1), limit.high]),
        fit_rows(rows.cells, model.schema.widths, groups, limits, **options),
        starts=time in of_head,
    )
