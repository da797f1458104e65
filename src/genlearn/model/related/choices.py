"""Picking the parent of a further foreign key: by wanted attributes, popularity and repeats.

Repeats follow a Chinese restaurant process, first among siblings and then within a person.
"""

import itertools

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.model.related.frames import EMPTY

# A wanted number is matched by its place among so many quantiles.
_QUANTILES = 5
_SWAPS = 60


def classes_of(cells: Floats, widths: Ints) -> Ints:
    """Levels as they are and numbers by quantile, with the last of `class_widths` for missing."""
    classes = np.empty(cells.shape, np.int64)
    for j, (x, width) in enumerate(zip(cells.T, class_widths(widths), strict=True)):
        known = np.sort(x[~np.isnan(x)])
        codes = x if widths[j] else known.searchsorted(x) * _QUANTILES // max(len(known), 1)
        classes[:, j] = np.where(np.isnan(x), width - 1, codes)
    return classes


def class_widths(widths: Ints) -> Ints:
    return np.where(widths, widths, _QUANTILES) + 1


def row_codes(columns: Floats | Ints) -> Ints:
    """A code that equal rows share."""
    codes = np.zeros(len(columns), np.int64)
    for column in columns.T:
        values, places = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(values) + places, return_inverse=True)[1]
    return codes


def ranks_within(codes: Ints) -> Ints:
    """How many earlier rows have the same code."""
    order, ranks = np.argsort(codes, kind="stable"), np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - codes[order].searchsorted(codes[order])
    return ranks


def _matched(wanted: Ints, offered: Ints, rng: np.random.Generator) -> Ints:
    """For each row a different one of those offered, alike in as many first classes as can be."""
    found = np.full(len(wanted), EMPTY)
    asking, free = rng.permutation(len(wanted)), rng.permutation(len(offered))
    for depth in range(wanted.shape[1], -1, -1):
        codes = row_codes(np.vstack([wanted[asking, :depth], offered[free, :depth]]))
        sides = np.split(codes, [len(asking)])
        first, second = (side * len(codes) + ranks_within(side) for side in sides)
        _, served, taken = np.intersect1d(first, second, assume_unique=True, return_indices=True)
        found[asking[served]] = free[taken]
        asking, free = np.delete(asking, served), np.delete(free, taken)
    return found


def _apportioned(shares: Floats | Ints, total: int, rng: np.random.Generator) -> Ints:
    """By systematic sampling."""
    sums = np.cumsum(shares)
    ends = np.floor(sums / sums[-1] * total + rng.random())
    return np.asarray(np.diff(ends, prepend=0), np.int64)


def places_for(popularity: Ints, total: int, unique: bool, rng: np.random.Generator) -> Ints:
    """The drawn numbers of children, made to add up. Rows of one or none keep that if they can."""
    if unique:
        return (np.argsort(np.argsort(rng.random(len(popularity)) - popularity)) < total) * 1
    first = np.minimum(popularity, 1)
    if total >= first.sum() and (popularity > 1).any():
        return first + _apportioned(popularity - first, total - first.sum(), rng)
    return _apportioned(popularity + (not popularity.any()), total, rng)


