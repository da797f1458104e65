"""Sums of trees, with examples in the lanes.

A tree is a list of splits. All examples start in leaf 0, and split number `s` moves those of one
leaf that pass its test to the new leaf `s + 1`. Every split is tried on every example. That is
several times the comparisons of a walk from the root, but has no branch and takes 16 or more
examples an instruction.

Tests see codes: 0 for a missing cell or an unlisted level, and else from 1.
"""

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import Bools, Floats, Ints
from genlearn.core.kernels.compiling import kernel, step

Codes = NDArray[np.int16]

MOST_CODES = 2**15 - 2
_TILE = 512
# Fewer examples than this leave the lanes idle, and go one at a time.
_FEW = 16


@kernel
def encode(x: Floats, starts: Ints, marks: Floats, nominal: Bools, codes: Codes) -> None:
    """Fill `codes` (features, n) with the place of each cell among its feature's `marks`."""
    values, places = np.empty(_TILE), np.empty(_TILE, np.int64)
    for first in range(0, len(x), _TILE):
        n = min(_TILE, len(x) - first)
        for j in range(x.shape[1]):
            start, left = starts[j], starts[j + 1] - starts[j]
            if not left:
                continue
            for i in range(n):
                values[i], places[i] = x[np.uint64(first + i), j], start
            # The binary searches of a tile go in step, since one alone compiles to branches.
            while left > 1:
                half = left >> 1
                for i in range(n):
                    places[i] += half * (marks[np.uint64(places[i] + half - 1)] < values[i])
                left -= half
            for i in range(n):
                value, mark, code = values[i], marks[np.uint64(places[i])], places[i] - start + 1
                if nominal[j]:
                    codes[j, np.uint64(first + i)] = code * (mark == value)
                else:
                    codes[j, np.uint64(first + i)] = (code + (mark < value)) * (value == value)


@step
def _split_number(
    tile: Codes, j: int, rule: int, old: int, new: int, leaves: Codes, n: int
) -> None:
    above, missing = np.int16(rule // 2 + 1), np.int16(rule % 2 - 1)
    source, goal = np.int16(old), np.int16(new)
    for i in range(n):
        code, leaf = tile[j, i], leaves[i]
        leaves[i] = goal if (leaf == source) & ((code > above) | (code == missing)) else leaf


@step
def _split_levels(
    tile: Codes, j: int, members: Ints, old: int, new: int, leaves: Codes, n: int
) -> None:
    source, goal = np.int16(old), np.int16(new)
    for i in range(n):
        leaves[i] = goal if leaves[i] == source else leaves[i]
    # A pass for each level that stays is quicker than looking each example's level up.
    for member in members:
        code = np.int16(member + 1)
        for i in range(n):
            leaf = leaves[i]
            leaves[i] = source if (leaf == goal) & (tile[j, i] == code) else leaf


@step
def _leaf_of(tile: Codes, i: int, splits: Ints, at: int, size: int, members: Ints) -> int:
    leaf = 0
    for s in range(at, at + size):
        if splits[s, 0] == leaf:
            code, rule, stop = tile[splits[s, 1], i], splits[s, 2], splits[s, 3]
            passes = stop >= 0 or code > rule // 2 + 1 or code == rule % 2 - 1
            for place in range(rule, stop):
                passes &= code != members[place] + 1
            leaf = s - at + 1 if passes else leaf
    return leaf


@kernel
def add_trees(
    shared: Codes,
    rows: Ints,
    extra: Codes,
    sizes: Ints,
    splits: Ints,
    members: Ints,
    values: Floats,
    out: Floats,
) -> None:
    """Add each tree's value to `out`. Example `i` has the codes `shared[:, rows[i]], extra[:, i]`.

    A line of `splits` has the leaf, the feature, the rule, and -1. The rule is twice the place of
    a threshold, plus 1 if missing cells pass. For a category, the last two are the start and
    the stop of the `members` that do not pass.
    """
    width = len(shared)
    tile, leaves = np.empty((width + len(extra), _TILE), np.int16), np.empty(_TILE, np.int16)
    for first in range(0, len(out), _TILE):
        n = min(_TILE, len(out) - first)
        for j in range(width):
            for i in range(n):
                tile[j, i] = shared[j, np.uint64(rows[np.uint64(first + i)])]
        for j in range(len(extra)):
            for i in range(n):
                tile[width + j, i] = extra[j, np.uint64(first + i)]
        at = 0
        for tree in range(len(sizes)):
            for i in range(n):
                leaves[i] = _leaf_of(tile, i, splits, at, sizes[tree], members) if n < _FEW else 0
            for s in range(0 if n < _FEW else sizes[tree]):
                old, j, rule = splits[at + s, 0], splits[at + s, 1], splits[at + s, 2]
                stop = splits[at + s, 3]
                if stop < 0:
                    _split_number(tile, j, rule, old, s + 1, leaves, n)
                else:
                    _split_levels(tile, j, members[rule:stop], old, s + 1, leaves, n)
            for i in range(n):
                out[np.uint64(first + i)] += values[np.uint64(at + tree + leaves[i])]
            at += sizes[tree]
