"""The links of a table: those stated, and those that all its rows keep, beyond chance."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Floats
from genlearn.core.limits import BUDGETS
from genlearn.core.messages import show
from genlearn.core.options import is_auto
from genlearn.core.threads import serial_blas
from genlearn.io.sources.base import Block, Source, Surveyor, pick_evenly
from genlearn.rules.base import Columns, Link, Statement, kinds
from genlearn.rules.links import Links, with_labels
from genlearn.table.schema import Column, Schema
from genlearn.table.survey import Survey, limits_of

# Links are sought in a sample and then checked on all. The search takes time with the
# square of the columns, so a wider table has only the links that are stated.
MOST_COLUMNS = 300


def stated_rules(option: Any) -> list[str] | None:
    """The rules of the option `links`, or None if it asks for no links at all."""
    if option is None:
        return None
    rules = [] if is_auto(option) else [option] if isinstance(option, str) else option
    if not isinstance(rules, list | tuple) or not all(isinstance(rule, str) for rule in rules):
        raise ValueError(
            f'links must be "auto", None or a list of rules such as "start <= end", not '
            f"{show(option)}."
        )
    return list(rules)


def _without_repeats(columns: Columns) -> Columns:
    """A row that is there twice is no more evidence, unless so few rows are possible."""
    n = len(columns.rows)
    matching = np.prod([((columns.distinct(j)[2] / n) ** 2).sum() for j in columns.by_cell])
    if matching * n > 0.1:
        return columns
    keys = np.zeros(n, np.uint64)
    for j in columns.by_cell:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + columns.distinct(j)[1].astype(np.uint64)
    first = np.sort(np.unique(keys, return_index=True)[1])
    if len(first) == n:
        return columns
    return Columns(columns.schema, columns.target, columns.limits, columns.rows[first], columns)


class _Found(NamedTuple):
    stated: list[Link]
    found: list[Link]


def _search(
    schema: Schema, target: Column | None, survey: Survey, rules: Sequence[str], block: Block
) -> _Found:
    columns = Columns(
        schema, target, limits_of(schema, survey), with_labels(block.cells, block.labels)
    )
    links: list[Link] = []
    with serial_blas():
        for rule in dict.fromkeys(rules):
            links += Statement(rule.strip(), columns).links(links)
        stated = len(links)
        if len(schema.columns) <= MOST_COLUMNS and len(block.cells):
            columns = _without_repeats(columns)
            for kind in kinds():
                links += kind.find(columns, links)
        for kind in kinds():
            links = kind.refined(columns, links)
    return _Found(links[:stated], links[stated:])


def as_part(links: Sequence[Link]) -> Links:
    for kind in kinds():
        links = kind.arranged(links)
    return Links(tuple(links))


def find_links(block: Block, schema: Schema, target: Column | None = None) -> Links:
    """The links of rows that are all at hand. Without a `target`, their labels play no part."""
    return as_part(_search(schema, target, Surveyor(schema)(block), (), block).found)


@dataclass(frozen=True, eq=False)
class _Record:
    """How many rows break a link, the first of them with its number, and a lookup's new pairs."""

    count: int
    number: int
    row: Floats | None
    pairs: Floats

    def __add__(self, other: "_Record") -> "_Record":
        first, pairs = self if self.count else other, np.vstack([self.pairs, other.pairs])
        return _Record(self.count + other.count, first.number, first.row, np.unique(pairs, axis=0))


@dataclass(frozen=True, eq=False)
class _Records:
    each: list[_Record]

    def __add__(self, other: "_Records") -> "_Records":
        return _Records([a + b for a, b in zip(self.each, other.each, strict=True)])


def _records(links: Sequence[Link], block: Block) -> _Records:
    rows, each = with_labels(block.cells, block.labels), []
    for link in links:
        broken, pairs = np.flatnonzero(link.broken(rows)), link.unseen(rows)
        number, row = (int(block.rows[broken[0]]), rows[broken[0]]) if len(broken) else (0, None)
        each.append(_Record(len(broken), number, row, pairs))
    return _Records(each)


def _refusal(link: Link, record: _Record, schema: Schema, target: Column | None) -> ValueError:
    columns = Columns(schema, target, {}, np.empty((0, 0)))
    row = record.row
    if row is None:
        where = f"{columns.name(link.cells[0])} comes with several values"
    else:
        cells = (f"{columns.name(j)} is {columns.value(j, row[j])}" for j in sorted(link.cells))
        more = f" and {record.count - 1:,} more" if record.count > 1 else ""
        where = f"in row {record.number} (counting from 0){more}; there {' and '.join(cells)}"
        where += link.elsewhere(columns, row)
    return ValueError(
        f"The link {show(link.text)} is broken: {where}. Correct the rows, or leave the rule out."
    )


def links_of(source: Source, survey: Survey, option: Any) -> Links:
    """The links that the option `links` asks for. Raises if a row breaks a stated one."""
    rules, schema, target = stated_rules(option), source.schema, source.target
    if rules is None or (not rules and len(schema.columns) > MOST_COLUMNS):
        return Links()
    pick = pick_evenly(source, BUDGETS.link_search_rows, 0)
    stated, found = source.on_sample(
        functools.partial(_search, schema, target, survey, rules), pick
    )
    if not stated and not found:
        return Links()
    records, kept = source.reduce(functools.partial(_records, stated + found)).each, []
    for link, record in zip(stated + found, records, strict=True):
        whole = link.extended(record.pairs)
        if whole is not None and not record.count:
            kept.append(whole)
        elif link in stated:
            raise _refusal(link, record, schema, target)
    return as_part(kept)
