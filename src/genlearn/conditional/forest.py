"""Boosted trees as plain arrays, and their export from LightGBM."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genlearn.conditional.kernels import MOST_CODES, Codes, add_trees, encode
from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    require_indices,
    require_shape,
)
from genlearn.core.kernels.compiling import read_only
from genlearn.core.records import record


def starts_of(sizes: Any) -> Ints:
    """Where each of some runs starts, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


@record("forest", marks="d", nominal="d", leaves="splits", features="splits", rules="splits")
@dataclass(frozen=True, eq=False)
class Forest:
    """A sum of trees. Tree `t` has `sizes[t]` splits, and one value more than that.

    A tree's split number `s` takes the examples in `leaves[s]` that pass a test of `features[s]`
    to the new leaf `s + 1`. A feature's `marks` are the thresholds or, if it is `nominal`, the
    levels that its tests name. For a number, `rules[s]` is twice the place of the mark that a
    value must exceed, plus 1 if a missing cell passes. For a category it numbers a set of marks,
    of `set_sizes[rule]` `members`, and all else passes.
    """

    marks: tuple[Floats, ...]
    nominal: Bools
    sizes: Ints
    leaves: Ints
    features: Ints
    rules: Ints
    set_sizes: Ints
    members: Ints
    values: Floats

    def check(self, width: int) -> None:
        """Raise unless the kernel can follow every index, on examples of `width` features."""
        require_shape("the trees' features", self.nominal, width)
        for marks in self.marks:
            require_shape("the trees' thresholds", marks, min(len(marks), MOST_CODES))
            if (np.diff(marks) <= 0).any():
                raise ValueError("The trees' thresholds are not in order.")
        require_indices("the trees' sizes", self.sizes, MOST_CODES)
        require_indices("the sizes of the trees' sets", self.set_sizes, MOST_CODES + 1)
        n = int(self.sizes.sum())
        require_shape("the trees' splits", self.leaves, n)
        require_shape("the trees' sets", self.members, int(self.set_sizes.sum()))
        require_shape("the trees' values", self.values, n + len(self.sizes))
        made = np.arange(n) - starts_of(self.sizes)[:-1].repeat(self.sizes) + 1
        require_indices("the trees' leaves", self.leaves, made)
        require_indices("the trees' features", self.features, width)
        counts, nominal = np.diff(self._starts)[self.features], self.nominal[self.features]
        rules = np.where(nominal, len(self.set_sizes), 2 * counts)
        require_indices("the trees' rules", self.rules, rules)
        require_indices("the trees' levels", self.members, counts.max(initial=0))

    @cached_property
    def _starts(self) -> Ints:
        return starts_of([len(marks) for marks in self.marks])

    @cached_property
    def _marks(self) -> Floats:
        return np.concatenate([np.empty(0), *self.marks])

    @cached_property
    def _tables(self) -> tuple[NDArray[Any], ...]:
        splits = np.column_stack(
            [self.leaves, self.features, self.rules, -np.ones_like(self.rules)]
        )
        nominal = self.nominal[self.features]
        splits[nominal, 2:] = starts_of(self.set_sizes)[self.rules[nominal, None] + np.arange(2)]
        return tuple(map(read_only, (self.sizes, splits, self.members, self.values)))

    def codes(self, x: Floats, first: int = 0) -> Codes:
        """What the tests see of `x`, whose columns are the features from number `first` on."""
        nominal = read_only(self.nominal[first : first + x.shape[1]])
        require_shape("the trees' features", nominal, x.shape[1])
        codes = np.zeros(x.shape[::-1], dtype=np.int16)
        cells = read_only(np.ascontiguousarray(x, dtype=np.float64))
        encode(cells, self._starts[first:], self._marks, nominal, codes)
        return codes

    def sums(self, shared: Codes, rows: Ints, extra: Floats) -> Floats:
        """For examples whose first features are those of `rows` of `shared`, and then `extra`."""
        require_shape("the examples", extra, len(rows), len(self.marks) - len(shared))
        out = np.zeros(len(rows))
        sizes, splits, members, values = self._tables
        add_trees(shared, rows, self.codes(extra, len(shared)), sizes, splits, members, values, out)
        return out

    def __call__(self, x: Floats) -> Floats:
        return self.sums(self.codes(x), np.arange(len(x)), np.empty((len(x), 0)))


