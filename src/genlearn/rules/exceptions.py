"""Links that nearly all rows keep, by random sample consensus.

A small sample is likely to have no exception to a link, so the exact search finds it there. The
rows that break such links are set aside, and the search is run once more on all the others.
"""

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.core.limits import BUDGETS
from genlearn.io.sources.base import Block, part_of
from genlearn.rules.base import Link
from genlearn.rules.finding import as_part, find_links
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
# New rows have no exception to a formula, so there must be fewer for those to be left out.
_MOST_DRAWN_EXCEPTIONS, _DRAWN_SAMPLES, _FEWEST_ROWS = 0.02, 5, 200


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


def with_usual_formulas(links: Links, rows: Block, schema: Schema, seed: int) -> Links:
    """`links`, and the formulas that only a few rows break, among cells that none of them ties."""
    n, rng, rules = len(rows.cells), np.random.default_rng(seed), list(links.rules)
    if n < _FEWEST_ROWS or np.count_nonzero(schema.widths == 0) < 2:
        return links
    every = with_labels(rows.cells, None)
    for _ in range(_DRAWN_SAMPLES):
        sample = part_of(rows, rng.choice(n, _SAMPLE_SIZES[0], replace=False))
        tied = {j for rule in rules if not isinstance(rule, Order) for j in rule.cells}
        for link in find_links(sample, schema).listed:
            free = is_formula(link) and tied.isdisjoint(link.cells)
            if free and 0 < link.broken(every).mean() <= _MOST_DRAWN_EXCEPTIONS:
                rules.append(link)
    return as_part(rules) if len(rules) > len(links.rules) else links


def links_with_exceptions(rows: Block, schema: Schema, rng: np.random.Generator) -> Links:
    n = len(rows.cells)
    aside = np.zeros(n, bool)
    for size in (size for size in _SAMPLE_SIZES if size < n):
        for link in find_links(part_of(rows, rng.choice(n, size, replace=False)), schema).listed:
            if link.broken(with_labels(rows.cells, None)).mean() <= MOST_EXCEPTIONS:
                aside |= exceptions(link, rows.cells)
    rest = rng.permutation(np.flatnonzero(~aside))[: BUDGETS.link_search_rows]
    found = find_links(part_of(rows, np.sort(rest)), schema)
    every = with_labels(rows.cells, None)
    return Links(tuple(r for r in found.rules if r.broken(every).mean() <= MOST_EXCEPTIONS))
