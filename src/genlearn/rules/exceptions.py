"""Links that nearly all rows keep, by random sample consensus.

A small sample is likely to have no exception to a link, so the exact search finds it there. The
rows that break such links are set aside, and the search is run once more on all the others.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.limits import BUDGETS
from genlearn.io.sources.base import Block, part_of
from genlearn.rules.base import Link
from genlearn.rules.blank import Blank
from genlearn.rules.date_part import DatePart
from genlearn.rules.finding import find_links
from genlearn.rules.identity import Identity
from genlearn.rules.links import Links, with_labels
from genlearn.rules.lookup import Keyed
from genlearn.rules.order import Order
from genlearn.rules.product import Product
from genlearn.table.schema import Schema

MOST_EXCEPTIONS = 0.03
_SAMPLE_SIZES = (60,) * 6 + (150,) * 4 + (400,) * 2
# A key's value is a rule only if so many rows keep it for each one that breaks it.
_KEPT_FOR_EACH = 5
# New rows have no exception to a link, so there must be fewer for those to be left out.
_MOST_DRAWN_EXCEPTIONS, _MOST_OF_MINORITY, _FEWEST_ROWS = 0.02, 0.1, 200
_DRAWN_SAMPLE_SIZES = (60,) * 5 + (150,) * 2
# An order of this `sharpness` is a rule, and no mere habit.
SHARP = 20.0
_ONE_SIDED, _CHANCE = 0.95, 1e-4


def is_formula(link: Link) -> bool:
    return isinstance(link, Identity | Product)


def exceptions(link: Link, cells: Floats) -> Bools:
    """The rows that break a link which the rows like them keep."""
    broken = link.broken(with_labels(cells, None))
    if not isinstance(link, Keyed):
        return broken
    keys = np.unique(cells[:, link.cells[0]], return_inverse=True)[1]
    kept, breaking = np.bincount(keys, ~broken), np.bincount(keys, broken)
    return np.asarray(broken & (kept >= _KEPT_FOR_EACH * breaking)[keys])


def sharpness(order: Order, cells: Floats, breaches: Ints) -> Floats:
    """For each breach: the rows that lie as near the order's edge on its right side, per breach.

    Rows thin out gradually across an order that is a mere habit, so this stays small.
    """
    slack = order.residual(with_labels(cells, None))
    kept = np.searchsorted(np.sort(slack[slack > 0]), -slack[breaches], "right")
    return np.asarray(kept / len(breaches))


def have_more_in_common(
    cells: Floats, widths: Ints, rows: Ints, known: Collection[int], chance: float = _CHANCE
) -> bool:
    """Whether a column but the `known` tells these rows from the rest. Errors strike at random."""
    for k in sorted(set(range(len(widths))).difference(known)):
        column = cells[:, k]
        every, some = column[~np.isnan(column)], column[rows][~np.isnan(column[rows])]
        if len(some) < 3:
            continue
        if widths[k]:
            low = high = np.bincount(some.astype(np.int64)).argmax()
        else:
            low, high = np.quantile(some, [0.1, 0.9], method="nearest")
        usual = ((every >= low) & (every <= high)).mean()
        # The rows that chose the level or the range are no evidence.
        chosen = 1 if widths[k] else 2
        n = len(some) - chosen
        share = (((some >= low) & (some <= high)).sum() - chosen) / n
        if share >= max(2 * usual, 0.5) and len(widths) * _tail(n, share, usual) < chance:
            return True
    return False


def _tail(n: int, share: float, usual: float) -> float:
    """Chernoff's bound on the chance of such a share among `n` rows."""
    rest = (1 - share) * np.log((1 - share) / (1 - usual)) if share < 1 else 0.0
    return float(np.exp(-n * (share * np.log(share / usual) + rest)))


def are_systematic(link: Link, cells: Floats, widths: Ints, breaches: Ints) -> bool:
    """Whether a link's exceptions have a cause, such as a term that a sum lacks, and are real."""
    if isinstance(link, Identity):
        over, n = link.residual(with_labels(cells[breaches], None)) > 0, len(breaches)
        share = max(over.mean(), 1 - over.mean())
        if share >= _ONE_SIDED and 2 * _tail(n, share, 0.5) < _CHANCE:
            return True
    return have_more_in_common(cells, widths, breaches, link.cells)


