"""Rows whose columns are revealed one by one, in several orders."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from genlearn.core.arrays import Bools, Floats, Ints, safe_log
from genlearn.core.kernels.compiling import read_only
from genlearn.mixture.factors import CellFactor, take_columns
from genlearn.mixture.joint import Joint
from genlearn.mixture.kernels.conditionals import mask_rows, pool_prefixes
from genlearn.table.meanings.codes import is_empty

# So many terms stay in cache while every order goes over them.
_CACHED_TERMS = 2**17
_LEAST_MASKED = 2048


@dataclass(frozen=True, eq=False)
class Prefixes:
    """Each line of `orders` is an order of the columns. A cell is revealed with its column.

    `columns` has each cell's column: a flag, or a date's weekday, shares it with another cell.
    A row has a prefix for each order and each column that is `seen` (n, columns), since an empty
    one changes nothing. Scores have a column a prefix: by order, then by row, then by length.
    """

    cells: Floats
    seen: Bools
    orders: Ints
    columns: Ints

    @classmethod
    def of(cls, cells: Floats, orders: Ints) -> Self:
        # A code such as -999 is a NaN, but models learn from it.
        missing = is_empty(cells).reshape(len(cells), -1, orders.shape[1])
        columns = np.arange(cells.shape[1]) % orders.shape[1]
        return cls(cells, np.asarray(~missing.all(axis=1)), orders, columns)

    def with_parts(self, parts: list[Floats], sources: list[int]) -> Self:
        """With further cells, each worked out from the cell that `sources` names."""
        cells = np.ascontiguousarray(np.column_stack([self.cells, *parts]))
        columns = np.append(self.columns, self.columns[sources])
        return dataclasses.replace(self, cells=cells, columns=columns)

    def through(self, view: Callable[[Floats], Floats]) -> Self:
        """The same prefixes under a map that takes each cell by itself."""
        return dataclasses.replace(self, cells=view(self.cells))

    @cached_property
    def places(self) -> tuple[Ints, Ints, Ints]:
        """Each prefix's order, its row, and the place in that order of its last column."""
        found = np.nonzero(self.seen[:, self.orders].swapaxes(0, 1))
        orders, rows, steps = map(np.ascontiguousarray, found)
        return orders, rows, steps

    @cached_property
    def _ranks(self) -> Ints:
        """Where each cell comes in each order."""
        return np.ascontiguousarray(self.orders.argsort(axis=1)[:, self.columns])

    def observed_share(self) -> Floats:
        width, (orders, rows, steps) = self.cells.shape[1], self.places
        counts = ~np.isnan(self.cells) @ np.eye(self.orders.shape[1])[self.columns]
        return np.asarray(counts[:, self.orders].cumsum(axis=2)[rows, orders, steps] / width)

    def scored(self, score: Callable[[Floats], Floats]) -> Floats:
        """The way that suits any scorer: each prefix as a row, with its later cells empty."""
        count, width, parts = len(self.places[0]), self.cells.shape[1], []
        buffer = np.empty((max(_LEAST_MASKED, _CACHED_TERMS // width), width))
        for start in range(0, count, len(buffer)):
            orders, rows, steps = (place[start : start + len(buffer)] for place in self.places)
            mask_rows(read_only(self.cells), self._ranks, orders, rows, steps, buffer)
            parts.append(np.array(score(read_only(buffer[: len(rows)]))))
        return np.concatenate(parts, axis=-1)

    def _add_terms(self, terms: Floats, factor: CellFactor, cells: Floats, o: int) -> Floats:
        """`terms` (n, columns, k) plus the factor's own, in order number `o`."""
        x, d = take_columns(cells, factor.columns), terms.shape[1]
        factor_terms = factor.chain_log_prob(x, self._ranks[o, factor.columns].argsort())
        if len(factor.columns) == cells.shape[1] == d:
            return factor_terms
        terms = terms.copy()
        for at, column in enumerate(self.columns[factor.columns]):
            terms[:, column] += factor_terms[:, at]
        return terms

    def class_log_prob(self, joint: Joint) -> Floats:
        """log p(prefix | class), of shape (classes, prefixes)."""
        d, classes, bias = self.orders.shape[1], len(joint.priors), safe_log(joint.weights)
        size, parts = max(1, _CACHED_TERMS // (d * joint.k)), []
        for start in range(0, len(self.cells), size):
            cells, seen = self.cells[start : start + size], self.seen[start : start + size]
            fixed = np.zeros((len(cells), d, joint.k))
            for factor in joint.cell_factors:
                fixed = self._add_terms(fixed, factor, cells, 0) if factor.independent else fixed
            pooled = np.empty((len(self.orders), 2, classes, int(seen.sum())))
            for o, order in enumerate(self.orders):
                terms = fixed
                for factor in joint.cell_factors:
                    terms = (
                        terms if factor.independent else self._add_terms(terms, factor, cells, o)
                    )
                pool_prefixes(terms, seen, order, joint.bounds, bias, pooled[o])
            tops, totals = pooled.transpose(1, 2, 0, 3)
            parts.append(tops if joint.k == classes else tops + safe_log(totals))
        return np.concatenate(parts, axis=2).reshape(classes, -1)
