"""Stratified folds: the one place that decides which rows are held out."""

import bisect
from typing import Protocol

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints

_ENOUGH_HELD = 10_000
# Among so many effective groups, none has over a tenth of the rows.
_ENOUGH_GROUPS = 100
_FEWEST_GROUPS, _LEAST_CAP = 5, 10


def held_out_counts(strata: Ints, counts: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """Stratified folds of rows that each stand for `counts` rows: how many each fold holds out.

    The result is (folds, n). Folds take turns within each stratum, so each leaves some of every
    stratum to learn from. A row of no stratum (-1) is never held out, nor is a stratum's only row.
    """
    order, ends = np.lexsort((rng.random(len(counts)), strata)), np.empty_like(counts)
    ends[order] = np.cumsum(counts[order])
    turns = n_folds - 1 - np.arange(n_folds)[:, None]
    held = (ends + turns) // n_folds - (ends - counts + turns) // n_folds
    return np.asarray(held * ((strata >= 0) & (np.bincount(strata + 1, counts)[strata + 1] > 1)))


def stratified_folds(strata: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """The fold that holds each row out, or -1 for none."""
    held = held_out_counts(strata, np.ones_like(strata), n_folds, rng)
    return np.where(held.any(axis=0), held.argmax(axis=0), -1)


class Splittable(Protocol):
    """What a split needs of a block of rows."""

    @property
    def cells(self) -> Floats: ...

    @property
    def labels(self) -> Ints | None: ...

    @property
    def groups(self) -> Ints | None: ...


def _members(groups: Ints | None, n_folds: int) -> Ints | None:
    """Each row's group from 0, unless there are too few to go round, or each has one row."""
    if groups is None:
        return None
    distinct, members = np.unique(groups, return_inverse=True)
    return members if n_folds <= len(distinct) < len(groups) else None


def group_folds(strata: Ints, members: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """Folds of whole groups, each of which counts in the rarest stratum that it has a row of."""
    counts = np.bincount(strata + 1).astype(np.float64)
    counts[0] = np.inf
    order = np.argsort(-counts[strata + 1], kind="stable")
    of_group = np.zeros(members.max() + 1, int)
    of_group[members[order]] = strata[order]
    folds = np.where(strata >= 0, stratified_folds(of_group, n_folds, rng)[members], -1)
    # A stratum that lies wholly in one fold would leave that fold nothing to learn it from.
    places = np.unique(strata * (n_folds + 1) + folds + 1) // (n_folds + 1)
    return np.where(np.bincount(places + 1)[strata + 1] > 1, folds, -1)


def folds_of(rows: Splittable, n_folds: int, rng: np.random.Generator) -> Ints:
    """The fold that holds each row out within a fit, or -1 for none. Classes are the strata."""
    strata = np.zeros(len(rows.cells), np.int64) if rows.labels is None else rows.labels
    if (members := _members(rows.groups, n_folds)) is not None:
        folds = group_folds(strata, members, n_folds, rng)
        # Where most classes are one group each, it is the groups themselves that are told apart.
        if np.count_nonzero(folds >= 0) >= np.count_nonzero(strata >= 0) / 2:
            return folds
    return stratified_folds(strata, n_folds, rng)


def folds_by_value(
    values: Floats, n_folds: int, rng: np.random.Generator, groups: Ints | None = None
) -> Ints:
    """Each fold takes one of every `n_folds` rows with neighbouring values, or groups by mean."""
    if (members := _members(groups, n_folds)) is not None:
        means = np.bincount(members, values) / np.bincount(members)
        return folds_by_value(means, n_folds, rng)[members]
    ranks = np.lexsort((rng.random(len(values)), values)).argsort()
    # Rows that are left over join the last stratum, and so are held out too.
    strata = np.minimum(ranks // n_folds, max(len(values) // n_folds - 1, 0))
    return np.maximum(stratified_folds(strata, n_folds, rng), 0)


def effective_groups(sizes: Ints) -> float:
    """Kish's effective number: so many groups of one size would give a mean as sure."""
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))


def surplus_rows(groups: Ints, rng: np.random.Generator, labels: Ints | None = None) -> Bools:
    """The rows to leave out, so that the others stand for new groups and not for a few large ones.

    Groups are cut to the largest size at which half of them are effective, or enough. Each keeps
    its shares of the classes, and a row of every one.
    """
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    strata = np.zeros(len(groups), np.int64) if labels is None else labels + 1
    goal = min(len(sizes) / 2, _ENOUGH_GROUPS)
    # Where most classes are one group each, it is the groups themselves that are told apart.
    few = len(sizes) < max(_FEWEST_GROUPS, 2 * strata.max(initial=0))
    if few or effective_groups(sizes) >= goal:
        return np.zeros(len(groups), bool)
    largest = bisect.bisect(
        range(1, sizes.max()), False, key=lambda cap: effective_groups(sizes.clip(max=cap)) < goal
    )
    share = np.minimum(max(largest, _LEAST_CAP) / sizes, 1)[members]
    _, parts, counts = np.unique(
        members * (strata.max() + 1) + strata, return_inverse=True, return_counts=True
    )
    ranks = np.lexsort((rng.random(len(parts)), parts)).argsort()
    ranks -= (np.cumsum(counts) - counts)[parts]
    return np.asarray(ranks >= np.maximum(np.rint(share * counts[parts]), 1))


def thinned(folds: Ints, n_folds: int, rng: np.random.Generator, groups: Ints | None) -> Ints:
    """Where only the first fold is held out, and is larger than it need be: with fewer in it."""
    share = max(_ENOUGH_HELD / max(int(np.count_nonzero(folds == 0)), 1), 0.25)
    if share >= 1:
        return folds
    members = _members(groups, n_folds)
    members = np.arange(len(folds)) if members is None else members
    count = members.max() + 1
    moved = rng.integers(1, n_folds, count) * (rng.random(count) >= share)
    # Each group stays whole, and so a few large ones may all have to stay.
    moved[members[folds == 0][0]] = 0
    return np.where(folds == 0, moved[members], folds)


def stratified_order(labels: Ints, least: int, rng: np.random.Generator) -> Ints:
    """A random order in which every stretch has nearly the table's class shares.

    It opens with `least` rows of each class. Training sets are taken from its start, so that
    each holds the smaller ones, and the test rows from its end.
    """
    keys = np.empty(len(labels))
    for g, count in enumerate(np.bincount(labels)):
        places = (np.arange(count) + rng.random()) / count
        places[:least] = -1
        keys[labels == g] = rng.permutation(places)
    return np.argsort(keys, kind="stable")