def _candidates(
    rows: Block, schema: Schema, sizes: Sequence[int], rng: np.random.Generator
) -> Iterator[Link]:
    n = len(rows.cells)
    for size in (size for size in sizes if size < n):
        yield from find_links(part_of(rows, rng.choice(n, size, replace=False)), schema).listed


def _links_without(aside: Bools, rows: Block, schema: Schema, rng: np.random.Generator) -> Links:
    rest = rng.permutation(np.flatnonzero(~aside))[: BUDGETS.link_search_rows]
    return find_links(part_of(rows, np.sort(rest)), schema)


def links_with_exceptions(rows: Block, schema: Schema, rng: np.random.Generator) -> Links:
    every, aside = with_labels(rows.cells, None), np.zeros(len(rows.cells), bool)
    for link in _candidates(rows, schema, _SAMPLE_SIZES, rng):
        if link.broken(every).mean() <= MOST_EXCEPTIONS:
            aside |= exceptions(link, rows.cells)
    found = _links_without(aside, rows, schema, rng).rules
    return Links(tuple(rule for rule in found if rule.broken(every).mean() <= MOST_EXCEPTIONS))


def _is_for_draws(link: Link, every: Floats, widths: Ints) -> bool:
    """Whether new rows are better without its exceptions. `every` and `widths` end in the class."""
    breaches = np.flatnonzero(link.broken(every))
    if not 0 < len(breaches) <= _MOST_DRAWN_EXCEPTIONS * len(every):
        return False
    # Without its formula, hardly any new row would add up.
    if is_formula(link):
        return True
    if isinstance(link, Order):
        is_rule = np.median(sharpness(link, every[:, :-1], breaches)) >= SHARP
    else:
        # The exceptions must not be most of what there is to a rare value.
        cell = every[:, link.cells[1]]
        said = np.isnan(cell) if isinstance(link, Blank) else cell[~np.isnan(cell)]
        minority = len(said) - np.unique(said, return_counts=True)[1].max()
        is_rule = len(breaches) <= _MOST_OF_MINORITY * minority
    return bool(is_rule) and not have_more_in_common(every, widths, breaches, link.cells)


def _is_free(link: Link, rules: Sequence[Link]) -> bool:
    """Whether these rules leave it open how the link's cells are drawn."""
    cells, known = set(link.cells), Links(tuple(rules))
    if is_formula(link):
        return all(isinstance(rule, Order) or cells.isdisjoint(rule.cells) for rule in rules)
    if any(cells <= set(rule.cells) for rule in rules):
        return False
    taken = {rule.dependent for rule in rules}.union(*(order.cells for order in known.tight))
    return isinstance(link, Order) or (
        link.dependent not in taken and link.cells[0] not in known.following(link.cells[1:])
    )


def _for_draws(link: Link, schema: Schema) -> Link | None:
    if isinstance(link, Order):
        # A small sample knows too few of its gaps.
        return dataclasses.replace(link, gaps=np.empty(0))
    # Emptiness that only stands for the rare levels is no link.
    hidden = isinstance(link, Blank) and any(schema.columns[j].rare for j in link.cells)
    return None if hidden else link


def usual_links(links: Links, rows: Block, schema: Schema, seed: int) -> Links:
    """Those that only a few `rows` break, and that may join `links`. Rare levels must be pooled."""
    if len(rows.cells) < _FEWEST_ROWS:
        return Links()
    rare = [column.n_named if column.rare else np.inf for column in schema.columns]
    rows = rows._replace(cells=np.where(rows.cells == rare, np.nan, rows.cells))
    every, widths = with_labels(rows.cells, rows.labels), np.append(schema.widths, 1)
    rng, rules, aside = np.random.default_rng(seed), list(links.rules), np.zeros(len(every), bool)

    def usual(found: Iterable[Link]) -> Iterator[Link]:
        for link in filter(None, (_for_draws(link, schema) for link in found)):
            if _is_free(link, rules) and _is_for_draws(link, every, widths):
                yield link

    for link in usual(_candidates(rows, schema, _DRAWN_SAMPLE_SIZES, rng)):
        if isinstance(link, Keyed | DatePart):
            aside |= exceptions(link, rows.cells)
        else:
            rules.append(link)
    # A small sample knows too few of a lookup's keys.
    if aside.any():
        for link in usual(_links_without(aside, rows, schema, rng).listed):
            rules.append(link)
    return Links(tuple(rules[len(links.rules) :]))
