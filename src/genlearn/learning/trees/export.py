"""LightGBM's trees as a `Forest`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.models.trees.forest import Forest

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


def _tree(text: str) -> Tree:
    fields = dict(line.split("=") for line in text.partition("\n\n")[0].splitlines()[1:])

    def read(name: str, dtype: Any = np.int64) -> Any:
        return np.array(fields.get(name, "").split(), dtype=dtype)

    # A split leaves its leaf's number to the left child, and children come after their parents.
    leaves = read("left_child").tolist()
    for split in reversed(range(len(leaves))):
        leaves[split] = ~leaves[split] if leaves[split] < 0 else leaves[leaves[split]]
    kinds, thresholds = read("decision_type"), np.minimum(read("threshold", float), _LARGEST)
    # Where training saw no empty cell, LightGBM takes one for 0.
    passes = np.where(kinds & _SAW_EMPTY, kinds & _DEFAULT_LEFT == 0, thresholds < 0)
    words = np.split(read("cat_threshold", "<u4"), read("cat_boundaries"))[1:-1]
    sets = [np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little")) for own in words]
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
            own = np.unique(np.concatenate([sets[split] for split in splits])).astype(np.float64)
            places = (tuple(own.searchsorted(sets[split]).tolist()) for split in splits)
            rules[splits] = [known.setdefault(members, len(known)) for members in places]
        else:
            own, place = np.unique(thresholds[splits], return_inverse=True)
            rules[splits] = 2 * place + passes[splits]
        marks.append(own)
    sizes = np.array([len(tree.leaves) for tree in trees], dtype=np.int64)
    set_sizes = np.array([len(members) for members in known], dtype=np.int64)
    members = np.array([place for own in known for place in own], dtype=np.int64)
    return Forest(tuple(marks), nominal, sizes, leaves, features, rules, set_sizes, members, values)