def picked(
    wanted: Ints, offered: Ints, places: Ints, leaders: Ints, rng: np.random.Generator
) -> Ints:
    """A parent for each row, of which each is taken as often as it has `places`.

    Rows with one leader get one parent, so long as some parent has room for them all.
    """
    found, places = np.full(len(wanted), EMPTY), places.copy()
    sizes = np.bincount(leaders, minlength=len(leaders))
    for size in [*np.unique(sizes[sizes > 1])[::-1], 1]:
        asking = np.flatnonzero(sizes == size if size > 1 else found == EMPTY)
        free = np.arange(len(places)).repeat(places // size)
        found[asking] = np.append(free, EMPTY)[_matched(wanted[asking], offered[free], rng)]
        served = found[asking][found[asking] >= 0]
        places -= size * np.bincount(served, minlength=len(places))
        found = found[leaders] if size > 1 else found
    return found


def _earlier(parents: Ints, people: Ints) -> tuple[Ints, Ints, Ints]:
    """An order of the rows, and in it how many siblings and other rows of a person precede each."""
    order = np.lexsort((parents, people))
    siblings = ranks_within(parents[order])
    return order, siblings, ranks_within(people[order]) - siblings


def _concentration(earlier: Ints, repeats: Bools, by_chance: Bools) -> float:
    """That under which as many rows repeat an earlier choice, beyond those that do by chance."""
    from scipy.optimize import brentq

    excess = int(repeats.sum()) - int(by_chance.sum())
    if excess <= 3 * np.sqrt(by_chance.sum() + 1):
        return np.inf

    def surplus(log_concentration: float) -> float:
        return float((earlier / (earlier + np.exp(log_concentration)))[~by_chance].sum() - excess)

    return float(np.exp(brentq(surplus, -10, 30) if surplus(-10) > 0 else -10))


def concentrations(chosen: Ints, parents: Ints, people: Ints, rng: np.random.Generator) -> Floats:
    """Those of repeats among siblings, and among a person's other rows."""
    order, siblings, others = _earlier(parents, people)

    def repeats(choices: Ints) -> tuple[Bools, Bools]:
        near, far = (
            ranks_within(row_codes(np.column_stack([within[order], choices]))) > 0
            for within in (parents, people)
        )
        return near, far & ~near

    real, shuffled = repeats(chosen[order]), repeats(rng.permutation(chosen))
    return np.array(list(map(_concentration, (siblings, others), real, shuffled)))


def leaders_of(
    parents: Ints, people: Ints, concentration: Floats, rng: np.random.Generator
) -> Ints:
    """For each row, the first one whose choice it repeats, which may be itself."""
    order, siblings, others = _earlier(parents, people)
    at = np.arange(len(order))
    follows = at.copy()
    for earlier, end, each in ((others, at - siblings, 1), (siblings, at, 0)):
        repeats = rng.random(len(at)) < earlier / (earlier + concentration[each])
        follows[repeats] = end[repeats] - 1 - rng.integers(earlier[repeats])
    while (follows[follows] != follows).any():
        follows = follows[follows]
    leaders = np.empty_like(follows)
    leaders[order] = order[follows]
    return leaders


def picked_within(scopes: Ints, offered: Ints, weights: Floats, rng: np.random.Generator) -> Ints:
    """For each row, one of the parents that have its scope, by their weights."""
    order = np.argsort(offered, kind="stable")
    sums = np.append(0, np.cumsum(weights[order]))
    first, end = (offered[order].searchsorted(scopes, side) for side in ("left", "right"))
    at = sums.searchsorted(rng.uniform(sums[first], sums[end]), "right") - 1
    return np.where((first < end) & (scopes >= 0), order[np.clip(at, first, end - 1)], EMPTY)


def without_repeats(chosen: Ints, others: Ints, rng: np.random.Generator) -> Ints:
    """Swap choices until no two rows with one code in `others` have the same, if that can be."""
    chosen, filled = chosen.copy(), np.flatnonzero(chosen >= 0)
    base = others * (chosen.max(initial=0) + 1)
    for _ in range(_SWAPS):
        pairs = (base + chosen)[filled]
        if not len(wrong := filled[ranks_within(pairs) > 0]):
            break
        partners = rng.choice(filled, len(wrong), replace=False)
        new = np.array([base[wrong] + chosen[partners], base[partners] + chosen[wrong]])
        good = ~np.isin(new, pairs).any(axis=0) & ~np.isin(partners, wrong)
        wrong, partners = wrong[good], partners[good]
        chosen[wrong], chosen[partners] = chosen[partners], chosen[wrong]
    return chosen


def depths_of(parents: Ints) -> Ints:
    """In a table that refers to itself. A row on a cycle counts as the child of a root."""
    at = np.arange(len(parents))
    above = np.where(parents < 0, at, parents)
    depths = (above != at) * 1
    roots = depths == 0
    for _ in range(len(at).bit_length()):
        depths, above = depths + depths[above], above[above]
    return np.where(roots[above], depths, 1)


def forest(
    depths: Floats, popularity: Ints, classes: Ints, unique: bool, rng: np.random.Generator
) -> Ints:
    """A parent for each row from the level above it, with its classes where that can be."""
    found, order = np.full(len(depths), EMPTY), np.argsort(depths, kind="stable")
    levels = np.split(order, np.flatnonzero(np.diff(depths[order])) + 1)
    for above, level in itertools.pairwise(levels):
        places = places_for(popularity[above], len(level), unique, rng)
        at = picked(classes[level], classes[above], places, np.arange(len(level)), rng)
        found[level] = np.append(above, EMPTY)[at]
    return found
