"""Links that were found in the real rows, without the keys and gaps that few people hold."""

import dataclasses
from typing import Any

import numpy as np

from genlearn.core.arrays import Bools, Floats
from genlearn.io.sources.base import Block, part_of
from genlearn.model.protection.census import frequencies, holders
from genlearn.model.protection.levels import MOST_REPLACED
from genlearn.model.protection.masking import Mask
from genlearn.model.protection.protector import Protector
from genlearn.rules.base import LABEL, Link
from genlearn.rules.blank import Blank
from genlearn.rules.date_part import DatePart
from genlearn.rules.links import Links, with_labels
from genlearn.rules.lookup import Keyed
from genlearn.rules.often_equal import OftenEqual
from genlearn.rules.order import Order
from genlearn.rules.product import Product
from genlearn.rules.scale import Scale, ranges_of
from genlearn.table.meanings.calendar import DAY


def _recoded(protector: Protector, j: int, codes: Floats) -> Floats:
    """The codes among the pooled levels, and NaN for a rare one."""
    if (pooled := protector.codes.get(j)) is None:
        return codes
    named = np.append(np.where(pooled < pooled.max(), pooled, np.nan), np.nan)
    return np.asarray(named[np.nan_to_num(codes, nan=-1).astype(np.int64)])


def _is_common(mask: Mask, keys: Floats, held: Floats, rows: Block) -> Bools:
    """Which of the ascending `keys` are `held` by enough of the people in `rows`."""
    places = np.where(np.isin(held, keys), keys.searchsorted(held), len(keys))
    people = holders(places, len(keys) + 1, mask.groups(rows), frequencies(rows))[:-1]
    return np.asarray(people >= mask.min_count)


def _are_many(mask: Mask, chosen: Bools, rows: Block) -> bool:
    """Whether the `chosen` rows are those of enough people."""
    return bool(_is_common(mask, np.ones(1), chosen.astype(np.float64), rows)[0])


def _without_rare_keys(protector: Protector, link: Keyed, rows: Block) -> Keyed | None:
    key, cell = link.cells
    keys, values = _recoded(protector, key, link.keys), link.values
    # The census knows all levels, and only the sample tells of numbers and classes.
    common = ~np.isnan(keys)
    if key == LABEL or not protector.widths[key]:
        held = with_labels(rows.cells, rows.labels)[:, key] if key == LABEL else rows.cells[:, key]
        common = _is_common(protector.mask, keys, held, rows)
    common |= np.isnan(link.keys)
    if isinstance(link, Blank):
        # Its text names the keys that empty the cell.
        is_lost = (values[~common] == 1).any()
    else:
        values = _recoded(protector, cell, values)
        is_lost = link.counts[~common].sum() > MOST_REPLACED * link.counts.sum()
    if is_lost or np.isnan(values[common]).all():
        return None
    kept: dict[str, Any] = {"keys": keys, "values": values, "counts": link.counts}
    return dataclasses.replace(link, **{name: each[common] for name, each in kept.items()})


def _without_rare_parts(protector: Protector, link: DatePart, rows: Block) -> DatePart | None:
    date, cell = link.cells
    parts = dataclasses.replace(link, values=link.keys, offset=None).value_of(rows.cells[:, date])
    values = _recoded(protector, cell, link.values)
    kept = _is_common(protector.mask, link.keys, parts, rows) & ~np.isnan(values)
    if not kept.any() and link.offset is None:
        return None
    first, last = (int(end * link.unit // DAY) for end in protector.ends[date])
    return dataclasses.replace(
        link, keys=link.keys[kept], values=values[kept], first=first, last=last
    )


def _among_named_levels(protector: Protector, link: OftenEqual) -> OftenEqual:
    def recoded(codes: Floats, cell: int, other: int) -> Floats:
        codes, pooled = _recoded(protector, other, codes), protector.codes.get(cell)
        return codes if pooled is None else np.append(codes[pooled < pooled.max()], np.nan)

    forward = recoded(link.forward, *link.cells)
    backward = recoded(link.backward, *link.cells[::-1])
    return dataclasses.replace(link, forward=forward, backward=backward)


def _with_coarse_gap(protector: Protector, link: OftenEqual, rows: Block) -> OftenEqual:
    """A median of gaps is somebody's gap. Where few people differ, any guess is near enough."""
    if len(link.forward):
        return link
    differs = abs(np.subtract(*rows.cells[:, link.cells].T)) > 0
    low, high = protector.ends.get(link.dependent, (0.0, 1.0))
    gap = link.gap if _are_many(protector.mask, differs, rows) else high - low
    return dataclasses.replace(link, gap=float(f"{gap:.1e}"))


def without_rare_result(mask: Mask, link: Product, rows: Block) -> Product:
    x = rows.cells[:, link.cells]
    held = np.isnan(link.solved(x, 0)) & (x[:, 0] == link.undefined)
    is_kept = link.undefined == 0 or _are_many(mask, held, rows)
    return link if is_kept else dataclasses.replace(link, undefined=None)


def _with_masked_ranges(protector: Protector, link: Scale, rows: Block) -> Scale | None:
    """Each level has extremes of its own. A level of few people gets no range."""
    (key, cell), mask = link.cells, protector.mask.of_others(link.cells[1:])
    keys, values = with_labels(rows.cells, rows.labels)[:, link.cells].T
    keys = np.where(np.isnan(values), np.nan, _recoded(protector, key, keys))
    levels = np.arange(len(link.low) if key == LABEL else protector.widths[key], dtype=np.float64)
    if not (common := _is_common(mask, levels, keys, rows)).any():
        return None
    masked, numbers = np.full(len(keys), np.nan), rows._replace(cells=rows.cells[:, [cell]])
    for level in levels[common]:
        at = keys == level
        masked[at] = mask(part_of(numbers, at), np.zeros(1, np.int64)).cells[:, 0]
    return Scale(link.text, link.cells, *ranges_of(keys, masked, len(levels)))


def with_masked_gaps(mask: Mask, link: Order, rows: Block) -> Order:
    gaps = np.round(link.residual(with_labels(rows.cells, rows.labels)), 9)[:, None]
    if not len(link.gaps) or np.isnan(gaps).all():
        return dataclasses.replace(link, gaps=np.empty(0))
    gaps = mask.of_others()(rows._replace(cells=gaps), np.zeros(1, np.int64)).cells
    return dataclasses.replace(link, gaps=np.nanquantile(gaps, np.linspace(0, 1, len(link.gaps))))


def protected_links(protector: Protector, links: Links, rows: Block) -> Links:
    """`rows` are a sample whose numbers are exact. Other kinds of link hold no value or level."""
    if protector.schema is None:
        return links

    def protected(link: Link) -> Link | None:
        if any(np.isnan(protector.ends.get(j, (0, 0))[0]) for j in link.cells):
            return None
        match link:
            case Keyed():
                return _without_rare_keys(protector, link, rows)
            case DatePart():
                return _without_rare_parts(protector, link, rows)
            case OftenEqual():
                return _among_named_levels(protector, _with_coarse_gap(protector, link, rows))
            case Product():
                return without_rare_result(protector.mask, link, rows)
            case Scale():
                return _with_masked_ranges(protector, link, rows)
            case Order():
                return with_masked_gaps(protector.mask, link, rows)
        return link

    return Links(tuple(filter(None, map(protected, links.rules))))
