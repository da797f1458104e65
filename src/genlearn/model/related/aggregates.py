"""Columns of a parent that are the count, sum, mean, least or greatest value of its children."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from genlearn.core.arrays import Floats, Ints
from genlearn.core.records import record
from genlearn.table.keys import ForeignKey

FUNCTIONS = "count", "sum", "min", "max", "mean"
_FEWEST_PARENTS, _MOST_FACTORS = 5, 8
_LEAST_SHARE = 0.99


def _aggregated(function: str, x: Floats, parents: Ints, n: int) -> Floats:
    """NaN for a parent whose children have no value."""
    known = (parents >= 0) & ~np.isnan(x)
    x, parents = x[known], parents[known]
    if function in ("min", "max"):
        (np.fmin if function == "min" else np.fmax).at(found := np.full(n, np.nan), parents, x)
        return found
    counts = np.bincount(parents, minlength=n)
    sums = np.where(counts > 0, np.bincount(parents, x, n), np.nan)
    return sums / np.maximum(counts, 1) if function == "mean" else sums


@record("aggregate", childless="nan")
@dataclass(frozen=True)
class Aggregate:
    """The parent's `cell` is a `function` of the product of its children's cells `factors`.

    Without children it is `childless`, or if that is None whatever was drawn.
    """

    text: str
    key: ForeignKey
    cell: int
    function: str
    factors: tuple[int, ...]
    childless: float | None

    def __call__(self, drawn: Floats, children: Floats, parents: Ints) -> Floats:
        x = children[:, list(self.factors)].prod(axis=1)
        found = _aggregated(self.function, x, parents, len(drawn))
        otherwise = drawn if self.childless is None else self.childless
        return np.where(np.isnan(found), otherwise, found)


def _formulas(numbers: Sequence[int]) -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "count", ()
    yield from itertools.product(FUNCTIONS[1:], ((j,) for j in numbers))
    yield from (("sum", pair) for pair in itertools.combinations(numbers[:_MOST_FACTORS], 2))


def find_aggregates(
    key: ForeignKey,
    parents: Ints,
    cells: tuple[Floats, Floats],
    names: tuple[dict[int, str], dict[int, str]],
    units: dict[int, float],
) -> list[Aggregate]:
    """`cells` and the `names` of the numbers among them are the parent's and then the child's."""
    (above, below), found = cells, dict[int, Aggregate]()
    several = np.bincount(parents[parents >= 0], minlength=len(above)) > 1
    for function, factors in _formulas(list(names[1]) if names[0] else []):
        x = below[:, list(factors)].prod(axis=1)
        values = _aggregated(function, x, parents, len(above))
        # A child's copy of its parent's value is a link, which drawing the child keeps.
        if function in ("min", "max", "mean"):
            ends = (_aggregated(end, x, parents, len(above)) for end in ("max", "min"))
            if not (np.subtract(*ends) > 0).any():
                continue
        for j in sorted(names[0].keys() - found.keys()):
            told = ~np.isnan(values + above[:, j])
            if len(np.unique(values[told & several])) < (_FEWEST_PARENTS if factors else 2):
                continue
            slack = 0.501 * units[j] + 1e-7 * abs(values[told]) * (function in ("sum", "mean"))
            if np.mean(abs(values - above[:, j])[told] <= slack) >= _LEAST_SHARE:
                rest = above[np.isnan(values), j]
                is_total = function in ("count", "sum") and not rest.any()
                childless = (
                    0.0 if is_total else np.nan if np.isnan(rest).all() and len(rest) else None
                )
                terms = " * ".join(f"{key.table}.{names[1][at]}" for at in factors) or key.table
                text = f"{key.parent}.{names[0][j]} = {function}({terms})"
                found[j] = Aggregate(text, key, j, function, factors, childless)
    return list(found.values())