# The bits of a split's "decision_type" in LightGBM's text.
_DEFAULT_LEFT, _SAW_EMPTY = 2, 8
_LARGEST = np.finfo(np.float64).max


class Tree(NamedTuple):
    """One tree, in the order of `Forest`. `sets` has the levels that stay, for each category."""

    leaves: Ints
    features: Ints
    thresholds: Floats
    empty_passes: Bools
    sets: list[Ints]
    values: Floats

    def rescaled(self, exponents: NDArray[np.intc]) -> "Tree":
        """For features that are each multiplied by 2 to its exponent."""
        with np.errstate(over="ignore"):
            thresholds = np.ldexp(self.thresholds, exponents[self.features])
        # A threshold just below zero must not become zero.
        most = np.where(self.thresholds < 0, -np.finfo(np.float64).tiny, _LARGEST)
        return self._replace(thresholds=np.minimum(thresholds, most))


def _tree(text: str) -> Tree:
    fields = dict(line.split("=") for line in text.partition("\n\n")[0].splitlines()[1:])

    def read(name: str, dtype: Any = np.int64) -> Any:
        return np.fromstring(fields.get(name, ""), dtype, sep=" ")

    # A split leaves its leaf's number to the left child, and children come after their parents.
    leaves = read("left_child").tolist()
    for split in reversed(range(len(leaves))):
        leaves[split] = ~leaves[split] if leaves[split] < 0 else leaves[leaves[split]]
    kinds, thresholds = read("decision_type"), np.minimum(read("threshold", float), _LARGEST)
    # Where training saw no missing cell, LightGBM takes one for 0.
    passes = np.where(kinds & _SAW_EMPTY, kinds & _DEFAULT_LEFT == 0, thresholds < 0)
    sets = []
    if "cat_threshold" in fields:
        bits = np.unpackbits(read("cat_threshold", "<u4").view(np.uint8), bitorder="little")
        sets = [bits[a:b].nonzero()[0] for a, b in itertools.pairwise(32 * read("cat_boundaries"))]
    features, values = read("split_feature"), read("leaf_value", float)
    return Tree(np.array(leaves, dtype=np.int64), features, thresholds, passes, sets, values)


def trees_of(booster: Any, rounds: int) -> list[Tree]:
    """The first `rounds` trees of a LightGBM booster with one output."""
    if not rounds:
        return []
    return [_tree(text) for text in booster.model_to_string(rounds).split("\nTree=")[1:]]


def forest_of(trees: Sequence[Tree], nominal: Bools) -> Forest:
    """The sum of one or more trees, over features of which `nominal` marks the categories."""
    leaves, features, thresholds, passes, values = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("leaves", "features", "thresholds", "empty_passes", "values")
    )
    sets = dict(
        zip(
            np.flatnonzero(nominal[features]), (s for tree in trees for s in tree.sets), strict=True
        )
    )
    marks, rules = [], np.zeros(len(features), dtype=np.int64)
    known: dict[tuple[int, ...], int] = {}
    for j, is_category in enumerate(nominal):
        splits = np.flatnonzero(features == j)
        if is_category and len(splits):
            used = np.unique(np.concatenate([sets[split] for split in splits])).astype(np.float64)
            place_of = dict(zip(used.astype(np.int64).tolist(), itertools.count())).__getitem__
            places = (tuple(map(place_of, sets[split].tolist())) for split in splits)
            rules[splits] = [known.setdefault(members, len(known)) for members in places]
        else:
            used, place = np.unique(thresholds[splits], return_inverse=True)
            rules[splits] = 2 * place + passes[splits]
        marks.append(used)
    sizes = np.array([len(tree.leaves) for tree in trees], dtype=np.int64)
    set_sizes = np.array([len(members) for members in known], dtype=np.int64)
    members = np.array([place for marks in known for place in marks], dtype=np.int64)
    return Forest(tuple(marks), nominal, sizes, leaves, features, rules, set_sizes, members, values)
