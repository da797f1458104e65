"""Boosted trees as plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genlearn.core.arrays import (
    Bools,
    Floats,
    Ints,
    require_floats,
    require_indices,
    require_shape,
)
from genlearn.kernels.compiling import read_only
from genlearn.kernels.trees import MOST_CODES, Codes, add_trees, encode


def starts_of(sizes: Any) -> Ints:
    """Where each of some runs starts, and then where the last ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Forest:
    """A sum of trees. Tree `t` has `sizes[t]` splits, and one value more than that.

    A tree's split number `s` takes the examples in `leaves[s]` that pass a test of `features[s]`
    to the new leaf `s + 1`. A feature's `marks` are the thresholds or, if it is `nominal`, the
    levels that its tests name. For a number, `rules[s]` is twice the place of the mark that a
    value must exceed, plus 1 if an empty cell passes. For a category it numbers a set of marks,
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
        if len(self.marks) != width or self.nominal.dtype != np.bool_:
            raise ValueError("The trees are for other columns.")
        for marks in self.marks:
            require_floats("the trees' thresholds", marks, min(len(marks), MOST_CODES))
            if (np.diff(marks) <= 0).any():
                raise ValueError("The trees' thresholds are not in order.")
        require_indices("the trees' sizes", self.sizes, MOST_CODES)
        require_indices("the sizes of the trees' sets", self.set_sizes, MOST_CODES + 1)
        n = int(self.sizes.sum())
        for name in ("leaves", "features", "rules"):
            require_shape(f"the trees' {name}", getattr(self, name), n)
        require_shape("the trees' sets", self.members, int(self.set_sizes.sum()))
        require_floats("the trees' values", self.values, n + len(self.sizes))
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

    def sums(self, shared: Codes, rows: Ints, own: Floats) -> Floats:
        """For examples whose first features are those of `rows` of `shared`, and the rest `own`."""
        require_shape("the examples", own, len(rows), len(self.marks) - len(shared))
        out = np.zeros(len(rows))
        sizes, splits, members, values = self._tables
        add_trees(shared, rows, self.codes(own, len(shared)), sizes, splits, members, values, out)
        return out

    def __call__(self, x: Floats) -> Floats:
        return self.sums(self.codes(x), np.arange(len(x)), np.empty((len(x), 0)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
